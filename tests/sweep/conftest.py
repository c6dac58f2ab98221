import numpy as np
import pytest

import modeldbg


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    """Where the automatic checkpoints go."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(scope="session")
def pair():
    return modeldbg.sample("classifier_float.tflite"), modeldbg.sample("classifier_int8.tflite")


@pytest.fixture(scope="session")
def images():
    """Inputs for `pair`."""
    return np.random.default_rng(0).uniform(-1, 1, (24, 32, 32, 3)).astype(np.float32)


@pytest.fixture(scope="session")
def serial(pair, images):
    return modeldbg.sweep(*pair, images, workers=1, checkpoint=False).to_json()
