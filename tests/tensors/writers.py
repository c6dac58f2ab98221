"""Writes tensors by name into a folder as each tool does, and gives what a user would then pass."""

import base64
import io
import json
import re
import struct

import flatbuffers
import numpy as np
from onnx import numpy_helper


def sanitised(name):
    return re.sub(r"[^\w.,-]", "_", name)


def text_file(folder, name, text):
    (folder / name).write_text(text, "utf-8")
    return folder / name


def npz(folder, values, model):
    np.savez(folder / "all.npz", **values)
    return folder / "all.npz"


def tract_turns(folder, values, model):
    turns = {f"turn_{turn}/{key}": value * (1 - turn) for turn in (1, 0) for key, value in values.items()}
    return npz(folder, turns, model)


def npy_folder(folder, values, model):
    for key, value in values.items():
        (folder / key).parent.mkdir(parents=True, exist_ok=True)
        np.save(folder / f"{key}.npy", value)
    return folder


def raw_folder(folder, values, model):
    for key, value in values.items():
        value.tofile(folder / f"{sanitised(key)}.bin")
    return folder


def qnn(folder, values, model):
    """Real numbers as float32, in a folder for each input."""
    for run in (10, 2):
        (results := folder / f"Result_{run}").mkdir()
        for key, value in values.items():
            real = model.graph.tensors[key].real(value).astype(np.float32)
            (real * (run == 2)).tofile(results / f"{sanitised(key)}.raw")
    return folder


def trtexec_raw(folder, values, model):
    for key, value in values.items():
        dtype = {"float32": "fp32"}.get(value.dtype.name, value.dtype.name)
        value.tofile(folder / f"{sanitised(key)}.output.{'.'.join(map(str, value.shape))}.{dtype}.raw")
    return folder


def trtexec_json(folder, values, model):
    entry = '{{ "name" : "{}"\n  , "dimensions" : "{}"\n  , "values" : [ {} ]\n  }}'
    entries = [entry.format(k, "x".join(map(str, v.shape)), printed(v, ", ")) for k, v in values.items()]
    return text_file(folder, "output.json", "[\n  " + "\n, ".join(entries) + "\n]")


def polygraphy_array(value):
    np.save(file := io.BytesIO(), value)
    return {"array": base64.b64encode(file.getvalue()).decode(), "polygraphy_class": "ndarray"}


def polygraphy_inputs(folder, values, model):
    return text_file(folder, "inputs.json", json.dumps([{key: polygraphy_array(v) for key, v in values.items()}]))


def polygraphy_results(folder, values, model):
    outputs = {key: {"values": polygraphy_array(v), "polygraphy_class": "LazyArray"} for key, v in values.items()}
    iteration = {"outputs": outputs, "runtime": 0.1, "runner_name": "trt", "polygraphy_class": "IterationResult"}
    results = {"lst": [["trt", [iteration]]], "polygraphy_class": "RunResults"}
    return text_file(folder, "outputs.json", json.dumps(results, indent=4))


def plain_json(folder, values, model):
    return text_file(folder, "values.json", json.dumps({key: value.tolist() for key, value in values.items()}))


def onnx_test_data(folder, values, model):
    """Inputs and outputs go by position, whatever they are called."""
    (data := folder / "test_data_set_0").mkdir()
    places = {key: f"input_{place}" for place, key in enumerate(model.graph.inputs)}
    places |= {key: f"output_{place}" for place, key in enumerate(model.graph.outputs)}
    for number, (key, value) in enumerate(values.items()):
        proto = numpy_helper.from_array(value, f"old{number}" if key in places else key)
        (data / f"{places.get(key, number)}.pb").write_bytes(proto.SerializeToString())
    return folder


