"""The BERT-like pair, the ViT-like and GPT-like models, and two with float16 troubles."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from flatbuffers import flexbuffers

from modeldbg.graph import Signature
from sample_models.transformer import WIDTH, Net, OnnxNet, TfliteNet
from tests.builders import onnx as onnx_builder
from tests.builders import tflite as tflite_builder

TOKENS, VOCABULARY = 16, 100
BERT_INPUTS = ("input_ids", "input_mask", "segment_ids")
PLANTED = "layer1/attention/output"


def _bert(net: Net, ids: str, mask: str, segments: str) -> str:
    """`mask` is float already, with shape [1, 1, 1, tokens]."""
    words = net.lookup("embeddings/words", net.random(1, VOCABULARY, WIDTH), ids)
    x = net.op("ADD", "embeddings/sum", words, net.lookup("embeddings/segments", net.random(1, 2, WIDTH), segments))
    x = net.op("ADD", "embeddings", x, net.random(0.5, TOKENS, WIDTH))
    hidden = net.op("MUL", "mask/penalty", net.op("SUB", "mask/hidden", np.float32(1), mask), np.float32(-10000))
    for layer in range(2):
        x = net.block(f"layer{layer}", x, hidden)
    return net.dense("span_logits", x, outputs=2)


def save_bert_tflite(path: Path, seed: int) -> None:
    """Inputs are stored in reverse and renamed, as TensorFlow's converter may leave them."""
    b = tflite_builder.Builder()
    keys = {name: b.input(f"serving_default_{name}:0", [1, TOKENS], "int32") for name in reversed(BERT_INPUTS)}
    mask = b.op("CAST", keys["input_mask"], name="mask/float", shape=[1, TOKENS], dtype="float32")
    mask = b.op("RESHAPE", mask, [1, 1, 1, TOKENS], name="mask", shape=[1, 1, 1, TOKENS])
    logits = _bert(TfliteNet(b, seed), keys["input_ids"], mask, keys["segment_ids"])
    b.save(path, signatures=[Signature("serving_default", 0, dict(sorted(keys.items())), {logits: logits})])


def save_bert_onnx(path: Path, seed: int, planted: bool) -> None:
    b = onnx_builder.Builder(opset=20, ir_version=9)
    ids, mask, segments = (b.input(name, [1, TOKENS], np.int32) for name in BERT_INPUTS)
    mask = b.op("Cast", mask, to=onnx.TensorProto.FLOAT, outputs="mask/float")
    mask = b.op("Unsqueeze", mask, np.array([1, 2]), outputs="mask")
    model = b.model(_bert(OnnxNet(b, seed, PLANTED if planted else ""), ids, mask, segments))
    if planted:
        model.doc_string = f"This model has a planted fault: {PLANTED} has lost its bias."
    onnx.save(model, path)


def save_vit(path: Path, seed: int) -> None:
    """Takes a float16 NHWC picture of any size, works in NCHW and in tokens, and gives an NCHW feature map too."""
    b = onnx_builder.Builder(opset=20, ir_version=9)
    net, image = OnnxNet(b, seed), b.input("image", ["batch", "height", "width", 3], np.float16)
    x = net.transpose("image/nchw", b.op("Cast", image, to=onnx.TensorProto.FLOAT, outputs="image/float"), 0, 3, 1, 2)
    x = b.op("Conv", x, net.random(0.1, WIDTH, 3, 8, 8), net.random(0.1, WIDTH), strides=[8, 8], outputs="patches")
    grid = net.transpose("patches/nhwc", x, 0, 2, 3, 1)
    tokens = net.block("layer0", b.op("Reshape", grid, np.array([0, -1, WIDTH]), outputs="patches/tokens"))
    restored = b.op("Reshape", tokens, b.op("Shape", grid, outputs="patches/shape"), outputs="features/nhwc")
    declared = {
        b.op("Identity", tokens, outputs="tokens"): ["batch", "floor(height/8)*floor(width/8)", WIDTH],
        net.transpose("features", restored, 0, 3, 1, 2): ["batch", WIDTH, "floor(height/8)", "floor(width/8)"],
    }
    model = b.model(*declared)
    for output, (name, shape) in zip(model.graph.output, declared.items(), strict=True):
        output.CopyFrom(onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape))
    onnx.save(model, path)


