"""Rebuilds every sample in this folder. From the top of the checkout: python -m sample_models.build"""

import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

import modeldbg
from modeldbg.errors import RuntimeFailure
from modeldbg.graph import Array
from sample_models import export, sequences, shapes, vision

FOLDER = Path(__file__).parent
SEED = 0


def build_segmenter() -> None:
    rng = np.random.default_rng(SEED)
    network = vision.segmenter(rng)
    export.save_tflite(network, FOLDER / "segmenter_float.tflite", 128)
    export.save_tflite(network, FOLDER / "segmenter_small.tflite", 32)
    export.save_tflite(network, FOLDER / "segmenter_int8.tflite", 128, shapes.scenes(rng, 32)[0])
    export.save_onnx(network, FOLDER / "segmenter.onnx", 128)
    save_picture(shapes.showcase()[0], "shapes.png")


def build_classifier() -> None:
    rng = np.random.default_rng(SEED)
    network = vision.classifier(rng)
    calibration, answers, _ = shapes.singles(rng, 200)
    for name, design in (("classifier", network), ("shared_scale", vision.with_area(network, rng))):
        export.save_tflite(design, FOLDER / f"{name}_float.tflite", 32)
        export.save_tflite(design, FOLDER / f"{name}_int8.tflite", 32, calibration)
    export.save_onnx(network, FOLDER / "classifier_float.onnx", 32)
    export.save_qdq(FOLDER / "classifier_float.onnx", FOLDER / "classifier_qdq.onnx", calibration)
    save_picture(calibration[answers == shapes.SHAPES.index("triangle")][0], "triangle.png")


def build_sequence_models() -> None:
    sequences.save_bert_tflite(FOLDER / "bert.tflite", SEED)
    sequences.save_bert_onnx(FOLDER / "bert.onnx", SEED, planted=False)
    sequences.save_bert_onnx(FOLDER / "bert_planted_fault.onnx", SEED, planted=True)
    sequences.save_vit(FOLDER / "vit_dynamic.onnx", SEED)
    sequences.save_gpt(FOLDER / "gpt_flex.tflite", SEED)
    sequences.save_outliers(FOLDER / "float16_overflow.onnx", SEED)
    sequences.save_mixed_types(FOLDER / "mixed_types.onnx", SEED)


def record_armnn() -> None:
    """Every tensor at full precision, and the debug log of the small model: the big one's would take megabytes."""
    picture, small = FOLDER / "shapes.png", FOLDER / "segmenter_small.tflite"
    trace = modeldbg.run(FOLDER / "segmenter_float.tflite", picture, runtime="armnn")
    np.savez_compressed(FOLDER / "segmenter_armnn.npz", **trace)
    with tempfile.TemporaryDirectory() as scratch:
        np.save(given := Path(scratch) / "input.npy", modeldbg.run(small, picture)["image"])
        log = subprocess.run(["/usr/bin/python3", FOLDER / "armnn.py", small, given], capture_output=True, check=True)
    (FOLDER / "segmenter_armnn.log").write_bytes(log.stdout)


def save_picture(pixels: Array, name: str) -> None:
    Image.fromarray(np.rint((pixels + 1) * 127.5).astype(np.uint8)).save(FOLDER / name)


if __name__ == "__main__":
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    build_segmenter()
    build_classifier()
    build_sequence_models()
    try:
        record_armnn()
    except RuntimeFailure as error:
        raise SystemExit(f"The models are rebuilt, but the Arm NN recordings are of the old ones: {error}") from None
