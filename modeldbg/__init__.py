"""A debugger for deployed neural networks: find the faulty node in a TFLite, ONNX or NNEF model, and prove why."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from modeldbg.analysis.causes import Hypothesis as Hypothesis
    from modeldbg.analysis.causes import hypothesis as hypothesis
    from modeldbg.api.compare import compare as compare
    from modeldbg.api.cut import cut as cut
    from modeldbg.api.debug import debug as debug
    from modeldbg.api.inspect import inspect as inspect
    from modeldbg.api.model import load as load
    from modeldbg.api.precision import precision as precision
    from modeldbg.api.profile import profile as profile
    from modeldbg.api.run import load_trace as load_trace
    from modeldbg.api.run import run as run
    from modeldbg.api.samples import sample as sample
    from modeldbg.api.sweep import sweep as sweep
    from modeldbg.errors import ModeldbgError as ModeldbgError
    from modeldbg.interpreter import Variant as Variant
    from modeldbg.interpreter import register as register
    from modeldbg.runtimes import Runtime as Runtime
    from modeldbg.tensors import ImageOptions as ImageOptions

__version__ = "0.1.0"

# Each name is imported on first use, so that `import modeldbg` costs nothing.
_HOMES = {
    "compare": "api.compare",
    "cut": "api.cut",
    "debug": "api.debug",
    "hypothesis": "analysis.causes",
    "inspect": "api.inspect",
    "load": "api.model",
    "load_trace": "api.run",
    "precision": "api.precision",
    "profile": "api.profile",
    "register": "interpreter",
    "run": "api.run",
    "sample": "api.samples",
    "sweep": "api.sweep",
    "Hypothesis": "analysis.causes",
    "ImageOptions": "tensors",
    "ModeldbgError": "errors",
    "Runtime": "runtimes",
    "Variant": "interpreter",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name in ("testing", "views"):
        return import_module(f"modeldbg.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'modeldbg' has no attribute {name!r}")
    return getattr(import_module(f"modeldbg.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "testing", "views"]
