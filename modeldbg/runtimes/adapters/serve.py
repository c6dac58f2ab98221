"""The worker: it reads the path of a request from stdin, and answers with a line of JSON."""

from __future__ import annotations

import importlib
import json
import os
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from .base import Adapter, CannotFeed, Port, Spec
from .plugin import as_adapter
from .transport import read_values, write_values


class Server:
    """Answers requests, and keeps the sessions that they ask it to."""

    def __init__(self, find_adapter: Callable[[], type[Adapter]]) -> None:
        self._find_adapter = find_adapter
        self._sessions: dict[int, Adapter] = {}
        self._loaded = False  # whether the request got as far as its inputs

    def answer(self, path: Path) -> dict[str, Any]:
        request = json.loads(path.read_text("utf-8"))
        try:
            adapter = self._find_adapter()
            version = adapter.version()
        except (ImportError, OSError) as error:
            return {"error": str(error), "missing": True}
        for stale in set(self._sessions) - {*request["kept"], request.get("session")}:
            del self._sessions[stale]
        self._loaded = False
        try:
            return {"version": version, **getattr(self, request["do"])(adapter, request, path)}
        except Exception as error:
            self._sessions.pop(request.get("session"), None)
            facts = {"version": version, "loaded": self._loaded, "unfed": isinstance(error, CannotFeed)}
            return {"error": str(error) or type(error).__name__, **facts}

    def nothing(self, adapter: type[Adapter], request: Mapping[str, Any], path: Path) -> dict[str, Any]:
        return {}

    def passes(self, adapter: type[Adapter], request: Mapping[str, Any], path: Path) -> dict[str, Any]:
        return {"passes": adapter.optimiser_passes()}

    def load(self, adapter: type[Adapter], request: Mapping[str, Any], path: Path) -> dict[str, Any]:
        if request["session"] not in self._sessions:
            self._sessions[request["session"]] = adapter(_spec(request))
        return {}

    def run(self, adapter: type[Adapter], request: Mapping[str, Any], path: Path) -> dict[str, Any]:
        spec = _spec(request)
        session = self._sessions.pop(request["session"], None) or adapter(spec)
        if request["session"] in request["kept"]:
            self._sessions[request["session"]] = session
        inputs = read_values(path.with_suffix(".in"), request["inputs"])
        self._loaded = True
        session.prepare(inputs)
        outputs = session.run(inputs)
        if len(outputs) != len(spec.outputs):
            raise ValueError(f"it gave {len(outputs)} outputs for {len(spec.outputs)}")
        try:
            return {"outputs": write_values(path.with_suffix(".out"), outputs)}
        except OSError as error:
            return {"error": error.strerror, "disk": True}

    def time(self, adapter: type[Adapter], request: Mapping[str, Any], path: Path) -> dict[str, Any]:
        inputs = read_values(path.with_suffix(".in"), request["inputs"])
        start = time.perf_counter()
        session = adapter(_spec(request))
        self._loaded = True
        session.prepare(inputs)
        load = time.perf_counter() - start
        return {"load": load, "runs": time_runs(lambda: session.run(inputs), request["repeats"], request["seconds"])}

    def kernels(self, adapter: type[Adapter], request: Mapping[str, Any], path: Path) -> dict[str, Any]:
        inputs = read_values(path.with_suffix(".in"), request["inputs"])
        return {"kernels": adapter.kernel_times(_spec(request), inputs, request["repeats"])}


def time_runs(run: Callable[[], Any], repeats: int, seconds: float | None) -> list[float]:
    """The time of a first run and of `repeats` more, or of as many as fit in `seconds` if that is at least one."""
    times: list[float] = []
    while len(times) < 2 or (len(times) <= repeats and (seconds is None or sum(times) < seconds)):
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return times


def _spec(request: Mapping[str, Any]) -> Spec:
    fields = dict(request["spec"])
    return Spec(**{**fields, **{side: [Port(*port) for port in fields[side]] for side in ("inputs", "outputs")}})


def load_adapter(target: str) -> type[Adapter]:
    """From "module:name", where a module that starts with a dot is one of these files."""
    module, _, name = target.partition(":")
    found: Any = importlib.import_module(module, __package__)
    for part in name.split("."):
        found = getattr(found, part)
    return as_adapter(found)


def main(target: str) -> None:
    # Runtimes print to stdout, so answers go out on a copy of it and stdout joins the log.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    with suppress(ImportError):
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    sys.unraisablehook = lambda _: None  # a half-built delegate's __del__ would bury the real error
    server = Server(cache(lambda: load_adapter(target)))
    for line in sys.stdin:
        answer = server.answer(Path(json.loads(line)))
        sys.stdout.flush()
        print(json.dumps(answer), file=answers, flush=True)
