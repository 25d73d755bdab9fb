"""`Accepts` as constraints on its model's raw scores."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd

from recopt.ir.auxiliary import AuxiliaryVariables
from recopt.ir.constraints import (
    Constraint,
    Formula,
    RightHandSide,
    TruthCheck,
    all_of,
    any_of,
    constant,
)
from recopt.ir.from_models.curve_sums import curve_sum_formula
from recopt.ir.terms import Contribution
from recopt.models.structures.curve_sum import CurveSum
from recopt.models.structures.forest import Forest
from recopt.models.structures.network import Network
from recopt.numerics import Bools, Floats
from recopt.problem.compiled import Compiled
from recopt.problem.target.criterion import Criterion, Cut
from recopt.problem.verifier import Verifier
from recopt.space.domains import Domain
from recopt.spec.conditions import Accepts

A_BATCH = 19  # rows enough for a matrix product to take another path


def acceptance_formula(
    compiled: Compiled,
    auxiliary: AuxiliaryVariables,
    accepts: Accepts,
    margin: float,
    negated: bool,
) -> Formula:
    """The formula that the model accepts with `margin`; or, if `negated`, that it does not."""
    compiled_model = compiled.model_of(accepts)
    margin = compiled.margin_of(accepts, margin, negated)
    has_network = any(isinstance(part, Network) for part in compiled_model.reading.parts)
    sizes = (1, A_BATCH) if has_network else (1,)

    def meets_whole_target(frame: pd.DataFrame) -> Bools:
        return compiled_model.scorer.accepts(frame, accepts.margin + margin) != negated

    def ask(cut: Cut, verifier: Verifier, owner: int, point: Floats) -> bool:
        """Ask the user's model. Its last bits may depend on the batch, so all sizes must agree."""
        question = cut.ask or meets_whole_target
        batches = (np.tile(point, (size, 1)) for size in sizes)
        return all(verifier.ask(accepts, question, owner, each).all() for each in batches)

    def formula(part: Criterion) -> Formula:
        if isinstance(part, Cut):
            return _cut_formula(auxiliary, part, partial(ask, part))
        parts = map(formula, part.parts)
        return all_of(*parts) if part.needs_all else any_of(*parts, is_decisive=True)

    return formula(compiled_model.criterion(margin, negated=negated))


def _cut_formula(auxiliary: AuxiliaryVariables, cut: Cut, ask: TruthCheck) -> Formula:
    """The formula that one structure's raw score passes its threshold."""
    space = auxiliary.space
    structure, threshold = cut.structure, cut.threshold
    if threshold.accept_from == -np.inf or threshold.reject_below == np.inf:
        return constant(threshold.reject_below < 0)
    if isinstance(structure, CurveSum):
        terms = [term if threshold.sign > 0 else term.negated() for term in structure.terms]
        return curve_sum_formula(
            auxiliary, terms, threshold.reject_below, threshold.accept_from, ask
        )
    forest = structure if isinstance(structure, Forest) else None
    network = structure if isinstance(structure, Network) else None
    is_linear = network is not None and network.is_linear

    def rhs(old: Floats, _: Sequence[Domain]) -> RightHandSide:
        at_rest = np.zeros(len(old))
        if network is not None and is_linear:  # its terms count from the old row
            at_rest = threshold.sign * network.raw(old[:, : len(space.schema)])
        return RightHandSide(
            threshold.reject_below - at_rest,
            threshold.accept_from - at_rest,
            threshold.nominal - at_rest,
        )

    contributions: tuple[Contribution, ...] = ()
    if network is not None and is_linear:
        read = network.features_read(space.movable)
        contributions = tuple(Contribution(i, network, threshold.sign) for i in read)
    return Constraint(rhs, contributions, forest, network, threshold.sign, ask, threshold)
