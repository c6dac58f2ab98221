"""What provides the ops that are outside a format's standard."""

import re
from dataclasses import dataclass

from modeldbg.graph import Node


@dataclass(frozen=True)
class Provider:
    """A library of ops. `stock` means that the format's usual runtime ships with it."""

    name: str
    remedy: str
    stock: bool = False


_REMOVE = "or move that step out of the model"
_TEXT = (
    "TFText>|tftext:|Whitespace|Sentencepiece|TFSentencepiece|Wordpiece|FastWordpiece|TfText|FastBertNormalize|Ngrams"
    "|UnicodeScriptTokenize|RegexSplit|CaseFold|NormalizeUTF8|ByteSplit|PhraseTokenize|RoundRobin|Utf8Binarize"
)
_MEDIAPIPE = (
    "MaxPoolingWithArgmax2D|MaxUnpooling2D|Resampler|Landmarks2TransformMatrix|TransformLandmarks|TransformTensor"
    "|RoIToTransformMatrix|AlignmentPointsToTransformMatrix|KmeansEmbeddingLookup|NGramHash"
)
# Patterns match the start of an op's name, or of its domain if ONNX gives it one. The first match wins.
_BY_NAME = {
    f"(Flex)?({_TEXT})": Provider(
        "TensorFlow Text", "Link TensorFlow Text's ops, with Select TF ops, into the app, or tokenise before the model."
    ),
    "Flex": Provider(
        "Select TF ops",
        f"Link the Flex delegate (tensorflow-lite-select-tf-ops) into the app, rewrite with builtin ops, {_REMOVE}.",
    ),
    "edgetpu-custom-op": Provider(
        "the Edge TPU delegate",
        "Run it on a Coral device with libedgetpu. To debug it, use the model from before edgetpu_compiler.",
    ),
    "ethos-u": Provider(
        "the Ethos-U driver", "Run it on an Ethos-U device. To debug it, use the model from before the Vela compiler."
    ),
    "DISPATCH_OP": Provider(
        "a LiteRT NPU plug-in", "Run it on the NPU that it was compiled for. To debug it, use the uncompiled model."
    ),
    "Convolution2DTransposeBias": Provider(
        "MediaPipe and LiteRT's XNNPACK delegate", "Keep XNNPACK on, or register MediaPipe's ops.", stock=True
    ),
    _MEDIAPIPE: Provider("MediaPipe", "Run the model through MediaPipe, or register its ops with the interpreter."),
    "TFLite_Detection_PostProcess|Mfcc|AudioSpectrogram|NumericVerify": Provider(
        "LiteRT", f"Register LiteRT's kernel for it with the runtime, {_REMOVE}.", stock=True
    ),
    "Signal[A-Z]|CIRCULAR_BUFFER": Provider("TFLite Micro", "Add the op to the MicroMutableOpResolver."),
    # Dropped from ONNX or never in it, though they have its domain.
    "(Affine|Crop|ImageScaler|Scale|ScaledTanh|ParametricSoftplus|DynamicSlice|ThresholdedRelu"
    "|MeanVarianceNormalization|(Simplified)?LayerNormalization|MemcpyFromHost|MemcpyToHost)$": Provider(
        "ONNX Runtime", "Export the model again at a newer opset.", stock=True
    ),
    "tract_": Provider("tract", "Run it on tract, or export standard NNEF."),
}
_BY_DOMAIN = {
    r"com\.microsoft": Provider(
        "ONNX Runtime", "Export again without ONNX Runtime's optimiser, so that only standard ops remain.", stock=True
    ),
    r"ai\.onnx\.ml": Provider("ONNX-ML", "Use a runtime that has ONNX-ML, such as ONNX Runtime.", stock=True),
    r"ai\.onnx\.preview": Provider("ONNX's preview and training sets", "Export for inference, with standard ops."),
    r"ai\.onnx\.contrib|ortx": Provider(
        "onnxruntime-extensions", f"Register onnxruntime-extensions' library with the session, {_REMOVE}."
    ),
    r"org\.pytorch|aten|prim|pkg\.(torch|onnxscript)": Provider(
        "PyTorch", "The exporter left it untranslated. Export at a newer opset, or replace that op in the source."
    ),
    r"ai\.onnx\.converters": Provider(
        "TensorFlow", "The converter left it untranslated. Convert at a newer opset, or replace that op in the source."
    ),
    r"trt|tensorrt": Provider("TensorRT", "Run it on TensorRT with its plug-ins, or export without them."),
    r"mmdeploy|mmcv": Provider("MMDeploy", "Register MMDeploy's op library with the session."),
}
UNKNOWN = Provider("an unknown library", f"Get its kernel from the model's author and register it, {_REMOVE}.")


def provider(node: Node) -> Provider:
    """The library that has the kernel for a node of the "custom" family, or `UNKNOWN`."""
    table, text = (_BY_NAME, node.op) if node.domain in ("", "custom", "flex") else (_BY_DOMAIN, node.domain)
    return next((found for pattern, found in table.items() if re.match(pattern, text)), UNKNOWN)
