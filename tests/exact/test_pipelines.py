"""Drawn Pipelines, through the public interface, against a brute force that asks only the model.

`RECOPT_PIPELINES=200:300` runs those seeds. One failure replays as `RECOPT_PIPELINES=217:218`.
"""

import re

import numpy as np
import pytest

import recopt as ro
from tests.support.pipelines.columns import pick
from tests.support.pipelines.forms import FormScene
from tests.support.pipelines.lenders import scene_kind
from tests.support.pipelines.scene import Scene, draw_scene
from tests.support.seeds import seeds

SEEDS = sorted({*seeds("RECOPT_PIPELINES", "0:30"), 3484})  # in that one, the steps reverse
GAP = 2e-6

pytestmark = pytest.mark.filterwarnings("ignore")


def backends_for(scene):
    """Backends that must take the problem, by the manual."""
    rng, question = scene.rng, scene.question
    is_listable = all(column.kind != "free" for column in scene.columns)
    if scene.family == "opaque":
        return ["exact"] if is_listable else []
    first = "search" if scene.family == "trees" and question.factors is None else "exact"
    if isinstance(scene, FormScene) and scene.form != "amount":  # the programs take no pool
        return [first]
    others = ["ortools", *["pulp"] * (question.order != 2), *["enumerate"] * 2 * is_listable]
    return [first, pick(rng, *others)] if rng.random() < 0.35 else [first]


def check_row(scene, r, solution, point, budget):
    question, row, optimum = scene.question, scene.rows[r : r + 1], scene.optima[r]
    assert (solution.status == "accepted") == (optimum == 0), f"wrong acceptance: {solution!r}"
    if solution.status == "accepted":
        return
    is_within = optimum < np.inf and (budget is None or optimum <= budget)
    if solution.status == "infeasible":
        assert not is_within, "a false INFEASIBLE"
        return
    # The manual lets rounding leave a gap on a continuum under a linear model or a network.
    may_be_open = scene.family == "dense" and any(c.kind == "free" for c in scene.columns)
    if solution.status != "optimal":
        assert solution.status == "feasible", f"open: {solution.reason}"
        assert may_be_open or reverses_as_reported(scene, solution), f"open: {solution.reason}"
    old, new = question.amounts(row)[0], question.amounts(point)
    assert scene.accepts(point)[0], "the model refuses the point"
    assert question.allows(old, new)[0], "the point breaks a rule"
    assert solution.cost == pytest.approx(question.charge(old, new)[0], rel=1e-7), "a wrong cost"
    assert budget is None or solution.cost <= budget * (1 + GAP), "over the budget"
    assert solution.lower_bound <= optimum * (1 + GAP), "a false bound"
    if solution.status == "optimal":
        assert solution.cost <= optimum * (1 + GAP), "a false OPTIMAL"


def reverses_as_reported(scene, solution):
    """Whether the steps break the scene's `AssumeMonotone` at the edge that the reason names.

    The normal quantiles of a QuantileTransformer do so in their last bits.
    """
    reported = re.search(r"AssumeMonotone\('(\w+)', edges=\[([^,\]]+)", solution.reason)
    if reported is None:
        return False
    name, edge = reported[1], float(reported[2])
    values = edge + abs(np.spacing(edge)) * np.arange(-3, 4)
    rows = scene.rows.iloc[[0] * len(values)].assign(**{name: values})
    moves = np.diff(np.asarray(scene.model[:-1].transform(rows), dtype=float), axis=0)
    return ((moves > 0).any(axis=0) & (moves < 0).any(axis=0)).any()


def check_solutions(scene, problem, backend):
    rng, nearest = scene.rng, min(scene.optima.min(), 5.0)
    budget = nearest * pick(rng, 0.9, 1.01, 1.6) if nearest and rng.random() < 0.2 else None
    scene.notes.append(f"{backend}, budget={budget}")
    options = {"budget": budget, "n_jobs": pick(rng, 1, 1, 2), "time_limit": 120}
    solutions = ro.solve(problem, scene.rows, backend=backend, **options)
    for r, solution in enumerate(solutions):
        check_row(scene, r, solution, solutions.points[r : r + 1], budget)


def check_audit(scene, problem):
    """An audit stops at the first action, and so takes another route."""
    scene.notes.append("audit")
    statuses = ro.audit(problem, scene.rows).solutions.status
    for status, optimum in zip(statuses, scene.optima, strict=True):
        assert optimum == np.inf or status in ("optimal", "feasible"), f"the audit says {status}"


def make_problem(scene):
    question = scene.question
    return ro.Problem(
        scene.model, scene.data, target=scene.target, rules=question.rules, cost=question.cost
    )


def check(scene):
    if scene.needs_batch:
        with pytest.raises(ro.SpecError):
            make_problem(scene)
        return
    problem = make_problem(scene)
    expected = scene.accepts(scene.queries)
    assert (problem.accepts(scene.queries) == expected).all(), "`accepts` is not `predict`"
    backends = backends_for(scene)
    for backend in backends:
        check_solutions(scene, problem, backend)
    if backends and scene.extras.random() < 0.15:
        check_audit(scene, problem)
    if backends and scene.rng.random() < 0.25 and scene.change_model():
        try:
            check_solutions(scene, problem, backends[0])
        except ro.SpecError as error:
            assert "Problem" in str(error), "the remedy is to make a new Problem"


@pytest.mark.parametrize("seed", SEEDS)
def test_a_drawn_pipeline_equals_brute_force(seed):
    kind = scene_kind(seed)
    scene = draw_scene(seed, FormScene if kind is Scene and seed % 3 == 0 else kind)
    try:
        with scene.settings():
            check(scene)
    except Exception as error:
        if _overflows_between_data(scene, error):
            pytest.skip("a power overflows between the values of `data`, as the refusal says")
        error.add_note(str(scene))
        raise


def _overflows_between_data(scene, error):
    """On a tiny float32 column, PowerTransformer fits an exponent in the millions."""
    is_declined = isinstance(error, ro.UnsupportedError) and "fails between" in str(error)
    return is_declined and "dtype('float32')" in str(error) and "PowerTransformer" in str(scene)
