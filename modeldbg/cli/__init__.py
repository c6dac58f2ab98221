"""The command line: arguments to API calls."""

import atexit
import gc
import os
import signal
import sys


def main() -> None:
    """Run a command. Status 1 means a fault, so every error, ours included, must end with 2."""
    # Our matrices are small, and the runtime's worker needs the other cores.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Importing and reading a graph make many objects and no garbage, and none is worth collecting at exit.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    from modeldbg.errors import ModeldbgError
    from modeldbg.text import printable

    try:
        from modeldbg.cli.app import app

        app(prog_name="modeldbg")
    except KeyboardInterrupt:  # before a command has started
        sys.exit(130)
    except Exception as error:
        if os.environ.get("MODELDBG_TRACEBACK"):
            raise
        if isinstance(error, ModeldbgError | OSError | MemoryError):
            message = str(error) or "out of memory."
        else:
            message = f"a bug in modeldbg ({type(error).__name__}: {error}). MODELDBG_TRACEBACK=1 shows where."
        print(f"error: {printable(message)}", file=sys.stderr)
        sys.exit(2)
