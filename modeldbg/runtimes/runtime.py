"""An outside runtime, as the rest of modeldbg sees it."""

import itertools
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from modeldbg.errors import InputError, RuntimeFailure
from modeldbg.files import PathLike, user_path
from modeldbg.graph import Graph, Model, Node, Value
from modeldbg.runtimes.adapters.base import Adapter
from modeldbg.runtimes.adapters.plugin import as_adapter
from modeldbg.runtimes.adapters.serve import load_adapter
from modeldbg.runtimes.adapters.transport import page_out
from modeldbg.runtimes.job import Job, write_request
from modeldbg.runtimes.options import Options, merge_options
from modeldbg.runtimes.registry import Setup, setup_named
from modeldbg.runtimes.script import reproducer_script
from modeldbg.runtimes.staging import Staged, cut_model
from modeldbg.runtimes.worker import Answer, InProcess, Worker

_SESSIONS = 4
_WORTH_A_SECOND_WORKER = 1 << 19  # bytes of model; a smaller one has run before a worker could start


@dataclass(frozen=True)
class Timing:
    """Seconds to load, for the first run, and for each run after it."""

    load: float
    first: float
    steady: Sequence[float]


class Runtime:
    """One worker process for a runtime, which starts importing at once. Close it, or use it in a `with`.

    `runtime` is a name, or a function `(path, inputs) -> outputs`. `python` is another environment's interpreter.
    """

    def __init__(
        self, runtime: str | Callable[..., Any], *, python: PathLike | None = None, options: Options | None = None
    ) -> None:
        named = isinstance(runtime, str)
        if not named and (python or not callable(runtime)):
            raise InputError("A runtime is a name or a function, and only a named one can run in another Python.")
        self.name = runtime if isinstance(runtime, str) else getattr(runtime, "__name__", "function")
        self.setup = setup_named(self.name) if named else Setup("")
        self.adapter = self._find_adapter() if named else as_adapter(runtime)
        self.title, self.formats = self.adapter.TITLE or self.name, self.adapter.FORMATS
        self.options = merge_options(self.title, self.adapter, self.setup.options, options)
        self.python = str(user_path(python)) if python else None
        self.worker = self._new_worker() if named else InProcess(self.adapter)
        self._second: Worker | None = None
        self._last_run: Path | None = None  # the first worker's
        self._numbers = itertools.count()
        self._sessions: dict[Any, tuple[int, Staged]] = {}
        self._greeting = self._send("nothing")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Runtime({self.name!r})"

    def close(self) -> None:
        """End the worker. Results that have been fetched stay valid."""
        self._sessions.clear()
        if self._second:
            self._second.close()
        self.worker.close()

    @cached_property
    def label(self) -> str:
        """Such as "Arm NN 20.08". It raises MissingRuntime if the runtime is not installed."""
        return self.describe(self._greeting.answer()["version"])

    def describe(self, version: str) -> str:
        own = [f"{k} {Path(str(v)).name}" for k, v in self.options.items() if self.setup.options.get(k) != v]
        details = ", ".join(filter(None, (self.setup.variant, *own)))
        return f"{self.title} {version}".strip() + (f" ({details})" if details else "")

    def observable(self, model: Model) -> list[str]:
        """The node outputs that can be exposed without garbage or crashes, in execution order."""
        graph, hidden = model.graph, self.adapter.hidden(model, self.options)
        outputs = set(graph.outputs)

        def sound(node: Node, key: str) -> bool:
            # Runtimes do not trouble to write a loop variable or side result that nothing reads.
            spare = not graph.consumers[key] and (node.family == "control" or key != node.writes[0])
            return graph.tensors[key].kind in ("tensor", "sequence") and key not in hidden and not spare

        return [key for node in graph.order for key in node.writes if key in outputs or sound(node, key)]

    def start(
        self,
        model: Model,
        inputs: Any,
        expose: Iterable[str] = (),
        options: Options | None = None,
        *,
        keep: bool = True,
    ) -> Job:
        """Queue a run and return at once. `inputs` is a mapping by key, or `Inputs`.

        The last few sessions stay loaded for the next run. With `keep` off, this one's memory is freed as it ends.
        """
        page_out()  # earlier results make room for this run's
        number, staged = self._session(model, expose, options, keep)
        return self._send("run", staged, inputs, self._free_worker(model), session=number)

    def preload(self, model: Model, expose: Iterable[str] = ()) -> None:
        """Have the worker load what a later `start` will run. That call reports any failure."""
        number, staged = self._session(model, expose, None, keep=True)
        self._send("load", session=number, spec=staged.spec)

    def _session(self, model: Model, expose: Iterable[str], options: Options | None, keep: bool) -> tuple[int, Staged]:
        name = (model, tuple(expose), json.dumps(options, sort_keys=True, default=str))
        session = self._sessions.pop(name, None) or (next(self._numbers), self._stage(model, name[1], options))
        if keep:
            self._sessions[name] = session
            if len(self._sessions) > _SESSIONS:
                del self._sessions[next(iter(self._sessions))]
        return session

    def run(
        self,
        model: Model,
        inputs: Any,
        expose: Iterable[str] = (),
        options: Options | None = None,
        *,
        keep: bool = True,
    ) -> dict[str, Value]:
        return self.start(model, inputs, expose, options, keep=keep).result()

    def release(self) -> None:
        """Free the loaded sessions, once the jobs already queued have run."""
        self._sessions.clear()
        self._send("nothing")
        if self._second:
            self._send("nothing", worker=self._second)

    def cut(
        self,
        model: Model,
        graph: Graph,
        nodes: Sequence[Node],
        given: Mapping[str, Value],
        outputs: Sequence[str] | None = None,
    ) -> tuple[Model, dict[str, Value]]:
        """`nodes` as a model of their own, and its inputs. By default it outputs all that they write."""
        self._check_format(model)
        keys = [key for node in nodes for key in node.writes] if outputs is None else outputs
        cut = cut_model(self.worker.folder, model, graph, nodes, given, keys)
        return cut, {key: given[key] for key in cut.graph.inputs if key in given}

    def run_nodes(
        self,
        model: Model,
        graph: Graph,
        nodes: Sequence[Node],
        given: Mapping[str, Value],
        outputs: Sequence[str] | None = None,
        options: Options | None = None,
    ) -> dict[str, Value]:
        """Run some nodes alone, on `given`."""
        return self.run(*self.cut(model, graph, nodes, given, outputs), options=options, keep=False)

    def optimiser_passes(self) -> list[str]:
        """The names that the option `disabled_optimizers` takes, if the runtime has it."""
        return [] if self.options.get("level") == "none" else list(self._passes)

    @cached_property
    def _passes(self) -> list[str]:
        return self._send("passes").answer()["passes"]

    def profile(self, model: Model, inputs: Any, repeats: int = 10, seconds: float | None = None) -> Timing:
        """Time loading, a first run, and `repeats` more, or as many as fit in `seconds`."""
        answer = self._timed("time", model, inputs, repeats=repeats, seconds=seconds)
        return Timing(answer["load"], answer["runs"][0], answer["runs"][1:])

    @property
    def has_profiler(self) -> bool:
        return any("kernel_times" in vars(kind) for kind in self.adapter.__mro__ if kind is not Adapter)

    def kernel_times(self, model: Model, inputs: Any, repeats: int = 10) -> list[tuple[str, str, float]]:
        """The name, op and seconds of each kernel, from the runtime's own profiler. Empty if it has none."""
        return self._timed("kernels", model, inputs, repeats=repeats)["kernels"]

    def _timed(self, action: str, model: Model, inputs: Any, **fields: Any) -> Answer:
        staged = self._stage(model, (), None)
        staged.spec["timed"] = True
        return self._send(action, staged, inputs, **fields).answer()

    def script(self, model_file_name: str, tolerance: float | Mapping[str, float]) -> str:
        """A program that needs only this runtime: it runs the file on inputs.npz, and checks expected.npz."""
        return reproducer_script(self.title, self.adapter.script(model_file_name, self.options), tolerance)

    def _new_worker(self) -> Worker:
        return Worker(self.python or self.setup.python, self.setup.target)

    def _free_worker(self, model: Model) -> Worker | None:
        """A second worker, if the first has a long run in hand."""
        busy = isinstance(self.worker, Worker) and self.worker.close.alive and self.worker.owes(self._last_run)
        if not (self.setup.slow and busy and model.path.stat().st_size >= _WORTH_A_SECOND_WORKER):
            return None
        self._second = self._second or self._new_worker()
        return self._second

    def _find_adapter(self) -> Any:
        try:
            return load_adapter(self.setup.target)
        except Exception as error:
            raise RuntimeFailure(f"The plug-in {self.name!r} cannot be loaded: {error}. Install it again.") from error

    def _check_format(self, model: Model) -> None:
        self._check_open()
        if model.format not in self.formats:
            raise InputError(
                f"{self.title} does not read {model.format} files such as {model.name}, only "
                f"{' and '.join(self.formats)}. Choose another runtime."
            )

    def _stage(self, model: Model, expose: Sequence[str], options: Options | None) -> Staged:
        self._check_format(model)
        extra = set(self.observable(model)) - set(model.graph.outputs) if expose else set()
        keys = [key for key in dict.fromkeys(expose) if key in extra]
        merged, finds = merge_options(self.title, self.adapter, self.options, options), self.adapter.FINDS_WEIGHTS
        # Older versions, and providers that hand the model on, may look for weights elsewhere.
        maps = finds and not self.python and "provider" not in merged
        return Staged(self.worker.folder, model, keys, merged, finds, maps)

    def _check_open(self) -> None:
        if not self.worker.close.alive:
            raise RuntimeFailure(f"This {self.title} has been closed. Make a new Runtime.")

    def _send(
        self, action: str, staged: Staged | None = None, inputs: Any = None, worker: Worker | None = None, **fields: Any
    ) -> Job:
        self._check_open()
        path = self.worker.folder / f"{next(self._numbers)}.json"
        kept = [number for number, session in self._sessions.values() if not session.stateful]
        write_request(path, {"do": action, "kept": kept, **fields}, staged, inputs)
        if action == "run" and worker is None:
            self._last_run = path
        (worker or self.worker).send(path)
        return Job(self, worker or self.worker, path, staged)
