"""A mapping of tensors that costs nothing until one is looked at."""

from collections.abc import Callable, Iterable, Iterator, Mapping

from modeldbg.graph import Value


class Lazy(Mapping[str, Value]):
    """Tensors that are worked out each time that they are asked for."""

    def __init__(self, keys: Iterable[str], compute: Callable[[str], Value]) -> None:
        self._keys, self._compute = dict.fromkeys(keys), compute

    def __getitem__(self, key: str) -> Value:
        if key not in self._keys:
            raise KeyError(key)
        return self._compute(key)

    def __contains__(self, key: object) -> bool:
        return key in self._keys

    def __iter__(self) -> Iterator[str]:
        return iter(self._keys)

    def __len__(self) -> int:
        return len(self._keys)
