import pytest

from modeldbg.interpreter.supplied import REGISTERED


@pytest.fixture(autouse=True)
def forget_registered_ops():
    yield
    REGISTERED.clear()
