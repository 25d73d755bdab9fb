"""Find where the columns of the user's own steps jump: against their direction, or up a stair."""

from collections.abc import Mapping

import numpy as np

from recopt.models.pipeline.probe import Probe, numbers_in
from recopt.models.readers.parsed import UnreadableError
from recopt.numerics import Bools, Floats, Ints
from recopt.tolerances import SMALLEST_STAIR

_MOST_STAIRS = 5_000  # of one feature; where it has more, they are bounded as a curve is
_MOST_PASSES = 16
_FADED = 1 / 64  # a change that halving has cut to this share of itself is taken for a slope


def backward_jumps(probe: Probe, i: int, j: int, values: Floats, edges: Floats) -> Floats:
    """Where column j moves against its main direction between two `edges`.

    Such a jump is read as a recoding. A slope is refused.
    """
    step, name = probe.traces[j].opaque[-1], probe.schema.features[i].name

    def column(values: Floats) -> Floats:
        table = probe.outputs({i: values})
        try:
            return numbers_in(table, j, len(values))
        except (TypeError, ValueError):
            raise UnreadableError(f"the step {step} makes text of the number {name!r}") from None

    values = values[~probe.in_hole(i, values)]
    outputs = column(values)
    stretch = np.searchsorted(edges, values, side="right")
    with np.errstate(invalid="ignore"):
        direction = np.nan_to_num(np.sign(np.diff(outputs)))
    direction[np.diff(stretch) > 0] = 0.0  # across an edge, the column may go either way
    # The main direction of a stretch is that of most of its moves.
    main = np.where(np.bincount(stretch[1:], direction) >= 0, 1.0, -1.0)[stretch[1:]]
    back = np.flatnonzero(direction == -main)
    sign = main[back]
    low, high = values[back], values[back + 1]
    at_low, at_high = outputs[back], outputs[back + 1]
    while True:
        middle = probe.middles(i, low, high)
        is_open = (low < middle) & (middle < high)
        if not is_open.any():
            return high
        at_middle = column(middle)
        in_first_half = sign * at_middle < sign * at_low
        in_second_half = sign * at_high < sign * at_middle
        if (is_open & in_first_half & in_second_half).any():
            raise UnreadableError(
                f"the step {step} is not monotone in {name!r}; give the values at which it turns "
                f"in the rule AssumeMonotone({name!r}, edges=[...])"
            )
        high, at_high = np.where(is_open & in_first_half, (middle, at_middle), (high, at_high))
        low, at_low = np.where(is_open & ~in_first_half, (middle, at_middle), (low, at_low))


def stairs(probe: Probe, probed: Mapping[int, Floats]) -> dict[int, Floats]:
    """By feature, the first value after each jump that has a flat stretch beside it.

    Cells that are cut there are flat. A jump that is missed only leaves its cell curved.
    """
    outputs = _columns(probe, probed)
    searches = {i: _Stairs(probe, i, values, outputs[i]) for i, values in probed.items()}
    for _ in range(_MOST_PASSES):
        active = {i: each for i, each in searches.items() if len(each.low)}
        if not active:
            break
        _close_brackets(probe, active)
        for i, beside in _columns(probe, {i: each.beside() for i, each in active.items()}).items():
            active[i].keep_jumps(beside)
    return {i: each.found for i, each in searches.items()}


def _close_brackets(probe: Probe, searches: Mapping[int, "_Stairs"]) -> None:
    """Halve all brackets, until each has faded or has neighbouring values for its ends."""
    while True:
        middles = {i: search.middles() for i, search in searches.items()}
        middles = {i: values for i, values in middles.items() if len(values)}
        if not middles:
            return
        for i, at_middles in _columns(probe, middles).items():
            searches[i].halve(middles[i], at_middles)


