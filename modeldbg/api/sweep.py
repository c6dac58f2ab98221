"""One comparison over a whole data set."""

from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from contextlib import ExitStack
from typing import Any, Literal

from modeldbg import graph
from modeldbg.analysis.causes.search import SECONDS
from modeldbg.analysis.overview import Overview
from modeldbg.analysis.results import Progress
from modeldbg.analysis.sweep import export
from modeldbg.analysis.sweep import result as analysis
from modeldbg.analysis.sweep.dataset import Dataset
from modeldbg.analysis.sweep.examiner import Examiner
from modeldbg.analysis.sweep.job import Engine, Job, Source
from modeldbg.analysis.sweep.run import Settings, run_sweep
from modeldbg.analysis.sweep.sample import Case
from modeldbg.analysis.sweep.statistics import Row
from modeldbg.analysis.sweep.task import Metric
from modeldbg.api.compare import compare
from modeldbg.api.model import ModelLike, as_model, plan_of
from modeldbg.api.result import Result
from modeldbg.api.shown import Saved, recast
from modeldbg.api.suspects import RuntimeLike, open_runtime, suspect_of
from modeldbg.errors import InputError
from modeldbg.files import PathLike, check_output, user_path, writing
from modeldbg.interpreter.supplied import REGISTERED
from modeldbg.runtimes import Runtime
from modeldbg.tensors import ImageOptions
from modeldbg.views.terminal import console


class Sweep(analysis.Sweep, Saved):
    """A `verdict`, `findings` and `notes`; the spread of errors at the `nodes`; `scores` of the outputs; a row for each
    of the `inputs`, the `worst` of them, and the `failures`. In a notebook it shows as the workbench.
    """

    _dataset: Dataset
    _compare: Callable[[Case], Result]

    def open(self, which: Row | int | str | None = None) -> Result:
        """The whole comparison of one input: a row, a position in the data set or a name. By default, the worst."""
        if which is None and self.worst:
            which = self.worst[0]
        wanted = getattr(which, "index", which) if not isinstance(which, str) else which
        known = ((entry.index, entry.name) for entries in (self.inputs, self.failures) for entry in entries)
        index = next((entry[0] for entry in known if wanted in entry), None)
        if index is None:
            raise InputError(f"The sweep has no input {which!r}. `inputs` lists those that were compared.")
        return self._compare(self.kept.get(index) or self._dataset.again(index))

    def plot(self) -> Any:
        """A plotly chart of the spread of each node's local and accumulated error, and of its clipping."""
        from modeldbg.views.sweep_chart import nodes_figure

        return nodes_figure(self)

    def plot_inputs(self) -> Any:
        """A plotly chart of each input's output error and scores."""
        from modeldbg.views.sweep_chart import inputs_figure

        return inputs_figure(self)

    def overview(self) -> Overview:
        return export.sweep_overview(self)

    def to_json(self) -> dict[str, Any]:
        """The result as plain data, as `--json` writes it."""
        return export.sweep_json(self)

    def save_csv(self, path: PathLike, rows: Literal["nodes", "inputs"] = "nodes") -> None:
        """Write a table with a row for each node, or for each input."""
        if rows not in ("nodes", "inputs"):
            raise InputError(f"rows is {rows!r}; choose 'nodes' or 'inputs'.")
        with writing(path, self.sources) as file:
            file.write((export.nodes_csv if rows == "nodes" else export.inputs_csv)(self).encode())

    def __repr__(self) -> str:
        from modeldbg.views.terminal.sweep import text

        return text(self)


def sweep(
    model: ModelLike,
    suspect: Any = None,
    dataset: Any = None,
    *,
    metric: Metric | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
    scheduler: Any = None,
    checkpoint: PathLike | bool = True,
    reference: RuntimeLike | None = None,
    runtime: RuntimeLike | None = None,
    dims: Mapping[str, int] | None = None,
    seed: int = 0,
    image: ImageOptions | None = None,
    signature: str | None = None,
    pins: Mapping[str, str] | None = None,
    seconds: float = SECONDS,
    progress: Progress | None = None,
) -> Sweep:
    """`compare` on every input of `dataset`: a folder, a stacked array or dict, an iterable, or a number to make up.

    `metric(reference, suspect)` gets both sides' outputs and gives a number, or a dict of them. The work is shared by
    `workers` local processes, or goes to a `concurrent.futures` `executor`, or to a dask `scheduler` (an address or a
    client). An interrupted sweep resumes when it is run again; a `checkpoint` file also outlasts a finished one.
    """
    kind, suspect, runtime = suspect_of(model, suspect, runtime, pins)
    if executor is not None and (scheduler is not None or not isinstance(executor, Executor)):
        raise InputError("Give either a concurrent.futures executor, or a dask address or client as the scheduler.")
    if workers is not None and workers < 1:
        raise InputError(f"--workers is {workers}; give 1 or more.")
    if metric is not None and not callable(metric):
        raise InputError("A metric is a function of both sides' outputs. Top-1 and mask IoU need not be asked for.")
    with ExitStack() as stack:
        asked = (suspect if kind == "runtime" else runtime, reference)
        live, authority = (open_runtime(name, stack) for name in asked)
        first, second = _as_stored(model, signature), _as_stored(suspect) if kind == "model" else None
        preparing = {"dims": dims, "seed": seed, "image": image}
        data = Dataset(first, dataset, suspect if kind == "recorded" else None, preparing)
        job = Job(
            Source.of(first), Source.of(second) if second else None, _engine(asked[0], live, second or first),
            _engine(asked[1], authority, first), dict(pins or {}), dict(REGISTERED), metric is not None,
        )  # fmt: skip
        sources = [*first.files, *(second.files if second else ()), *data.files]
        if not isinstance(checkpoint, bool):
            check_output(user_path(checkpoint), sources)
        progress = progress or stack.enter_context(console.progress())
        names = ([second.name] if second else []) + ([live.label] if live else [])
        found = run_sweep(
            job,
            Examiner(plan_of(first), plan_of(second) if second else None, live, authority, job.pins),
            data,
            " on ".join(names) or ("recordings" if kind == "recorded" else "modeldbg"),
            Settings(metric, executor, scheduler, workers, checkpoint, seconds, progress),
        )

    def compare_one(case: Case) -> Result:
        with ExitStack() as stack:
            live, authority = job.start(stack)
            against, on = second or live or case.recording or "modeldbg", live if second else None
            result = compare(first, against, case.inputs, reference=authority, runtime=on, pins=pins, seconds=seconds)
        result.runtime = job.runtime and job.runtime.runtime
        return result

    result = recast(found, Sweep)
    result.sources, result._dataset, result._compare = sources, data, compare_one
    return result


def _as_stored(model: ModelLike, signature: str | None = None) -> graph.Model:
    """Workers read the file, so this process does too, in case it has changed since it was loaded."""
    if not isinstance(model, graph.Model):
        return as_model(model, signature)
    return as_model(model.path, signature or (model.signature.name if model.signature else None))


def _engine(asked: Any, runtime: Runtime | None, model: graph.Model) -> Engine | None:
    """A runtime that is missing, or cannot read the format, is reported here and not for each input."""
    if runtime is None:
        return None
    runtime.preload(model)
    if isinstance(asked, Runtime):
        asked = runtime.name if runtime.setup.target else runtime.adapter
    return Engine(asked, runtime.python, runtime.options, runtime.label)
