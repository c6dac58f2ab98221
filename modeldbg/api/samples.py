"""The sample models and notebooks that come with modeldbg."""

from pathlib import Path

from modeldbg.errors import InputError

PACKAGE = Path(__file__).resolve().parent.parent


def bundled(folder: str) -> Path:
    """`sample_models` or `notebooks`: inside the package when installed from a wheel, beside it in a checkout."""
    installed = PACKAGE / "bundled" / folder
    return installed if installed.is_dir() else PACKAGE.parent / folder


def samples() -> dict[str, Path]:
    """The sample files by name, without the script that builds them."""
    files = sorted(bundled("sample_models").iterdir())
    return {file.name: file for file in files if file.is_file() and file.suffix not in (".py", ".md")}


def sample(name: str) -> Path:
    """The path of a sample file, such as "segmenter_float.tflite" or its input, "shapes.png"."""
    known = samples()
    if name not in known:
        raise InputError(f"There is no sample {name!r}. The samples are {', '.join(known)}.")
    return known[name]
