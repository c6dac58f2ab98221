"""Runs each lesson in a real kernel, with its hidden answers and every control, and checks what its text claims."""

import re
import sys
from pathlib import Path

import nbformat
import pytest
from jupyter_client.manager import run_kernel

LESSONS = sorted((Path(__file__).parents[2] / "notebooks").glob("*.ipynb"))

# A lesson must work without the extras. The last of these is optional for plotly, and takes seconds to import.
ABSENT = ["nnef", "openvino", "tract", "distributed", "pandas", "rfc3987_syntax"]
WITHOUT_EXTRAS = f"import sys; sys.modules.update(dict.fromkeys({ABSENT}))"

# Draws each interactive picture with each control at its extremes.
TURN_THE_CONTROLS = """
def _turn(function, panel):
    for control in panel.kwargs_widgets:
        settings = getattr(control, "options", None) or (control.min, control.max)
        if hasattr(control, "base"):
            settings = [control.base**power for power in settings]
        for setting in settings if len(settings) < 6 else (settings[0], settings[-1]):
            assert function(**{**panel.kwargs, control._kwarg: setting}) is not None

for _function in [value for value in globals().values() if type(value).__name__ == "function"]:
    if hasattr(_function, "widget"):
        _turn(_function, _function.widget)
"""

CLAIMS = {
    "01_tour": """
assert [(f.nodes, f.cause, f.proven) for f in result.findings] == [((12,), "resize.coordinates", True)]
assert debugger.node.index == 0 and replay.last.index == 12
assert abs(replay["upscaled"] - board["upscaled"]).max() < 1e-4
assert 0 < changed < (right != wrong).sum()
assert [node.index for node in experiment.computed] == list(range(8, 14))
""",
    "02_resize": """
assert [name for name in SOURCE if abs(upscale(small, name) - big).max() < 1e-4] == ["asymmetric"]
assert abs(shift + 3.5) < 1e-4
for name, formula in SOURCE.items():
    ramp = resize(np.arange(5.0), axes=[0], sizes=[13], method="linear", coordinates=name)
    assert np.allclose(ramp, formula(np.arange(13), 5, 13).clip(0, 4))
""",
    "03_quantisation": """
assert gap.max() > 1 and result.verdict == "agree"
assert max(check.local.steps for check in result.checks) == 1
assert abs(total * multiplier % 1 - 0.5) < 0.01
assert by_rule["double"] == plain["stem"][0, row, column, channel]
assert by_rule["single"] == fast["stem"][0, row, column, channel]
assert best[0] < 0.9 * safe_scale
""",
    "04_accuracy": """
tight = modeldbg.precision(segmenter, photo, budget="0.5%")
assert healthy.verdict == "agree" and tight.keep.nodes and tight.keep.error <= 0.005
assert float_answer[:3].argmax() == 2 and not int8_answer[:3].any() and cosine > 0.9999
assert [f.cause for f in collapsed.findings] == ["quantisation.shared_scale"]
assert [f.cause for f in half.findings] == ["precision.overflow"]
assert list(half.keep.names) == ["norm/squares", "norm/mean"]
assert brain.verdict == "agree" and brain.error > 3 * half.keep.error
""",
    "05_layout": """
assert [(f.proven, "NHWC data read as NCHW" in f.summary) for f in result.findings] == [(True, True)]
assert [cell[0] for cell in STEPS["x.transpose(2, 0, 1)"].flat] == list("RRRRRRGGGGGGBBBBBB")
unchanged = painted(modeldbg.run(model, MISTAKES["0 to 1 in place of -1 to 1"](image))) == painted(good)
assert 0.9 < unchanged.mean() < 1
""",
    "06_conversion": """
import numpy as np
assert [(f.proven, "bias" in f.summary) for f in result.findings] == [(True, True)]
assert np.allclose(debugger["span_logits"], after["span_logits"], atol=1e-5)
first = next(name for name in shared if abs(after[name] - before[name]).max() > 1e-4)
assert np.ptp((after[first] - before[first]).reshape(16, 32), axis=0).max() < 1e-4
assert modeldbg.compare(source, correct, inputs).verdict == "agree"
""",
    "07_loading": """
assert len(flex.obstacles) == 1 and "Roll" in flex.obstacles[0].summary
assert debugger.finished and debugger["continuation"].tolist() == [list(range(14, 22))]
assert "smallest height that works is 8" in try_a_size(7, 64).data
assert modeldbg.load(fixed.model).graph.tensors["image"].shape == (1, 48, 64, 3) and fixed.outcome == "agrees"
assert [obstacle.nodes for obstacle in mixed.obstacles] == [(4,)]
assert tokens == 48 and np.array_equal(whole["tokens"], changed["tokens"])
""",
    "08_bug_report": """
assert [(f.nodes, f.proven) for f in result.findings] == [((12,), True)]
assert against_part(19).verdict == "inconclusive" and against_part(21).verdict == "fault"
assert reproducer.nodes == (12,) and reproducer.script.exists()
assert len(private.read_bytes()) < len((folder / "report.html").read_bytes())
assert not np.allclose(np.load(anonymous.folder / "inputs.npz")["logits"], result.suspect["logits"], atol=0.1)
""",
}


def answers(notebook):
    hidden = "".join(cell.source for cell in notebook.cells if "<details>" in cell.source)
    return re.findall(r"```python\n(.*?)```", hidden, re.DOTALL)


@pytest.mark.parametrize("path", LESSONS, ids=lambda path: path.stem)
def test_a_lesson_runs_and_its_claims_hold(path, tmp_path, monkeypatch):
    monkeypatch.setenv("JUPYTER_PATH", str(Path(sys.prefix) / "share/jupyter"))  # this environment's kernel
    notebook, complaints = nbformat.read(path, 4), []
    cells = [cell.source for cell in notebook.cells if cell.cell_type == "code"]

    def listen(message):
        content = message["content"]
        if message["msg_type"] == "error" or content.get("name") == "stderr":
            complaints.append(content.get("text") or "\n".join(content["traceback"]))

    # Not nbclient, which sometimes hangs on a cell that has an Output widget.
    with run_kernel(cwd=tmp_path, startup_timeout=300) as kernel:
        for code in (WITHOUT_EXTRAS, *cells, *answers(notebook), TURN_THE_CONTROLS, CLAIMS[path.stem]):
            kernel.execute_interactive(code, output_hook=listen, timeout=300, allow_stdin=False)
            assert not complaints, complaints[0]


@pytest.mark.parametrize("path", LESSONS, ids=lambda path: path.stem)
def test_a_lesson_is_stored_clean_with_an_answer_and_working_links(path):
    notebook = nbformat.read(path, 4)
    nbformat.validate(notebook)
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in notebook.cells)
    assert answers(notebook)
    links = re.findall(r"\]\((.*?)\)", "".join(cell.source for cell in notebook.cells if cell.cell_type == "markdown"))
    assert set(links) <= {lesson.name for lesson in LESSONS}