def _columns(probe: Probe, values: Mapping[int, Floats]) -> dict[int, Floats]:
    """Values by probed columns, for each feature. One call to the steps serves all features."""
    table = probe.outputs(values)
    return {
        i: np.column_stack([numbers_in(table, j, len(own)) for j in probe.probed_columns(i)])
        for i, own in values.items()
    }


class _Stairs:
    """Brackets ``[low, high]`` of one feature, each halved toward its larger change.

    `ends` is 2 by brackets, and `outputs` is 2 by brackets by probed columns. `first_ends` and
    `first_outputs` are the same before any halving. `found` has the jumps so far.
    """

    def __init__(self, probe: Probe, i: int, values: Floats, outputs: Floats) -> None:
        self.probe, self.i, self.found = probe, i, np.empty(0)
        seen = probe.space.seen[i]
        usual = outputs[(seen.low <= values) & (values <= seen.high)]
        self.scale = np.abs(np.where(np.isfinite(usual), usual, 0)).max(axis=0, initial=1e-300)
        self._start(np.stack([values[:-1], values[1:]]), np.stack([outputs[:-1], outputs[1:]]))

    @property
    def low(self) -> Floats:
        return self.ends[0]

    def middles(self) -> Floats:
        """The middle of each bracket that can still be halved."""
        middles = self.probe.middles(self.i, *self.ends)
        self._wide: Ints = np.flatnonzero((self.ends[0] < middles) & (middles < self.ends[1]))
        return middles[self._wide]

    def halve(self, middles: Floats, outputs: Floats) -> None:
        """Given the `outputs` at the `middles`, keep the half of each bracket that changes more."""
        wide = self._wide
        in_first_half, in_second_half = (self._change(end[wide], outputs) for end in self.outputs)
        moved_end = np.where(in_first_half >= in_second_half, 1, 0)
        self.ends[moved_end, wide] = middles
        self.outputs[moved_end, wide] = outputs
        self._keep(self._change(*self.outputs) > _FADED * self._change(*self.first_outputs))

    def beside(self) -> Floats:
        """The values just before all brackets, and then those just after them."""
        probe, i = self.probe, self.i
        sides = probe.previous_values(i, self.ends[0]), probe.next_values(i, self.ends[1])
        return np.clip(np.concatenate(sides), *probe.windows[i])

    def keep_jumps(self, beside: Floats) -> None:
        """Note the jumps, and go on with what lies on either side of each."""
        sides = np.reshape(beside, self.outputs.shape)
        drift = np.minimum(*map(self._change, sides, self.outputs))
        self._keep(drift <= SMALLEST_STAIR * self._change(*self.outputs))
        if len(self.found) + len(self.low) > _MOST_STAIRS:
            self._keep(np.zeros(len(self.low), dtype=bool))
        self.found = np.append(self.found, self.ends[1])
        self._start(_rest(self.first_ends, self.ends), _rest(self.first_outputs, self.outputs))

    def _start(self, ends: Floats, outputs: Floats) -> None:
        """Begin again, with those of these brackets over which some column changes."""
        self.ends, self.outputs = ends, outputs
        self.first_ends, self.first_outputs = ends.copy(), outputs.copy()
        size = 1 + self._change(outputs[0], 0.0)
        self._keep(self._change(*outputs) > SMALLEST_STAIR * size)

    def _keep(self, kept: Bools) -> None:
        self.ends, self.first_ends = self.ends[:, kept], self.first_ends[:, kept]
        self.outputs, self.first_outputs = self.outputs[:, kept], self.first_outputs[:, kept]

    def _change(self, first: Floats, second: Floats | float) -> Floats:
        """The largest change of any column, as a share of its usual size."""
        with np.errstate(all="ignore"):
            change = np.abs(first - second) / self.scale
        return np.where(np.isfinite(change), change, 0.0).max(axis=-1)


def _rest(whole: Floats, inner: Floats) -> Floats:
    """The pairs of ends that lie before and after `inner` in `whole`."""
    return np.stack([np.concatenate([whole[0], inner[1]]), np.concatenate([inner[0], whole[1]])])
