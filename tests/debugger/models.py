"""Small models whose every value can be worked out in the head."""

import numpy as np
from onnx import helper

from tests.builders import onnx, tflite

f32 = np.float32
X = np.array([1, -2, 3], f32)


def diamond(folder):
    """left = 2x, right = -x, total = left + right, y = leaky(total)."""
    net = onnx.Builder()
    x = net.input("x", [3])
    left = net.op("Mul", x, net.constant(f32(2), "gain"), outputs="left", name="block/double")
    total = net.op("Add", left, net.op("Neg", x, outputs="right"), outputs="total")
    net.op("LeakyRelu", total, alpha=0.5, outputs="y")
    return net.save(folder / "diamond.onnx")


def loop(folder):
    """Three times `carried = leaky(2 * carried) + shift`, with shift = |x| from outside. Then y = -result."""
    net = onnx.Builder()
    x = net.input("x", [3])
    shift, body = net.op("Abs", x, outputs="shift"), net.child()
    body.input("round", [], np.int64)
    going = body.input("going", [], bool)
    doubled = body.op("Mul", body.input("carried", [3]), body.constant(f32(2), "gain"), outputs="doubled")
    following = body.op("Add", body.op("LeakyRelu", doubled, alpha=1.0, outputs="leaky"), shift, outputs="next")
    trips = net.constant(np.int64(3), "trips")
    result = net.op("Loop", trips, None, x, body=body.graph(going, following), outputs="result")
    net.op("Neg", result, outputs="y")
    return net.save(folder / "loop.onnx")


def branch_and_function(folder):
    """If `flag`, y = Twice(x) + |x|, where Twice is a function; else y = -x."""
    net = onnx.Builder()
    x, flag, then, otherwise = net.input("x", [3]), net.input("flag", [], bool), net.child(), net.child()
    nodes = [helper.make_node("Add", ["a", "a"], ["b"])]
    net.functions.append(helper.make_function("local", "Twice", ["a"], ["b"], nodes, [helper.make_opsetid("", 17)]))
    size = then.op("Abs", x, outputs="size")
    total = then.op("Add", then.op("Twice", x, domain="local", outputs="twice"), size, outputs="total")
    net.op("If", flag, then_branch=then.graph(total), else_branch=otherwise.graph(otherwise.op("Neg", x)), outputs="y")
    return net.save(folder / "branch.onnx")


def accumulator(folder):
    """Adds 2x to a variable that starts at 0, and gives the sum."""
    b = tflite.Builder()
    start = b.subgraph("start")
    handle = {"dtype": "resource", "shape": [], "shared_name": "sum", "container": ""}
    start.op("ASSIGN_VARIABLE", start.op("VAR_HANDLE", **handle), np.zeros(3, f32), outputs=0)
    b.op("CALL_ONCE", outputs=0, subgraphs={"init": start})
    twice, variable = b.op("MUL", b.input("x", [3]), 2.0, name="twice", shape=[3]), b.op("VAR_HANDLE", **handle)
    old = b.op("READ_VARIABLE", variable, name="old", shape=[3], dtype="float32")
    b.op("ASSIGN_VARIABLE", variable, b.op("ADD", old, twice, name="new", shape=[3]), outputs=0)
    b.op("READ_VARIABLE", variable, name="y", shape=[3], dtype="float32")
    return b.save(folder / "accumulator.tflite")


def chain(folder, length, size):
    """Adds 1, `length` times over."""
    net = onnx.Builder()
    x, one = net.input("x", [size]), net.constant(f32(1))
    for place in range(length):
        x = net.op("Add", x, one, outputs=f"t{place}")
    return net.save(folder / "chain.onnx")
