import os
import signal
from contextlib import ExitStack
from functools import cache
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["COLUMNS"] = "120"  # messages are wrapped to the terminal
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# A shell starts background jobs with Ctrl-C ignored, and the processes that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=25, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

ROOT = Path(__file__).parent.parent


@pytest.fixture(scope="session")
def shared():
    """The folder of published models and real faults, which is not part of the project."""
    folder = Path(os.environ.get("MODELDBG_SHARED", ROOT.parent / "shared"))
    if not (folder / "models").is_dir():
        pytest.skip(f"no published models in {folder}; set MODELDBG_SHARED")
    return folder


@pytest.fixture(scope="session")
def runtime():
    """Gives the runtime of a name, started once, or skips the test if it is not installed."""
    from modeldbg import Runtime  # not before the environment is set
    from tests.runtimes.helpers import needs

    with ExitStack() as stack:
        yield cache(lambda name: stack.enter_context(Runtime(needs(name))))
