"""The program for one row's cheapest action. It is a relaxation unless it is given a `gap`."""

from dataclasses import dataclass, field

import numpy as np

from recopt.models.parsed import is_dyadic
from recopt.problem.compiled import Compiled
from recopt.problem.threshold import Threshold
from recopt.programs.choice import Choice
from recopt.programs.deadline import Deadline
from recopt.programs.joint import JointRules, guard_cuts
from recopt.programs.networks import network_score
from recopt.programs.objective import Objective
from recopt.programs.pieces import Enclosure, Pieces, enclose, intervals, nearest_points
from recopt.programs.program import Linear, Program, total
from recopt.programs.trees import TreeGain
from recopt.space.curves import Slopes
from recopt.space.numbers import Floats, above, optimality_gap
from recopt.space.reach import reach

# Wider grids are solved as real numbers first: one step is too small an entry for a solver.
MOST_STEPS = 1_000
_MOST_STEPS_WITH_TREES = 1e7
_OPEN_SIDE = 1e3  # how many times a feature's size an open bound is searched
_FEW_VALUES = 40
_INPUT_SAMPLES = 1_025


@dataclass
class Lessons:
    """What earlier rounds found: where to cut features, and what the gate refused."""

    cuts: dict[int, set[float]] = field(default_factory=dict)
    refused_leaves: list[list[int]] = field(default_factory=list)
    refused_points: list[Floats] = field(default_factory=list)
    enclosures: dict[tuple[object, ...], Enclosure] = field(default_factory=dict)


