"""The ways in which a quantised tensor's range goes wrong."""

import math
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from statistics import median

import numpy as np

from modeldbg.analysis.precision.figures import COLLAPSED, Slice, TensorFigures, WeightFigures
from modeldbg.analysis.precision.grids import Grid
from modeldbg.analysis.precision.outputs import Outputs, percent, relative_error, squasher
from modeldbg.analysis.precision.sources import Source
from modeldbg.analysis.precision.suspects import Suspect
from modeldbg.analysis.tolerance import NARROW_FLOATS
from modeldbg.graph import Node
from modeldbg.graph.structure import WEIGHTED, plain_name
from modeldbg.text import count, listing, quoted

POOR = 15.0  # dB. A well-calibrated 8-bit tensor has 25 to 45.
HARM = 0.03  # the least that a misfit range must cost the output
_RUINOUS = 0.3  # the harm at which a few collapsed channels, which healthy models have too, are a fault
_SUDDEN = 3.0  # times further out of range than the tensors before it: no input does that to one layer


class Ranges:
    """Finds suspects, the most telling causes first, so that no tensor is in two."""

    def __init__(self, outputs: Outputs, figures: Mapping[str, TensorFigures]) -> None:
        self.outputs, self.study, self.figures = outputs, outputs.study, figures
        self.grids = {key: grid for key in figures if isinstance(grid := self.study.rounded.get(key), Grid)}
        self.claimed: set[str] = set()
        computed = [key for key in self.grids if self.study.by_key[key].owner.family not in ("movement", "quantise")]
        layers = [key for key in computed if self._origin(key) not in self.study.graph.inputs]
        self._ranks, self._fills = [self._rank(key) for key in layers], [self._fill(key) for key in layers]

    def suspects(self, weights: Mapping[str, WeightFigures]) -> Iterator[Suspect]:
        softmaxes = (node for node in self.study.nodes if plain_name(node).endswith("softmax"))
        yield from filter(None, map(self._mask, softmaxes))
        for check in (self._shared_scale, self._misfit):
            yield from filter(None, (check(key) for key in self.grids if key not in self.claimed))
        yield from filter(None, map(self._weights, weights.values()))
        inside = (source for source in self.study.sources if source.kind == "inside" and source.key in self.figures)
        yield from filter(None, map(self._arithmetic, inside))

    def _claim(self, keys: Sequence[str]) -> list[Source]:
        onwards = dict.fromkeys(later for key in keys for later in self.study.wiring.onwards(key))
        self.claimed.update(onwards)
        return [self.study.by_key[key] for key in onwards if key in self.study.by_key]

    def _nodes(self, keys: Sequence[str]) -> list[Node]:
        sources = [self.study.by_key[key] for key in keys]
        return list(dict.fromkeys(node for source in sources for node in (source.owner, source.node)))

    def _before(self, key: str, step: float, through: Sequence[str] | None = None) -> tuple[list[str], set[str]]:
        """Back from `key`, the tensors whose steps are about as coarse as `step`, and the constants that they read."""
        study, coarse, constants, stack, seen = self.study, [], set[str](), [key], set()
        while stack:
            key = stack.pop()
            if key in seen or (key in self.grids and self.grids[key].step < step / 2):
                continue
            seen.add(key)
            coarse += [key] * (key in self.grids)
            node = study.graph.producer.get(key)
            if node and node.family not in (*WEIGHTED, "norm") and (through is None or node.family in through):
                stack += (read for read in node.reads if read in study.floats)
                constants.update(read for read in node.reads if study.twin.is_constant(study.graph, read))
        return coarse, constants

    def _mask(self, softmax: Node) -> Suspect | None:
        study = self.study
        key = next((key for key in study.wiring.chain(softmax.reads[0]) if key in self.grids), None)
        if key is None or (grid := self.grids[key]).step * softmax.attributes.get("beta", 1) < 0.2:
            return None
        if self.figures[key].most > -grid.low / 4:
            return None  # the scores themselves need the range
        carriers, constants = self._before(key, grid.step)
        logits = study.exact[key]
        sizes = [float(np.abs(x).max()) for read in constants if (x := study.constant(read)).dtype == np.float32]
        # Without the constant in sight, a mask shows as a gap between its values and the others.
        apart = (logits < grid.low / 2).any() and not ((grid.low / 2 <= logits) & (logits < grid.low / 8)).any()
        if max(sizes, default=0) < -grid.low / 2 and not apart:
            return None
        made = softmax.writes[0]
        error = relative_error(study.exact[made], study.only(study.by_key[k] for k in carriers)[made])
        if error < 0.15 and grid.step < 2:
            return None
        summary = (
            f"A mask of about {grid.low:.5g} shares a scale with the scores that go into {softmax}. One step is "
            f"{grid.step:.3g}, so {quoted(key)} uses {count(self.figures[key].levels or 0, 'level')} and the "
            f"softmax is off by {percent(error)}. The mask's scale is on {listing([quoted(k) for k in carriers], 4)}."
        )
        advice = "Mask with a small constant such as -20 and quantise again, or keep these nodes in float."
        return Suspect("quantisation.mask", self._claim(carriers), self._nodes(carriers), summary, advice, 0.0)

    def _shared_scale(self, key: str) -> Suspect | None:
        study, grid, parts = self.study, self.grids[key], self.figures[key].parts
        widest = max(map(_reach, parts), default=0.0)
        spans = {part.name: self._span(part.name) for part in parts}
        lost = [p for p in parts if (p.sqnr < POOR and _reach(p) < widest / 8) or spans[p.name] < 4 * grid.step]
        if not lost or len(lost) == len(parts):
            return None
        part, join = min(lost, key=lambda part: part.sqnr), study.graph.producer[study.wiring.chain(key)[-1]]
        keys = [key, *(k for p in lost for k in self._before(p.name, grid.step, ("movement", "quantise"))[0])]
        summary = (
            f"{join.op} gives one scale to values of very different sizes. Its input {parts.index(part)}, "
            f"{quoted(self._origin(part.name))}, runs from {part.least:.3g} to {part.most:.3g} beside values up to "
            f"{widest:.3g}, so with a step of {grid.step:.3g} it is left {count(part.levels or 0, 'level')}."
        )
        advice = "Make these separate outputs, bring them to like ranges before joining, or keep this node in float."
        sources = self._claim(keys)
        # An output that cannot hold a part's whole range is wrong whatever this input happens to give.
        shown = any(end.key in study.wiring.copies(key) for end in self.outputs.ends)
        limit = 0.0 if shown and min(spans.values()) < 4 * grid.step else HARM
        return Suspect("quantisation.shared_scale", sources, self._nodes(keys), summary, advice, limit)

    def _origin(self, key: str) -> str:
        return self.study.wiring.chain(key)[-1]

    def _span(self, key: str) -> float:
        """The range that a part is known to need, whatever the input."""
        own = [grid.high - grid.low for k in self.study.wiring.chain(key) if (grid := self.grids.get(k))]
        return min([*own, 1.0 if squasher(self.study, key) else math.inf])

    def _misfit(self, key: str) -> Suspect | None:
        figures, grid = self.figures[key], self.grids[key]
        if squasher(self.study, key) and grid.step <= 1 / 128 and not figures.clipped:
            return None  # no range would suit probabilities better
        if figures.sqnr >= POOR and not figures.collapsed_channels:
            return None
        values = f"its values run from {figures.least:.3g} to {figures.most:.3g}"
        holds = f"{quoted(self._origin(key))} holds {grid.low:.3g} to {grid.high:.3g}"
        fill, before = self._fill(key), self._fills[: bisect_left(self._ranks, self._rank(key))]
        # The first layer answers to the input alone, so only a far greater misfit can be told from a strange input.
        sudden = _SUDDEN * (1 if before else 4)
        limit, given = HARM, self._origin(key) in self.study.graph.inputs
        advice = "Calibrate on data like this, or keep this node in float."
        if figures.sqnr < POOR and figures.clipped and fill > 1.1:
            cause, by_input = "clipping", fill < sudden * max([1, *before])
            summary = f"{holds}, but {values}: {percent(figures.clipped)} of them are clipped."
        elif figures.sqnr < POOR or (figures.flushed > 0.5 and figures.collapsed_channels):
            cause, by_input = "collapsed", fill * 4 * sudden > min(1, median(before or [1]))
            summary = (
                f"{holds} in steps of {grid.step:.3g}, but {values}: {percent(figures.flushed)} of them round to "
                f"zero, and it uses {count(figures.levels or 0, 'level')}."
            )
            advice = "An outlier may have set its range. Calibrate by percentile, or keep this node in float."
        else:
            cause, by_input, limit = "channels", False, _RUINOUS
            summary = (
                f"{holds} in steps of {grid.step:.3g}, which is too coarse for "
                f"{count(figures.collapsed_channels, 'channel')} of small values that later nodes magnify."
            )
            advice = "Even out its channels' ranges (cross-layer equalisation), use 16 bits, or keep it in float."
        if given:
            advice = "Check that the input is scaled as the calibration data was."
        sources, glaring = self._claim([key]), figures.sqnr < COLLAPSED
        nodes = self._nodes([key])
        return Suspect(f"quantisation.{cause}", sources, nodes, summary, advice, limit, by_input or given, glaring)

    def _rank(self, key: str) -> int:
        return self.study.graph.rank[self.figures[key].node]

    def _fill(self, key: str) -> float:
        """How far a tensor's float values reach, as a share of its range on that side of zero."""
        figures, grid = self.figures[key], self.grids[key]
        sides = ((figures.most, grid.high), (-figures.least, -grid.low))
        return max(reach / max(room, grid.step * 16) for reach, room in sides)

    def _weights(self, figures: WeightFigures) -> Suspect | None:
        least = figures.worst_channel_sqnr
        if least is None or figures.type in NARROW_FLOATS or (figures.sqnr >= POOR and least >= COLLAPSED):
            return None
        source = self.study.by_key[figures.key]
        summary = (
            f"The weights of {source.owner} keep {figures.sqnr:.0f} dB in {figures.type}, and their worst channel "
            f"{least:.0f} dB."
        )
        advice = "Quantise these weights with a scale for each channel, or keep this node in float."
        return Suspect("quantisation.weights", [source], [source.owner], summary, advice, 0.1)

    def _arithmetic(self, source: Source) -> Suspect | None:
        local = self.figures[source.key].local
        if local is None or local.sqnr >= POOR:
            return None
        summary = (
            f"From the same inputs, {source.node} in integers is only {local.sqnr:.0f} dB from the same op in float, "
            "which rounding its output does not explain."
        )
        advice = "Look for a sum that overflows, or a bias whose scale is not the input's times the weights'."
        return Suspect("quantisation.arithmetic", [source], [source.node], summary, advice, HARM, glaring=True)


def _reach(part: Slice) -> float:
    return max(part.most, -part.least)
