import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from modeldbg.runtimes import is_installed

SAMPLES = Path(__file__).parents[2] / "sample_models"
COMMAND = [sys.executable, "-c", "from modeldbg.cli import main; main()"]


def needs(name):
    if not is_installed(name):
        pytest.skip(f"{name} is not installed")
    return name


def modeldbg_command(*arguments, **options):
    return subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, **options)


def eventually(condition):
    """Wait for something that another process does."""
    deadline = time.monotonic() + 120
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result


def assert_close(got, wanted, share=1e-4):
    assert got.shape == wanted.shape
    np.testing.assert_allclose(got, wanted, rtol=0, atol=share * np.abs(wanted).max())
