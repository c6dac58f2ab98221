import gc
import weakref

import numpy as np
import pytest

from modeldbg.kernels import cache, memory
from modeldbg.kernels.cache import freeze, prepared
from modeldbg.kernels.conv import conv
from modeldbg.kernels.memory import empty

SHAPE = (300, 301)


def test_a_buffer_that_nobody_holds_is_reused():
    address = empty(SHAPE, np.float32).ctypes.data
    decoy = np.empty(SHAPE, np.float32)  # malloc would hand the same address to this
    assert empty(SHAPE, np.float32).ctypes.data == address != decoy.ctypes.data


@pytest.mark.parametrize(
    "hold", [lambda a: a, lambda a: a.T[3:], memoryview, lambda a: a.view(np.uint8), np.from_dlpack, np.frombuffer]
)
def test_a_buffer_is_not_reused_while_any_view_lives(hold):
    held = hold(empty(SHAPE, np.float32))
    assert not any(np.shares_memory(np.asarray(held), other) for other in [empty(SHAPE, np.float32) for _ in range(8)])


def test_idle_buffers_stay_under_the_cap(monkeypatch):
    monkeypatch.setattr(memory._pool, "capacity", 2 << 20)
    [empty(SHAPE, np.float32) for _ in range(30)]
    assert 0 < sum(len(buffer) for buffers in memory._pool.idle.values() for buffer in buffers) <= 2 << 20


def test_only_constants_are_remembered():
    constant, changing = freeze(np.arange(6).reshape(2, 3)), np.arange(6)
    first = prepared(constant.T, "copy", constant.T.copy)
    assert prepared(constant.T, "copy", constant.T.copy) is first
    assert prepared(constant[1], "sum", constant[1].sum) != prepared(constant[0], "sum", constant[0].sum)
    view = np.broadcast_to(changing, (2, 6))  # read-only, yet it changes
    before = prepared(view, "sum", view.sum)
    changing += 1
    assert prepared(view, "sum", view.sum) == before + 12


def test_what_is_remembered_goes_with_its_constant():
    constant = freeze(np.arange(6))
    prepared(constant, "view", constant.view)
    watchers = [weakref.ref(constant), weakref.ref(prepared(constant, "copy", constant.copy))]
    del constant
    assert [watcher() for watcher in watchers] == [None, None]


def test_weights_are_packed_once_whatever_the_zero_point_of_the_input():
    x, weights = np.ones((1, 2, 3), np.uint8), freeze(np.ones((2, 2, 1), np.int8))
    place = {"strides": [1], "dilations": [1], "padding": [(0, 0)], "channels_last": False}
    kept = set()
    for zero in range(5):
        assert (conv(x, weights, zero_points=(zero, 0), **place) == 2 * (1 - zero)).all()
        kept.add(len(cache._entries[id(weights)]))
    assert len(kept) == 1


def test_what_is_remembered_keeps_to_the_budget(monkeypatch):
    gc.collect()
    monkeypatch.setenv("MODELDBG_MEMORY_BYTES", str(2 * (cache._total + 12_000)))
    first, second = freeze(np.zeros(1000)), freeze(np.zeros(1000))
    assert prepared(first, "copy", first.copy) is prepared(first, "copy", first.copy)
    assert prepared(second, "copy", second.copy) is not prepared(second, "copy", second.copy)
    del first
    assert prepared(second, "copy", second.copy) is prepared(second, "copy", second.copy)
