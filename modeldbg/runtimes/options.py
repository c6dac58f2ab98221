"""Checking a runtime's options, and laying them over those of its set-up."""

from collections.abc import Mapping
from typing import Any

from modeldbg.errors import InputError
from modeldbg.runtimes.adapters.base import Adapter
from modeldbg.text import listing

Options = Mapping[str, Any]


def merge_options(title: str, adapter: type[Adapter], base: Options, options: Options | None) -> dict[str, Any]:
    """The key a.b is the entry b of the option a, which is how a command line gives a dict."""
    known, merged = adapter.OPTIONS, dict(base)
    for key, value in (options or {}).items():
        name, _, entry = key.partition(".")
        if known is not None and name not in known:
            raise InputError(f"{title} has no option {name!r}. It takes {listing(known) or 'none'}.")
        if entry and (name in adapter.CHOICES or not isinstance(merged.get(name, {}), Mapping)):
            raise InputError(f"The option {name} of {title} is one value, so {key} cannot be set. Leave it out.")
        if value not in (allowed := adapter.CHOICES.get(name, (value,))):
            raise InputError(f"The option {name} of {title} is {value!r}; choose from {listing(allowed)}.")
        merged[name] = {**merged.get(name, {}), entry: value} if entry else value
    return merged
