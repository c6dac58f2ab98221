"""A child process that makes each numbered mutant, and puts it through its reader and one command.

It prints a line of JSON as each ends. `mutants.run` restarts it after a crash or a hang.
"""

import json
import os
import re
import resource
import shutil
import signal
import sys
import time
import traceback
import warnings
from functools import cache
from pathlib import Path
from random import Random

import modeldbg
from modeldbg.formats import usual_runtime
from modeldbg.views.terminal.trace import text
from tests.bad_input.mutations import damage
from tests.bad_input.originals import originals

CPU_SECONDS, MEMORY_BYTES = 5, 1 << 30
# The weights keep the slow commands from taking all the time.
COMMANDS = {
    "model": {
        "inspect": 8, "run": 6, "target": 1, "compare": 2, "pair": 1, "precision": 1, "profile": 1, "cut": 2,
        "debug": 1, "sweep": 0.3,
    },
    "input": {"run": 12, "compare": 2, "precision": 1, "cut": 1, "sweep": 1},
    "recording": {"compare": 6, "run": 2, "load_trace": 2},
}  # fmt: skip


class TooSlow(BaseException):
    """Not an Exception, which the product could catch."""


def _too_slow(*_):
    raise TooSlow(f"over {CPU_SECONDS} s of CPU")


@cache
def kept(name):
    return modeldbg.Runtime(name)


def forwarded(path, inputs):
    """The usual runtime as a function, for which `cut` starts no Python to try its script."""
    model = modeldbg.load(path)
    values = kept(usual_runtime(model)).run(model, dict(zip(model.graph.inputs, inputs.values(), strict=True)))
    return [values[key] for key in model.graph.outputs]


def make(original, folder, random):
    """A damaged copy, with the files that belong beside it."""
    whole = original.path.is_dir() or original.path.name == "model.onnx"
    if not whole:
        (path := folder / original.path.name).write_bytes(damage(original.path, random))
        return path
    copy = shutil.copytree(original.path if original.path.is_dir() else original.path.parent, folder / "copy")
    files = sorted(file for file in copy.rglob("*") if file.is_file())
    victim = random.choices(files, [5 if file.stem in ("graph", "model") else 1 for file in files])[0]
    victim.write_bytes(damage(victim, random))
    return copy if original.path.is_dir() else copy / original.path.name


def drive(command, original, path, folder, random):
    """Do as the command line does: call, print, and save."""
    model = modeldbg.load(path) if original.role == "model" else healthy(original.model)
    inputs = None if original.role == "model" else path
    runtime, count = usual_runtime(model), len(model.graph.nodes)
    match command:
        case "inspect":
            result = modeldbg.inspect(model)
        case "target":
            result = modeldbg.inspect(model, kept(runtime))
        case "run":
            result = modeldbg.run(model, inputs)
            text(result)
            result.save(folder / "out.npz")
        case "compare" if original.role == "recording":
            result = modeldbg.compare(model, path, seconds=0.02)
        case "compare":
            result = modeldbg.compare(model, kept(runtime), inputs, seconds=0.02)
        case "pair":
            result = modeldbg.compare(*random.sample([model, healthy(original.model)], 2), seconds=0.02)
        case "precision":
            result = modeldbg.precision(model, inputs, seconds=0.02)
        case "profile":
            result = modeldbg.profile(model, inputs, random.choice(("modeldbg", kept(runtime))), repeats=1)
        case "cut":
            first, hide = random.randrange(max(count, 1)), random.random() < 0.3
            nodes = random.choice((None, range(first, min(first + 3, count))))
            result = modeldbg.cut(model, nodes, folder / "cut", inputs, runtime=forwarded, random_weights=hide)
        case "debug":
            result = modeldbg.debug(model)
            result.resume()
        case "sweep":
            result = modeldbg.sweep(
                model, kept(runtime), [inputs] if inputs else 2, workers=1, checkpoint=False, seconds=0.02
            )
            # It carries on past whatever one input raises, and names the kind of an error that is not ours.
            assert not re.search(r"\b[A-Z]\w*[a-z]Error: ", repr(result)), repr(result)
        case "load_trace":
            result = modeldbg.load_trace(path)
    repr(result)
    if hasattr(result, "save_json"):
        result.save_json(folder / "out.json")
        if random.random() < 0.05:
            result.save_report(folder / "out.html")


healthy = cache(modeldbg.load)


def attempt(number, pool, folder):
    random = Random(number)
    original = random.choices(pool, [one.weight for one in pool])[0]
    command = random.choices(*zip(*COMMANDS[original.role].items(), strict=True))[0]
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    path = make(original, folder, random)
    outcome, detail, where, start = "result", "", "", time.process_time()
    signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS, 1)
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always", RuntimeWarning)
        try:
            drive(command, original, path, folder, random)
        except (Exception, TooSlow) as error:
            detail, where = f"{type(error).__name__}: {error}", _place(error)
            outcome = "error" if isinstance(error, modeldbg.ModeldbgError) else "traceback"
            outcome = "hang" if isinstance(error, TooSlow) else outcome
            outcome = "memory" if "Unable to allocate" in detail or "MemoryError" in detail else outcome
            if os.environ.get("MODELDBG_TRACEBACK"):
                traceback.print_exc()
    signal.setitimer(signal.ITIMER_PROF, 0)
    if warned and outcome in ("result", "error"):
        outcome, detail, where = "warning", str(warned[0].message), f"{warned[0].filename}:{warned[0].lineno}"
    return {
        "number": number,
        "file": original.path.name,
        "command": command,
        "outcome": outcome,
        "detail": detail[:300],
        "where": where.rpartition("modeldbg/")[2],
        "seconds": time.process_time() - start,
    }


def _place(error):
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if "/modeldbg/" in frame.filename]
    return f"{frames[-1].filename}:{frames[-1].lineno}" if frames else ""


def main(folder, numbers):
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
    signal.signal(signal.SIGPROF, _too_slow)
    pool = originals(folder)
    for number in numbers:
        print(json.dumps(attempt(number, pool, folder / "mutant")), flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), json.load(sys.stdin))
