"""The statement means what the verifier does. RECOPT_STATEMENTS takes a range of seeds."""

import json
from fractions import Fraction

import numpy as np
import pytest

import recopt as ro
from recopt.problem.query import read_query
from recopt.problem.verifier import Verifier
from recopt.proofs import check
from recopt.proofs.statement import StatedProblem
from tests.support.cases import random_case
from tests.support.decisions import random_joint_rules, random_policy
from tests.support.models import FAMILIES
from tests.support.seeds import seeds

COSTS = ["L1", "percentile", "hinge", "log percentile", "two maxima", "smooth percentile"]
POINTS = 60

pytestmark = pytest.mark.filterwarnings("ignore::recopt.RecoptWarning")


def nearby_points(space, old, rng):
    """Moves of a few features to other rows' values: as drawn, and brought within the domains."""
    old = np.tile(old, (POINTS, 1))
    others = space.data[rng.integers(len(space.data), size=POINTS)]
    is_numeric = np.array([feature.is_numeric for feature in space.schema.features])
    others = others + is_numeric * rng.choice([0, 0, 0, 0, 1, -1, 0.5], size=old.shape)
    moves = (rng.random(old.shape) < 0.3) & ~np.isnan(old) & ~np.isnan(others)
    moves &= [not feature.is_ignored for feature in space.schema.features]  # these are not stated
    drawn = space.derive(old, np.where(moves, others, old))
    points = np.vstack([drawn, space.project(old, drawn)])
    for i, domain in enumerate(space.domains):
        if domain.single:
            points[:, i] = points[:, i].astype(np.float32)
    return points[~np.isinf(points).any(axis=1)]


def compare_with_the_verifier(problem, rows, rng):
    """Returns how many allowed moves were compared."""
    query = read_query(problem.compiled, rows)
    stated = StatedProblem(query, None)
    if stated.omitted:
        return 0
    statement = check.Statement(json.loads(json.dumps(stated.record, allow_nan=False)))
    space = stated.compiled.space
    verifier = Verifier(stated.compiled, query.frame, query.rows)
    compared = 0
    for k in np.flatnonzero(stated.is_read).tolist():
        old = query.rows[k]
        if any(d.lacks_value(old) and not d.stays(old) for d in space.derived.values()):
            continue
        row = check.Row(statement, stated.named_cells(old))
        refusal = statement.condition(statement.policy, row.old, negated=True)
        points = nearby_points(space, old, rng)
        expected = verifier.inspect(k, points)
        for j, point in enumerate(points):
            context = (problem, old, point)
            box = check.box_of(row.point(stated.named_cells(point)))
            case, rules = check.Case(row, box, []), check.AllOf(*row.conditions[1:])
            if expected.failure[j] or not expected.allowed[j]:
                assert case.totals is None or not rules.holds(box), context
            else:
                assert case.totals is not None and rules.may_hold(box), context
                cost = float(Fraction(sum(case.totals), check.SCALE))
                assert cost == pytest.approx(expected.cost[j], rel=1e-9, abs=1e-12), context
                wrong_verdict = refusal if expected.accepted[j] else row.conditions[0]
                assert not wrong_verdict.holds(box), context
                compared += 1
    return compared


@pytest.mark.parametrize("seed", seeds("RECOPT_STATEMENTS", "0:6"))
def test_moves_costs_and_verdicts_are_the_verifiers(seed):
    rng = np.random.default_rng(seed)
    family, cost = FAMILIES[7 * seed % len(FAMILIES)], COSTS[seed % len(COSTS)]
    case = random_case(family, cost, seed, joint=seed % 2 == 1, rows=2)
    drawn = [random_policy(seed), random_joint_rules(seed)]
    compared = compare_with_the_verifier(case.problem, case.rows, rng)
    for each in drawn:
        problem = each.problem.replace(cost=ro.L1())
        compared += compare_with_the_verifier(problem, each.rows, rng)
    if compared == 0:
        pytest.skip("the format covers none of these problems")


@pytest.mark.parametrize("seed", seeds("RECOPT_STATEMENTS", "0:4"))
@pytest.mark.parametrize("draw", [random_policy, random_joint_rules])
def test_the_checker_passes_what_is_called_checkable(draw, seed, tmp_path):
    drawn = draw(seed)
    table = ro.prove(drawn.problem, drawn.rows, tmp_path / "proofs", budget=drawn.budget)
    assert check.main([str(tmp_path / "proofs")]) == (0 if table.checkable.all() else 4)
    assert not any("does not confirm" in reason for reason in table.reason.dropna())
