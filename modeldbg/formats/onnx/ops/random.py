"""Random ops. Each is seeded, by its attribute or else by its place in the model, so every run is the same."""

from typing import Any

import numpy as np

from modeldbg.formats.binding import OpTable, Site
from modeldbg.formats.onnx.half import to_type, widen
from modeldbg.formats.onnx.ops.shape import Ints
from modeldbg.formats.onnx.values import dtype_of
from modeldbg.graph import Array
from modeldbg.limits import check_size

op = OpTable()


def _generator(site: Site, seed: float | None) -> "np.random.RandomState":
    return np.random.RandomState([site.graph.index, site.node.index] if seed is None else int(seed) % 2**32)


def _result(like: Array | None, shape: Ints, dtype: int) -> tuple[Ints, np.dtype[Any]]:
    """The shape and type to draw: those of `like`, unless the attributes give them."""
    sizes = shape if like is None else like.shape
    check_size(sizes, 8, "its result")
    return sizes, dtype_of(dtype or 1) if dtype or like is None else like.dtype


@op("RandomNormal", "RandomNormalLike")
def normal(
    site: Site,
    like: Array | None = None,
    *,
    dtype: int = 0,
    mean: float = 0.0,
    scale: float = 1.0,
    seed: float | None = None,
    shape: Ints = (),
) -> Array:
    sizes, result_type = _result(like, shape, dtype)
    return _generator(site, seed).normal(mean, scale, sizes).astype(result_type)


@op("RandomUniform", "RandomUniformLike")
def uniform(
    site: Site,
    like: Array | None = None,
    *,
    dtype: int = 0,
    high: float = 1.0,
    low: float = 0.0,
    seed: float | None = None,
    shape: Ints = (),
) -> Array:
    sizes, result_type = _result(like, shape, dtype)
    return _generator(site, seed).uniform(low, high, sizes).astype(result_type)


@op("Bernoulli")
def bernoulli(site: Site, chances: Array, *, dtype: int = 0, seed: float | None = None) -> Array:
    sizes, result_type = _result(chances, (), dtype)
    return (_generator(site, seed).uniform(size=sizes) < widen(chances)).astype(result_type)


@op("Multinomial")
def multinomial(site: Site, logits: Array, *, dtype: int = 6, sample_size: int = 1, seed: float | None = None) -> Array:
    # The largest logit after adding Gumbel noise is a draw from their softmax.
    sizes = (len(logits), sample_size, logits.shape[1])
    check_size(sizes, 8, "its noise")
    return (widen(logits)[:, None] + _generator(site, seed).gumbel(size=sizes)).argmax(-1).astype(dtype_of(dtype))


@op("Dropout")
def dropout(
    site: Site,
    x: Array,
    given: Array | None = None,
    training: Array | None = None,
    *,
    ratio: float = 0.5,
    seed: int | None = None,
) -> tuple[Array, Array]:
    if training is None or not training.item():
        # Before opset 12 the mask is left open, and ONNX Runtime clears it.
        kept = np.array(site.node.version >= 12, bool if site.node.version >= 10 else x.dtype)
        return x, np.broadcast_to(kept, x.shape)
    dropped = ratio if given is None else given.item()
    mask = _generator(site, seed).uniform(size=x.shape) >= dropped
    return to_type(site, widen(x) * mask / (1 - dropped), x.dtype), mask
