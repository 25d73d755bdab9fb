"""`Accepts` as tests on its model's raw scores."""

from collections.abc import Sequence

import numpy as np

from recopt.decision.tables import Contribution
from recopt.decision.tests import Formula, Needs, Test, all_of, fact, some_of
from recopt.models.forest import Forest
from recopt.models.network import Network
from recopt.problem.compiled import Compiled
from recopt.problem.criterion import Criterion, Cut
from recopt.problem.gate import Gate
from recopt.space.domains import Domain
from recopt.space.numbers import Floats
from recopt.space.space import Space
from recopt.spec.conditions import Accepts

A_BATCH = 19  # rows enough for a matrix product to take another path


def acceptance_formula(
    compiled: Compiled, accepts: Accepts, margin: float, negated: bool
) -> Formula:
    margin = compiled.margin_of(accepts, margin, negated)

    def formula(part: Criterion) -> Formula:
        if isinstance(part, Cut):
            return _test(compiled.space, part, accepts, margin, negated)
        parts = map(formula, part.parts)
        return all_of(*parts) if part.needs_all else some_of(*parts, is_decisive=True)

    return formula(compiled.member(accepts).criterion(margin, negated=negated))


def _test(space: Space, cut: Cut, accepts: Accepts, margin: float, negated: bool) -> Test:
    structure, threshold = cut.structure, cut.threshold
    forest = structure if isinstance(structure, Forest) else None
    network = structure if isinstance(structure, Network) else None
    if threshold.sure == -np.inf or threshold.floor == np.inf:
        return fact(lambda old: np.full(len(old), threshold.floor < 0))
    is_linear = network is not None and network.is_linear

    def needs(old: Floats, _: Sequence[Domain]) -> Needs:
        at_rest = np.zeros(len(old))
        if network is not None and is_linear:  # its tables count from the old row
            at_rest = threshold.sign * network.raw(old[:, : len(space.schema)])
        return Needs(threshold.floor - at_rest, threshold.sure - at_rest, threshold.exact - at_rest)

    def ask(gate: Gate, owner: int, point: Floats) -> bool:
        """A matrix product's last bits depend on the batch, and an action must not hang on them."""
        batches = (np.tile(point, (size, 1)) for size in ((1, A_BATCH) if network else (1,)))
        if cut.ask is not None:
            return all(gate.asks(accepts, cut.ask, owner, each).all() for each in batches)
        return all((gate.holds(accepts, owner, each, margin) != negated).all() for each in batches)

    tables: tuple[Contribution, ...] = ()
    if network is not None and is_linear:
        read = (i for i in np.flatnonzero(space.movable).tolist() if network.weights(i).any())
        tables = tuple(Contribution(i, network, threshold.sign) for i in read)
    return Test(needs, tables, forest, network, threshold.sign, ask, threshold)
