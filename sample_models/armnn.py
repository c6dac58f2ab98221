"""Runs a TFLite model on Arm NN with its debug log on. For Debian's Python: armnn.py MODEL INPUT.npy > LOG"""

import sys

import numpy as np
import pyarmnn

parser = pyarmnn.ITfLiteParser()
network = parser.CreateNetworkFromBinaryFile(sys.argv[1])
runtime, options = pyarmnn.IRuntime(pyarmnn.CreationOptions()), pyarmnn.OptimizerOptions()
options.m_Debug = True
optimised, _ = pyarmnn.Optimize(network, [pyarmnn.BackendId("CpuRef")], runtime.GetDeviceSpec(), options)
handle, _ = runtime.LoadNetwork(optimised)
inputs = [parser.GetNetworkInputBindingInfo(0, name) for name in parser.GetSubgraphInputTensorNames(0)]
outputs = [parser.GetNetworkOutputBindingInfo(0, name) for name in parser.GetSubgraphOutputTensorNames(0)]
picture = np.load(sys.argv[2])
runtime.EnqueueWorkload(handle, pyarmnn.make_input_tensors(inputs, [picture]), pyarmnn.make_output_tensors(outputs))
