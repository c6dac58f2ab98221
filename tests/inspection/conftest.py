import pytest

import modeldbg
from modeldbg.runtimes.registry import is_installed


@pytest.fixture(scope="session")
def runtime():
    """Gives the runtime of a name, started once, or skips the test."""
    started = {}

    def get(name):
        if not is_installed(name):
            pytest.skip(f"{name} is not installed")
        if name not in started:
            started[name] = modeldbg.Runtime(name)
        return started[name]

    yield get
    for one in started.values():
        one.close()
