"""Finding dynamic sizes that work, near ones that do not."""

import time
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass

from modeldbg.text import shorten

SECONDS = 20.0
# Sizes that models are commonly made for. Small ones come first, since they are the cheapest to try.
_USUAL = (
    *(1, 2, 4, 8, 14, 16, 28, 32, 48, 56, 64, 96, 112, 128, 160, 192, 224, 256, 299, 320, 384, 416, 448, 512, 518),
    *(576, 640, 1024, 2048, 4096, 16000),
)
_LARGEST_JOINT = 1024
_REACH = 128  # how far above a size that fails to look for one that works

Sizes = Mapping[str, int]


@dataclass(frozen=True)
class Culprit:
    smallest: int
    certain: bool  # every smaller size was tried
    above: int | None  # the next size that works, where the one that fails is not simply too small


@dataclass(frozen=True)
class Remedy:
    """Sizes that work, and which of the user's own had to change."""

    sizes: Sizes
    culprits: Mapping[str, Culprit]

    def advice(self) -> str:
        return " ".join(
            f"The smallest {shorten(name)} {'that works' if found.certain else 'found to work'} is {found.smallest}"
            + (f", and the next one up is {found.above}." if found.above else ".")
            for name, found in self.culprits.items()
        )


class SizeSearch:
    """Each trial is a run of the model, so the search stops at a deadline with the best that it has.

    `failure` runs it, and gives the words in which it failed, or none if it worked.
    """

    def __init__(
        self, failure: Callable[[Sizes], str], sizes: Sizes, chosen: Collection[str], batches: Collection[str]
    ) -> None:
        self.sizes, self.chosen, self.batches = sizes, chosen, batches
        self._failure, self._deadline = failure, time.monotonic() + SECONDS
        self._known = {tuple(sizes.values()): "the first failure"}

    def run(self) -> Remedy | None:
        base = next((sizes for sizes in self._in_time(self._candidates()) if self.works(sizes)), None)
        if base is None:
            return None
        for name in (name for name in self.sizes if name in self.chosen):
            if self.works(restored := {**base, name: self.sizes[name]}):
                base = restored
        changed = [name for name in self.sizes if name in self.chosen and base[name] != self.sizes[name]]
        return Remedy(base, {name: self._culprit(base, name) for name in changed})

    def works(self, sizes: Sizes) -> bool:
        key = tuple(sizes.values())
        if key not in self._known:
            self._known[key] = self._failure(sizes)
        return not self._known[key]

    def _in_time(self, candidates: Iterable[Sizes]) -> Iterator[Sizes]:
        for sizes in candidates:
            if time.monotonic() > self._deadline:
                return
            yield sizes

    def _candidates(self) -> Iterator[Sizes]:
        single = {name: min(size, 1) if name in self.batches else size for name, size in self.sizes.items()}
        free = [name for name in self.sizes if name not in self.batches]
        yield single
        joint = [size for size in _USUAL if size <= _LARGEST_JOINT or len(free) == 1]
        yield from ({**single, **dict.fromkeys(free, size)} for size in joint)
        yield from ({**single, name: size} for size in _USUAL for name in self.sizes)
        # An error that is worded alike for most sizes is not about them, and trying every size would be a long wait.
        if 2 * max(Counter(self._known.values()).values()) > len(self._known):
            return
        yield from ({**single, **dict.fromkeys(free, size)} for size in range(1, _LARGEST_JOINT))

    def _culprit(self, base: Sizes, name: str) -> Culprit:
        def first(sizes: range) -> int | None:
            candidates = self._in_time({**base, name: size} for size in sizes)
            return next((other[name] for other in candidates if self.works(other)), None)

        # Bisection ends on a size that works. It is the smallest only if all larger ones work too, so count up to it.
        bound = bisect_left(range(base[name]), True, lo=min(1, base[name]), key=lambda n: self.works({**base, name: n}))
        given = self.sizes[name]
        above = first(range(given + 1, given + _REACH)) if given > bound and name not in self.batches else None
        smallest = first(range(min(1, bound), bound + 1))
        return Culprit(bound if smallest is None else smallest, smallest is not None, above)
