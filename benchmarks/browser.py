"""How fast the report and the workbench draw, in headless Chromium.

Netron contacts outside hosts when it starts, so it is not run: its figures were taken once, with version 9.3.8.
"""

import statistics
import tempfile
from pathlib import Path

from benchmarks.common import print_table  # isort: skip

import numpy as np
from playwright.sync_api import Browser, Locator

import modeldbg
from benchmarks import models
from modeldbg.views import assets
from tests.browser.driving import Jupyter, chromium, new_page, open_report, settled
from tests.builders.onnx import Builder

NETRON_GTCRN, NETRON_5000 = 2400, 90_000  # milliseconds; the second had not finished by then
NOTE_READY = """new MutationObserver(() => window.drawn ??= performance.now())
    .observe(document, { subtree: true, attributeFilter: ["data-modeldbg-ready"] })"""
PAN = """async (canvas) => {
    const frames = [];
    for (let i = 0; i < 60; i++) {
        canvas.dispatchEvent(new WheelEvent("wheel", { deltaY: -300, cancelable: true }));
        frames.push(await new Promise(requestAnimationFrame));
    }
    return (frames.at(-1) - frames[0]) / (frames.length - 1);
}"""
# From a key going down to the frame after another tensor's heatmap is on its canvas.
PRESS = """(root, key) => new Promise((done) => {
    const [tensor, start] = [root.querySelector(".tensor"), performance.now()];
    const before = tensor.dataset.tensor;
    const observer = new MutationObserver(() => {
        if (tensor.dataset.tensor === before) return;
        observer.disconnect();
        requestAnimationFrame(() => setTimeout(() => done(performance.now() - start)));
    });
    observer.observe(tensor, { attributes: true });
    root.dispatchEvent(new KeyboardEvent("keydown", { key }));
})"""

BARE = """async (kernel) => {
    const start = performance.now();
    await kernel.requestExecute({ code: "", silent: true }).done;
    await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
    return performance.now() - start;
}"""


def opening(browser: Browser, report: Path) -> tuple[float, Locator]:
    """The least time from navigation to the first full picture, in fresh pages, and the last of those pages."""
    times = []
    for _ in range(3):
        page = new_page(browser)
        page.add_init_script(NOTE_READY)
        view = open_report(page, report)
        times.append(page.evaluate("drawn"))
    return min(times), view


def pressing(view: Locator, key: str, times: int) -> float:
    return statistics.median(settled(view).evaluate(PRESS, key) for _ in range(times))


def large_model(folder: Path, name: str, shape: list[int]) -> Path:
    net = Builder()
    x = net.input("x", shape)
    for _ in range(6):
        x = net.op("Add", x, np.float32(1))
    return net.save(folder / f"{name}.onnx")


def main() -> None:
    rows: list[list[object]] = []
    with tempfile.TemporaryDirectory() as name, chromium() as browser:
        folder = Path(name)
        modeldbg.compare(models.published("onnx/gtcrn_stream.onnx")).save_report(folder / "gtcrn.html")
        time, view = opening(browser, folder / "gtcrn.html")
        rows.append(["report of gtcrn_stream.onnx, open to drawn", time, 500, NETRON_GTCRN, NETRON_GTCRN / time])
        rows.append(["select a node in that report", pressing(view, "ArrowUp", 9), 100, "", ""])

        path, inputs = models.attention(10_000)
        modeldbg.compare(path, "onnxruntime:unoptimized", inputs).save_report(folder / "attention.html")
        time, view = opening(browser, folder / "attention.html")
        ratio = f"over {NETRON_5000 / time:.0f}"
        rows.append(["report of 10,000 attention nodes", time, 1000, f"over {NETRON_5000:,} for 5,000", ratio])
        graph = view.get_by_label("Graph", exact=True)
        rows.append(["a frame while panning it", graph.evaluate(PAN), 17, "", ""])
        view.get_by_role("button", name="Whole graph").click()
        rows.append(["the same, with all of it in view", graph.evaluate(PAN), 17, "", ""])
        for context in browser.contexts:
            context.close()

        image, square = large_model(folder, "image", [1, 64, 512, 512]), large_model(folder, "square", [4096, 4096])
        deeplab = models.published("tflite/deeplabv3_257_mv_gpu.tflite")
        work = {
            "step through DeepLab against LiteRT": (f"debug({str(deeplab)!r}, against='litert')", "ArrowRight"),
            "step to a tensor of 1x64x512x512": (f"debug({str(image)!r})", "ArrowRight"),
            "select a diff of 1x64x512x512": (f"compare({str(image)!r})", "ArrowUp"),
            "select a diff of 4096x4096": (f"compare({str(square)!r})", "ArrowUp"),
        }
        bare: list[float] = []
        with Jupyter(folder) as jupyter:
            for number, (label, (call, key)) in enumerate(work.items()):
                page = new_page(browser, 1400, 1100)
                notebook = jupyter.open(page, f"{number}.ipynb", [f"import modeldbg\nmodeldbg.{call}"])
                rows.append([f"JupyterLab: {label}", pressing(notebook.view(0), key, 5), 100, "", ""])
                kernel = page.evaluate_handle(f"{notebook.PANEL}.sessionContext.session.kernel")
                bare.append(statistics.median(kernel.evaluate(BARE) for _ in range(5)))
                kernel.evaluate("kernel => kernel.shutdown()")
                page.context.close()
    rows.append(["JupyterLab: an empty request and a frame, for scale", statistics.median(bare), "", "", ""])
    print_table(["Work", "ms", "Target", "Netron, ms", "Times faster"], rows)
    print(f"The widget's bundle is {len(assets.script('widget').encode()) / 1000:.0f} KB, against a target of 200.")


if __name__ == "__main__":
    main()
