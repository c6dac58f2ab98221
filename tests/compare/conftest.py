import pytest

import modeldbg
from tests.compare.planting import on_device


@pytest.fixture
def device(tmp_path, runtime):
    return lambda model, faults, inputs: on_device(model, faults, inputs, tmp_path, runtime)


@pytest.fixture(scope="session")
def segmenter():
    return modeldbg.load(modeldbg.sample("segmenter_float.tflite"))


@pytest.fixture(scope="session")
def picture(segmenter):
    return dict(modeldbg.run(segmenter, modeldbg.sample("shapes.png")).inputs)
