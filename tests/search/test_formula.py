"""The formula over the constraints, against its truth table."""

import itertools

import numpy as np
import pytest

from recopt.backends.search.kernels import common
from recopt.backends.search.kernels.trees import layout, logic
from tests.support.kernels import with_fields

pytestmark = pytest.mark.usefixtures("plain")

CONSTRAINTS = 5
OUTCOMES = list(itertools.product([False, True], repeat=CONSTRAINTS))


def drawn(rng, constraints):
    """A constraint's number, or `all` or `any` with its parts."""
    if len(constraints) == 1:
        return int(constraints[0])
    parts = np.array_split(constraints, rng.integers(2, min(len(constraints), 3) + 1))
    return [all, any][rng.integers(2)], [drawn(rng, part) for part in parts]


def is_true(formula, passes):
    if isinstance(formula, int):
        return passes[formula]
    return formula[0](is_true(part, passes) for part in formula[1])


def laid_out(formula):
    queue, clauses = [formula], np.zeros(2 * CONSTRAINTS, common.CLAUSE)
    for c, part in enumerate(queue):  # grows while it is walked
        if isinstance(part, int):
            clauses[c]["kind"], clauses[c]["constraint"] = common.LEAF, part
        else:
            clauses[c]["kind"] = common.ALL if part[0] is all else common.ANY
            clauses[c]["first"], clauses[c]["stop"] = len(queue), len(queue) + len(part[1])
            queue += part[1]
    clauses[0]["status"] = common.REQUIRED
    rhs = np.zeros(CONSTRAINTS, layout.RHS)
    rhs["scale"] = 1
    goals = layout.Goals(np.zeros(CONSTRAINTS, layout.CONSTRAINT), rhs, None, None, None)
    return with_fields((clauses[: len(queue)], goals))


@pytest.mark.parametrize("seed", range(12))
def test_a_point_holds_as_in_the_truth_table_and_its_needed_constraints_suffice(seed):
    formula = drawn(np.random.default_rng(seed), np.arange(CONSTRAINTS))
    clauses, goals = laid_out(formula)
    for passes in OUTCOMES:
        goals.constraints["verdict"] = np.where(passes, common.SURE, common.REJECTED)
        goals.constraints["activity"] = np.where(passes, 1, -1)
        holds, needed = logic.formula_holds(clauses, goals), goals.constraints["is_needed"]
        assert holds == is_true(formula, passes) == all(np.array(passes)[needed])
        assert is_true(formula, needed)


@pytest.mark.parametrize("seed", range(12))
def test_a_constraint_binds_exactly_if_every_possible_disjunct_needs_it(seed):
    formula = drawn(np.random.default_rng(seed), np.arange(CONSTRAINTS))
    for ranges in np.random.default_rng(seed).choice(
        [(-2, -1), (-1, 1), (1, 2)], (40, CONSTRAINTS)
    ):
        clauses, goals = laid_out(formula)
        goals.constraints["least"], goals.constraints["most"] = least, most = np.transpose(ranges)
        possible = [o for o in OUTCOMES if np.where(o, most > 0, least < 0).all()]
        disjuncts = [passes for passes in possible if is_true(formula, passes)]
        assert logic.require_clauses(clauses, goals) == bool(disjuncts)
        if disjuncts:
            assert (
                goals.constraints["is_binding"] == np.all(disjuncts, axis=0) & (least < 0)
            ).all()
