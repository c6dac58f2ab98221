"""Inputs, traces and recorded tensors: making, reading and saving them."""

from modeldbg.tensors.images import ImageOptions, Picture
from modeldbg.tensors.inputs import Inputs, prepare_inputs
from modeldbg.tensors.recorded import Recorded, open_recording, read_recorded
from modeldbg.tensors.trace import Trace, load_trace

__all__ = [
    "ImageOptions",
    "Inputs",
    "Picture",
    "Recorded",
    "Trace",
    "load_trace",
    "open_recording",
    "prepare_inputs",
    "read_recorded",
]
