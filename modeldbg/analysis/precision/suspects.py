"""A rounding that looks wrong, and the replays that tell whether it matters."""

import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from modeldbg.analysis.precision.outputs import Outputs, worst
from modeldbg.analysis.precision.sources import Source
from modeldbg.analysis.results import Progress
from modeldbg.graph import Node

SECONDS = 15.0


@dataclass(frozen=True, eq=False)
class Suspect:
    """It is a fault if, with all else in float, it puts the outputs off by `limit`."""

    cause: str
    sources: Sequence[Source]
    nodes: Sequence[Node]
    summary: str
    advice: str
    limit: float
    by_input: bool = False  # whether an input unlike the calibration data would explain it
    glaring: bool = False  # worth a note even if it does no harm here
    caution: str = ""  # what would go wrong on a poorer device than the one emulated


def sources_of(suspects: Iterable[Suspect]) -> list[Source]:
    return list(dict.fromkeys(source for suspect in suspects for source in suspect.sources))


class Trial:
    """Tests suspects in groups, so that a few replays clear any number of harmless ones."""

    def __init__(self, outputs: Outputs, progress: Progress) -> None:
        self.outputs, self.progress = outputs, progress
        self.ends = [*outputs.ends, *(end for end in outputs.linear if end not in outputs.ends)]
        self.untried: list[Suspect] = []
        self.in_logits: set[Suspect] = set()  # those whose harm shows most before the last softmax or sigmoid
        self._deadline = time.thread_time() + SECONDS

    def harm(self, suspects: Sequence[Suspect]) -> float:
        self.progress("Testing suspect tensors", 0, 0)
        errors = self.outputs.replayed(self.outputs.study.only, sources_of(suspects), self.ends)
        shown, behind = errors[: len(self.outputs.ends)], errors[len(self.outputs.ends) :]
        # Where two classes are nearly tied, the least rounding swings their probabilities.
        if all(suspect.cause == "precision.rounding" for suspect in suspects):
            shown = [error for end, error in zip(self.ends, shown, strict=False) if not end.squasher]
        if len(suspects) == 1 and worst(behind) > worst(shown):
            self.in_logits.add(suspects[0])
        return worst([*shown, *behind])

    def culprits(self, suspects: Sequence[Suspect]) -> Iterator[tuple[Suspect, float]]:
        if suspects and time.thread_time() > self._deadline:
            self.untried += suspects
            return
        harm = self.harm(suspects) if suspects else 0.0
        if len(suspects) == 1:
            if harm >= suspects[0].limit:
                yield suspects[0], harm
            return
        # One fault can hide part of another's harm, so a group is held to half the limit.
        if left := [suspect for suspect in suspects if harm >= suspect.limit / 2]:
            yield from self.culprits(left[: len(left) // 2])
            yield from self.culprits(left[len(left) // 2 :])
