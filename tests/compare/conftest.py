from contextlib import ExitStack
from functools import cache

import pytest

import modeldbg
from modeldbg.runtimes import is_installed
from tests.compare.planting import on_device


@pytest.fixture(scope="session")
def runtimes():
    """Gives a runtime by name, started once."""
    with ExitStack() as stack:

        @cache
        def start(name):
            if not is_installed(name):
                pytest.skip(f"{name} is not installed")
            return stack.enter_context(modeldbg.Runtime(name))

        yield start


@pytest.fixture
def device(tmp_path, runtimes):
    return lambda model, faults, inputs: on_device(model, faults, inputs, tmp_path, runtimes)


@pytest.fixture(scope="session")
def segmenter():
    return modeldbg.load(modeldbg.sample("segmenter_float.tflite"))


@pytest.fixture(scope="session")
def picture(segmenter):
    return dict(modeldbg.run(segmenter, modeldbg.sample("shapes.png")).inputs)
