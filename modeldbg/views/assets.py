"""The bundled front end, and the colours that it shares with the pictures that Python draws."""

import json
from functools import cache
from pathlib import Path
from typing import Any

from modeldbg.errors import ModeldbgError

HERE = Path(__file__).parent


@cache
def script(name: str) -> str:
    """The "widget" or "report" bundle."""
    try:
        return (HERE / "static" / f"{name}.js").read_text(encoding="utf-8")
    except FileNotFoundError:
        raise ModeldbgError(
            "The workbench has not been bundled. Reinstall modeldbg or, in a checkout, run `deno task build` in js/."
        ) from None


@cache
def palette() -> dict[str, Any]:
    return json.loads((HERE / "palette.json").read_text(encoding="utf-8"))