def save_gpt(path: Path, seed: int, prompt: int = 4, length: int = 12) -> None:
    """A WHILE loop decodes greedily, counting on from the prompt's last token. Then a Flex op moves the prompt last."""
    b = tflite_builder.Builder()
    cond, body = b.subgraph("more_to_write"), b.subgraph("write_one_token")
    for graph in (cond, body):
        graph.input("position", [], "int32")
        graph.input("tokens", [1, length], "int32")
    cond.outputs = [cond.op("LESS", "position", length, name="more", shape=[], dtype="bool")]
    _decode_one(body, seed, length)

    given = b.input("prompt", [1, prompt], "int32")
    padded = b.op("PAD", given, [[0, 0], [0, length - prompt]], name="padded", shape=[1, length])
    results = [b.tensor("end", [], "int32"), b.tensor("text", [1, length], "int32")]
    b.op("WHILE", prompt, padded, outputs=results, subgraphs={"cond": cond, "body": body})
    options = _flex_options("Roll", ["T", "Tshift", "Taxis"])
    rolled = b.op("FlexRoll", "text", -prompt, 1, name="rolled", shape=[1, length], custom=True, custom_options=options)
    b.op("SLICE", rolled, [0, 0], [1, length - prompt], name="continuation", shape=[1, length - prompt])
    b.save(path)


def _decode_one(body: Any, seed: int, length: int) -> None:
    net = TfliteNet(body, seed)
    table = net.random(1, VOCABULARY, WIDTH)
    x = net.op("ADD", "embeddings", net.lookup("embeddings/words", table, "tokens"), net.random(0.05, length, WIDTH))
    x = net.block("layer0", x, np.triu(np.full((length, length), -10000, np.float32), 1), gain=0.1)
    latest = body.op("GATHER", x, net.op("SUB", "previous", "position", 1), axis=1, name="latest", shape=[1, WIDTH])
    # Each token scores by how like its predecessor's embedding the state is, and that makes the model count.
    predecessors = np.roll(table / np.linalg.norm(table, axis=1, keepdims=True), 1, axis=0)
    logits = net.linear("logits", latest, predecessors.T, np.zeros(VOCABULARY, np.float32))
    token = body.op("ARG_MAX", logits, 1, output_type="INT32", name="token", shape=[1], dtype="int32")
    places = np.arange(length, dtype=np.int32)
    here = body.op("EQUAL", places, "position", name="here", shape=[length], dtype="bool")
    written = net.op("SELECT_V2", "next_tokens", here, token, "tokens")
    body.outputs = [net.op("ADD", "next_position", "position", 1), written]


def _flex_options(op: str, type_attributes: list[str]) -> bytes:
    """[op, TensorFlow NodeDef], for an op with one int32 input for each type attribute."""

    def field(number: int, content: str) -> str:
        return chr(number << 3 | 2) + chr(len(content)) + content

    int32 = chr(6 << 3) + chr(3)
    entries = (field(3, "") + field(5, field(1, name) + field(2, int32)) for name in type_attributes)
    return bytes(flexbuffers.Dumps([op, field(1, op) + field(2, op) + "".join(entries)]))


def save_outliers(path: Path, seed: int) -> None:
    """An RMS norm, spelt out, after a layer with one channel near 400. Its square is past float16's 65,504."""
    b = onnx_builder.Builder(opset=17, ir_version=8)
    net, bias = OnnxNet(b, seed), np.zeros(WIDTH, np.float32)
    bias[7] = 400
    x = net.linear("hidden", b.input("x", [1, TOKENS, WIDTH]), net.random(4, WIDTH, WIDTH), bias)
    mean = b.op("ReduceMean", net.op("MUL", "norm/squares", x, x), axes=[-1], outputs="norm/mean")
    root = b.op("Sqrt", net.op("ADD", "norm/floored", mean, np.float32(1e-4)), outputs="norm/root")
    net.dense("logits", b.op("Div", x, root, outputs="norm"), outputs=10)
    model = b.model()
    for node in model.graph.node:  # converters take the nodes to keep in float32 by name
        node.name = node.output[0]
    onnx.save(model, path)


def save_mixed_types(path: Path, seed: int) -> None:
    """A float16 RMS norm whose squares were moved to float32, with no Cast back before the division."""
    b = onnx_builder.Builder(opset=17, ir_version=8)
    x = b.input("x", [1, TOKENS, WIDTH], np.float16)
    wide = b.op("Cast", x, to=onnx.TensorProto.FLOAT, outputs="norm/wide")
    mean = b.op("ReduceMean", b.op("Mul", wide, wide, outputs="norm/squares"), axes=[-1], outputs="norm/mean")
    norm = b.op("Div", x, b.op("Sqrt", mean, outputs="norm/root"), outputs="norm")
    gain = np.random.default_rng(seed).uniform(0.5, 1.5, WIDTH).astype(np.float16)
    model = b.model(b.op("Mul", norm, b.constant(gain, "gain"), outputs="y"))
    model.doc_string = "This model has a planted fault: its Div is fed float16 and float32."
    onnx.save(onnx.shape_inference.infer_shapes(model), path)
