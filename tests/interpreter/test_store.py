import subprocess
import sys
import tempfile

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from modeldbg.errors import InputError
from modeldbg.interpreter import Store

DTYPES = [np.float32, np.int8, np.bool_, np.complex64, ml_dtypes.bfloat16, ml_dtypes.int4]
WRITES = st.tuples(st.sampled_from("abcdef"), st.sampled_from([*DTYPES, None]), st.permutations([0, 1, 2]))


@given(st.integers(0, 100_000), st.lists(WRITES, max_size=20))
def test_it_acts_as_a_dict_and_keeps_to_its_budget(budget, writes):
    store, plain, rng = Store(budget), {}, np.random.default_rng(0)
    for key, dtype, axes in writes:
        if dtype is None:
            assert (store.pop(key, None) is None) == (plain.pop(key, None) is None)
        else:
            store[key] = plain[key] = rng.integers(0, 7, (11, 19, 23)).astype(dtype).transpose(axes)
        assert store.resident <= budget
    assert list(store) == list(plain)
    for key, array in plain.items():
        assert (store[key].dtype, store[key].strides) == (array.dtype, array.strides)
        assert np.array_equal(store[key], array)


def test_values_with_no_flat_form_stay_as_they_are():
    store, values = Store(0), {"text": np.full(5000, b"a", object), "list": [np.ones(5000)], "empty": None}
    store.update(values)
    assert all(store[key] is value for key, value in values.items())


def test_a_spilled_tensor_is_read_only_and_outlives_its_store():
    store = Store(0)
    store["x"] = np.arange(5000)[::-1]
    array = store["x"]
    del store
    assert not array.flags.writeable
    assert np.array_equal(array, np.arange(5000)[::-1])


def test_a_nested_store_shares_the_budget():
    store = Store(40_000)
    store.update({key: np.zeros(10_000, np.int8) for key in "abcd"})
    inner = store.nested()
    assert (store.resident, inner.budget) == (20_000, 20_000)


def test_a_disk_that_refuses_is_one_clear_error_and_loses_nothing(monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    store = Store(0)
    with pytest.raises(InputError, match="TMPDIR"):
        store["x"] = np.ones(5000)
    assert store["x"].sum() == 5000


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_reading_spilled_tensors_does_not_keep_them_resident():
    script = """
import numpy as np
from modeldbg.interpreter import Store
store = Store(10 << 20)
for n in range(75):
    store[str(n)] = np.full(1 << 20, n, np.float32)
assert all(store[str(n)].mean() == n for n in range(75))
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""
    peak = int(subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout) << 10
    assert peak < 120 << 20  # of 300 MiB stored