class ActionProgram:
    """Actions for the row `old` that cost at most `ceiling`.

    With a `gap` above 0, acceptance and guards must be passed by that share of their range. Such
    a program finds actions that survive rounding, and proves nothing.

    Attributes
    ----------
    beyond
        The least cost of the actions that an open bound allows and the program leaves out.
    """

    def __init__(
        self,
        compiled: Compiled,
        threshold: Threshold,
        old: Floats,
        ceiling: float,
        lessons: Lessons,
        *,
        gap: float = 0.0,
        minimise: bool = True,
        deadline: Deadline | None = None,
    ) -> None:
        self.compiled, self.space, self.old = compiled, compiled.space, old
        self.ceiling, self.lessons, self.gap, self.threshold = ceiling, lessons, gap, threshold
        self.program, self.beyond = Program(deadline=deadline or Deadline(np.inf)), np.inf
        structure = compiled.members[0].forest or compiled.members[0].network
        assert structure is not None
        self.cells, self.domains = structure.cells, self.space.row_domains(old)
        self.low, self.high = (ends[0] for ends in reach(self.space, old[None], ceiling))
        movable = np.flatnonzero(self.low < self.high).tolist()
        for i in (i for i in movable if not self._is_pointwise(i)):
            self._close_open_sides(i)
        self.choices = {i: self._choice(i) for i in movable}
        self.joint = JointRules(self.program, self.space, old, self.choices, gap)
        self.joint.add(self.low, self.high)
        self.objective = Objective(self.program, self.space, self.choices, lessons.enclosures)
        if minimise or not (self.space.cost.is_max or np.isinf(ceiling)):
            # A solver may call a program infeasible if its only solutions lie right on a row.
            most = ceiling if gap else ceiling + optimality_gap(ceiling) / 4
            cost = self.objective.build(most)
            self.program.require(cost, high=most)
            self.program.objective = cost if minimise else Linear()
        self._require_acceptance()
        for point in lessons.refused_points:
            self._exclude(point)

    def point(self, values: Floats) -> Floats:
        """The solver's values as a row, maybe off a wide grid."""
        point = self.old.copy()
        for i, choice in self.choices.items():
            point[i] = choice.value(values)
            is_noise = abs(point[i] - self.old[i]) <= 2 * np.spacing(abs(self.old[i]) + 1e-30)
            if is_noise and np.ptp(self.cells[i].locate(np.array([point[i], self.old[i]]))) == 0:
                point[i] = self.old[i]
        return point

    def snapped(self, values: Floats, point: Floats) -> Floats:
        """`point` on every grid, with each follower where its links and own action put it."""
        space, old, point = self.space, self.old, point.copy()
        for i in self.choices:
            point[i] = self.domains[i].project(old[i], point[i])
        own = np.zeros(len(old))
        for i, expression in self.joint.own.items():
            domain = space.domains[i]
            own[i] = expression.at(values) if self.joint.acts[i].at(values) > 0.5 else 0.0
            own[i] = np.rint(own[i] / domain.step) * domain.step if domain.step else own[i]
            own[i] = np.clip(own[i], domain.action_low, domain.action_high)
        followed = space.links.follow(old, point, own)
        for i in self.joint.own:
            choice = self.choices.get(i)
            if choice is None or choice.domain.is_discrete:
                continue
            # The link's tolerance lets a follower stay in the cell that the solver chose.
            p = choice.piece(values)
            first, last = (0, -1) if choice.is_convex else (p, p)
            inside = np.clip(followed[i], choice.pieces.low[first], choice.pieces.high[last])
            point[i] = old[i] if followed[i] == old[i] else inside
        return point

    def enclosure(self, i: int, p: int) -> Enclosure:
        """Enclose a network's curved input columns on one piece."""
        assert self.compiled.members[0].network is not None
        choice = self.choices[i]
        piece = (choice.pieces.low[p], choice.pieces.high[p])
        if (i, piece) not in self.lessons.enclosures:
            inputs = self.compiled.members[0].network.inputs[i]
            enclosed = enclose(inputs, choice.domain, choice.old, piece, None, _INPUT_SAMPLES)
            self.lessons.enclosures[i, piece] = enclosed
        return self.lessons.enclosures[i, piece]

    def is_curved(self, i: int) -> bool:
        network = self.compiled.members[0].network
        return network is not None and bool(network.inputs[i].curved.any())

    def _is_pointwise(self, i: int) -> bool:
        is_free = i not in self.space.coupled and self.space.cost.is_separable
        return self.compiled.members[0].forest is not None and is_free

    def _close_open_sides(self, i: int) -> None:
        old, domain = self.old[i], self.domains[i]
        seen = self.space.seen[i]
        size = _OPEN_SIDE * max(seen.scale("range"), abs(old - seen.low) if seen.size else 0.0)
        for ends, direction in ((self.low, -1.0), (self.high, 1.0)):
            if abs(ends[i]) > 1e29:
                last = old + direction * size
                ends[i] = domain.floor(old, last) if direction > 0 else domain.ceil(old, last)
                if not self._is_pointless(i, ends[i], direction):
                    self.beyond = min(self.beyond, float(self.space.cost.floors[i](old, last)))

    def _is_pointless(self, i: int, last: float, direction: float) -> bool:
        """Whether going past `last` can only hurt a linear model's score."""
        network, space = self.compiled.members[0].network, self.space
        if network is None or not network.is_linear or i in space.coupled:
            return False
        inputs = network.inputs[i]
        cell, outermost = inputs.cells.locate(np.array([last, direction * np.inf]))
        slope = self.threshold.sign * direction * (inputs.slope[cell] @ network.weights(i))[0]
        return (
            cell == outermost and not inputs.curved[cell] and slope <= 0 and space.cost.is_separable
        )

    def _choice(self, i: int) -> Choice:
        space, old, domain = self.space, self.old[i], self.domains[i]
        reachable = (domain, self.cells[i], old, self.low[i], self.high[i])
        if self._is_pointwise(i):
            pieces = nearest_points(*reachable)
        else:
            pieces = intervals(*reachable, self._cuts(i))
        if not domain.feature.is_ordered:
            pieces = pieces.where(space.cost.floors[i](old, pieces.low) <= self.ceiling)
        with_trees = self.compiled.members[0].forest is not None or self.gap
        most_steps = _MOST_STEPS_WITH_TREES if with_trees else MOST_STEPS
        is_convex = self._is_convex(i, pieces)
        return Choice(self.program, domain, old, pieces, most_steps=most_steps, is_convex=is_convex)

    def _cuts(self, i: int) -> list[float]:
        old, low, high, domain = self.old[i], self.low[i], self.high[i], self.domains[i]
        cuts = [
            *self.lessons.cuts.get(i, ()),
            *guard_cuts(self.space, i, self.old, self.low, self.high),
        ]
        knots = self.space.cost.floors[i].knots
        if knots is None or len(knots) or self.is_curved(i):
            if domain.count(old, low, high) <= _FEW_VALUES:
                return [*cuts, *domain.listing(old, low, high)]
            seen = self.space.seen[i].values
            cuts += [*seen[:: len(seen) // 8 + 1], *seen[-1:]]
        return cuts

    def _is_convex(self, i: int, pieces: Pieces) -> bool:
        """Whether binaries may be fractions: one real interval, straight model, convex cost."""
        space, floor = self.space, self.space.cost.floors[i]
        if (
            self.compiled.members[0].forest is not None
            or self.domains[i].is_discrete
            or self.is_curved(i)
        ):
            return False
        guards = (guarded.guard for guarded in space.rows if guarded.guard is not None)
        if any(limit.among[i] for limit in space.limits) or any(i in g.moving for g in guards):
            return False
        touching = pieces.high[:-1].astype(self.domains[i].feature.storage)
        has_gaps = (pieces.low[1:] > above(touching)).any()
        in_one_cell = np.ptp(self.cells[i].locate(pieces.low)) == 0
        return isinstance(floor, Slopes) and floor.jump == 0 and in_one_cell and not has_gaps

    def _require_acceptance(self) -> None:
        threshold, program = self.threshold, self.program
        if self.compiled.members[0].forest is not None:
            gain, most = self._tree_gain()
            program.is_contradictory |= most < threshold.floor
            program.require(gain, low=threshold.sure if self.gap else threshold.floor)
            return
        network = self.compiled.members[0].network
        assert network is not None
        gain = network_score(program, network, self.old, self.choices, self.enclosure)
        gain = gain * threshold.sign
        numbers = np.array([gain.constant, *gain.terms.values()]).round(12)
        if network.is_exact and program.is_whole(gain) and is_dyadic(numbers, 12).all():
            unit = np.gcd.reduce((numbers[1:] * 2**12).astype(np.int64), initial=0) / 2**12
            if np.abs(numbers).sum() * 2**12 < 2**23 / (unit or 1) or network.error < 1e-9:
                threshold = threshold.on_lattice(numbers[0], unit or 1.0)
        size = max(map(abs, gain.terms.values()), default=0.0)
        program.require(gain, low=threshold.sure + self.gap * size if self.gap else threshold.floor)

    def _tree_gain(self) -> tuple[Linear, float]:
        assert self.compiled.members[0].forest is not None
        limits = self.space.direct_limits
        floors = {i: self.objective.summed_floor(i) for i in self.choices}
        trees = TreeGain(
            self.program,
            self.compiled.members[0].forest,
            self.old,
            self.choices,
            floors,
            self.ceiling,
            limits,
        )
        for leaves in self.lessons.refused_leaves:
            trees.exclude(leaves)
        return trees.gain(self.threshold.sign)

    def _exclude(self, point: Floats) -> None:
        """Cut off one point, provided that each of its values is a piece by itself."""
        if not (((self.low <= point) & (point <= self.high)) | np.isnan(point)).all():
            return
        parts = []
        for i, choice in self.choices.items():
            p = choice.pieces.holding(point[i])
            if not choice.pieces.low[p] == point[i] == choice.pieces.high[p]:
                return
            parts.append(choice.inside[p])
        self.program.require(total(parts), high=len(parts) - 1)