def nnef_dat(folder, values, model):
    for key, value in values.items():
        extents, kind = [*value.shape, *[0] * 8][:8], {"f": 0, "i": 4}[value.dtype.kind]
        header = struct.pack("<4s10IIH", b"\x4e\xef\1\0", value.nbytes, value.ndim, *extents, 8 * value.itemsize, kind)
        (folder / f"{sanitised(key)}.dat").write_bytes(header.ljust(128, b"\0") + value.tobytes())
    return folder


def tflite_micro(folder, values, model):
    b = flatbuffers.Builder()

    def vector(items):
        b.StartVector(4, len(items), 4)
        for item in reversed(items):
            b.PrependUOffsetTRelative(item)
        return b.EndVector()

    def table(offsets, numbers=None, dtype=0):
        b.StartObject(7)
        for slot, offset in offsets.items():
            b.PrependUOffsetTRelativeSlot(slot, offset, 0)
        for slot, number in (numbers or {}).items():
            b.PrependInt32Slot(slot, number, 0)
        b.PrependInt8Slot(3, dtype, 0)
        return b.EndObject()

    def tensor(key, numbers):
        shape, data = b.CreateNumpyVector(np.int32(values[key].shape)), b.CreateByteVector(values[key].tobytes())
        return table({2: shape, 4: data}, numbers, {"float32": 0, "int8": 9}[values[key].dtype.name])

    graph = model.graph
    inputs = vector([tensor(key, {0: place, 1: -1}) for place, key in enumerate(graph.inputs) if key in values])
    layers = vector([tensor(key, {0: -1, 1: graph.tensors[key].index}) for key in values if key not in graph.inputs])
    b.Finish(table({0: inputs, 1: vector([table({0: layers})])}))
    (folder / "layers.fb").write_bytes(b.Output())
    return folder / "layers.fb"


def printed(value, between):
    return between.join(f"{number:g}" for number in value.flat)


def pasted(folder, values, model):
    lists = "".join(f"{key}:\n{printed(value, ' ')}\n\n" for key, value in values.items())
    return text_file(folder, "pasted.txt", f"Starting up\n{lists}Done\n")


def armnn_lines(values, model, old=False):
    def nested(value):
        return f"[{', '.join(map(nested, value))}]" if value.ndim else f"{value:g}"

    def line(name, value):
        head = f'"layer": "{name}"' if old else f'"layerGuid": 7, "layerName": "{name}"'
        facts = f'"outputSlot": 0, "shape": {list(value.shape)}, "min": {value.min():g}, "max": {value.max():g}'
        return f'{{ {head}, {facts}, "data": {nested(value)} }}'

    for key, value in values.items():
        node = model.graph.producer.get(key)
        name = f"{node.op.title().replace('_', '')}:0:{node.index}" if node else key
        if node and node.attributes.get("fused_activation_function", "NONE") != "NONE":
            yield line(name, -value)  # stands for the value before the activation
            name += f":{node.attributes['fused_activation_function']}"
        yield line(name, value)
    yield line("Constant:bias", np.float32([np.nan, -np.inf]))


def armnn_log(folder, values, model):
    return text_file(folder, "log.txt", "Info: ArmNN v22\n" + "\nInfo: 3 ms\n".join(armnn_lines(values, model)))


def armnn_old_logcat(folder, values, model):
    """logcat breaks a long line wherever its buffer ends."""
    lines = [line[at : at + 61] for line in armnn_lines(values, model, old=True) for at in range(0, len(line), 61)]
    return text_file(folder, "logcat", "".join(f"03-14 09:26:53.589  412  415 I stdout  : {line}\n" for line in lines))


def armnn_files(folder, values, model):
    for number, line in enumerate(armnn_lines(values, model)):
        text_file(folder, f"layer{number}.numpy", line)
    return folder


WRITERS = [
    npz, tract_turns, npy_folder, raw_folder, qnn, trtexec_raw, trtexec_json, polygraphy_inputs, polygraphy_results,
    plain_json, onnx_test_data, nnef_dat, tflite_micro, pasted, armnn_log, armnn_old_logcat, armnn_files,
]  # fmt: skip
