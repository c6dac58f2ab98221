"""Arm NN, through Debian's pyarmnn."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from .base import Adapter, Spec

if TYPE_CHECKING:
    from modeldbg.graph import Model

_SCRIPT = """\
import pyarmnn as ann  # on Debian, run this with /usr/bin/python3

parser = ann.ITfLiteParser()
network = parser.CreateNetworkFromBinaryFile({file!r})
runtime = ann.IRuntime(ann.CreationOptions())
optimised, _ = ann.Optimize(network, [ann.BackendId({backend!r})], runtime.GetDeviceSpec(), ann.OptimizerOptions())
loaded, _ = runtime.LoadNetwork(optimised)
given = ann.make_input_tensors([parser.GetNetworkInputBindingInfo(0, name) for name in inputs], list(inputs.values()))
names = list(parser.GetSubgraphOutputTensorNames(0))
results = ann.make_output_tensors([parser.GetNetworkOutputBindingInfo(0, name) for name in names])
runtime.EnqueueWorkload(loaded, given, results)
outputs = dict(zip(names, ann.workload_tensors_to_ndarray(results)))
"""


class ArmNN(Adapter):
    TITLE = "Arm NN"
    FORMATS = ("tflite",)
    INSTALL = "sudo apt-get install python3-pyarmnn libarmnn-cpuref-backend22"
    OPTIONS = ("backend",)

    @classmethod
    def version(cls) -> str:
        import pyarmnn

        # Its library is numbered 22.0.0 for release 20.08, 23.0.0 for 20.11, and so on each quarter until 23.08.
        major = int(pyarmnn.GetMajorVersion())
        quarter = major - 20
        return f"{20 + quarter // 4}.{2 + 3 * (quarter % 4):02}" if 22 <= major <= 25 else str(pyarmnn.GetVersion())

    def __init__(self, spec: Spec) -> None:
        import pyarmnn as ann

        super().__init__(spec)
        for ports in (spec.inputs, spec.outputs):
            if len({port.name for port in ports}) < len({port.index for port in ports}):
                raise ValueError("it finds inputs and outputs by name, and two of them have the same one")
        self.parser = ann.ITfLiteParser()
        network = self.parser.CreateNetworkFromBinaryFile(spec.path)
        self.runtime = ann.IRuntime(ann.CreationOptions())
        backends = [ann.BackendId(spec.options.get("backend", "CpuRef"))]
        optimised, _ = ann.Optimize(network, backends, self.runtime.GetDeviceSpec(), ann.OptimizerOptions())
        self.loaded, _ = self.runtime.LoadNetwork(optimised)
        self.bindings = [self.parser.GetNetworkInputBindingInfo(0, port.name) for port in spec.inputs]
        self.results = ann.make_output_tensors(
            [self.parser.GetNetworkOutputBindingInfo(0, port.name) for port in spec.outputs]
        )

    def run(self, inputs: list[Any]) -> list[Any]:
        import pyarmnn as ann

        for place, (_, info) in enumerate(self.bindings):
            if inputs[place].ndim and tuple(info.GetShape()) != inputs[place].shape:
                raise ValueError(f"it runs only the input shape stored in the file, {list(info.GetShape())}")
        self.runtime.EnqueueWorkload(self.loaded, ann.make_input_tensors(self.bindings, inputs), self.results)
        return [tensor.get_memory_area().reshape(list(tensor.GetShape())) for _, tensor in self.results]

    @classmethod
    def hidden(cls, model: Model, options: Mapping[str, Any]) -> set[str]:
        tensors = model.graph.tensors
        # Its parser sizes every output from the detection op's four, and aborts at a fifth.
        if any(node.op == "TFLite_Detection_PostProcess" for node in model.graph.nodes):
            return set(tensors)
        names = Counter(tensor.name for tensor in tensors.values())
        return {key for key, tensor in tensors.items() if names[tensor.name] > 1 or not tensor.shape}

    @classmethod
    def script(cls, file_name: str, options: Mapping[str, Any]) -> str:
        return _SCRIPT.format(file=file_name, backend=options.get("backend", "CpuRef"))
