"""The network kernels, uncompiled, against SciPy and against lists of all points."""

import itertools
from functools import cache

import numpy as np
import pytest
from scipy.optimize import linprog
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import recopt as ro
from recopt.backends.search import calls
from recopt.backends.search.kernels.relu import (
    cuts,
    driver,
    envelopes,
    hulls,
    layout,
    points,
    relax,
    segments,
    simplex,
    tighten,
)
from tests.support.kernels import ROW, X, with_fields

pytestmark = [
    pytest.mark.usefixtures("plain"),
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning"),
]
LOGARITHM = FunctionTransformer(np.log1p)
COSTS = [ro.L1(), ro.L2(), ro.TotalLogPercentileShift(), ro.L1() + 0.1 * ro.L0() + ro.LInf()]


def solved_by_cuts(A, b, c, lower, upper):
    """The bound after handing in the most violated constraint until none is."""
    n = len(c)
    A, b = np.vstack([A, np.eye(n), -np.eye(n)]), np.concatenate([b, lower, -upper])
    basis = np.zeros((layout.CONSTRAINTS + 2 * n, n))
    simplex.restart(basis, n, c, lower, upper)
    while (violated := b - A @ basis[layout.VALUES]).max() > 1e-11:
        basis[layout.CUT], side = A[violated.argmax()], b[violated.argmax()]
        if not simplex.pivot(basis, n, side, -1):
            assert simplex.proves_infeasible(basis, n, side, lower, upper)
            return np.inf, basis
    return simplex.proved_bound(basis, n, c, basis[layout.DUALS], lower, upper), basis


@pytest.mark.parametrize("decimals", [0, 9])  # whole numbers make degenerate corners
def test_the_simplex_method_equals_linprog_and_no_duals_prove_more(decimals):
    rng, outcomes = np.random.default_rng(0), set()
    for _ in range(60):
        m, n = rng.integers(1, 8, 2)
        A, b, c = (rng.normal(size=size).round(decimals) for size in ((m, n), m, n))
        lower, upper = -rng.random(n), rng.random(n)
        bound, basis = solved_by_cuts(A, b / 2, c, lower, upper)
        expected = linprog(c, -A, -b / 2, bounds=np.column_stack([lower, upper]))
        outcomes.add(expected.status)
        assert bound == (pytest.approx(expected.fun, abs=1e-9) if expected.success else np.inf)
        if expected.success:
            assert (
                simplex.proved_bound(basis, n, c, rng.normal(size=n), lower, upper) <= expected.fun
            )
    assert outcomes == {0, 2}


def test_the_next_allowed_value_is_that_of_a_list():
    spans = [(-7.0, -3.0, 2.0), (0.0, 0.0, 0.0), (0.5, 2.0, 0.25)]
    own = np.zeros(3, layout.SEGMENT)
    own[["low", "high", "step"]] = spans
    listed = np.concatenate([np.arange(low, high + 0.01, step or 1) for low, high, step in spans])
    for value in np.arange(-8, 3, 0.125):
        below, above = (
            segments.allowed_from(own, 0, 3, value, direction) for direction in (-1.0, 1.0)
        )
        assert below == listed[listed <= value].max(initial=-np.inf)
        assert above == listed[listed >= value].min(initial=np.inf)
    neighbours = list(itertools.pairwise([-np.inf, *listed, np.inf]))
    assert [segments.boundary_beside(own, 0, 3, value, 1.0) for value in listed] == neighbours[1:]
    assert [segments.boundary_beside(own, 0, 3, value, -1.0) for value in listed] == neighbours[:-1]


@cache
def network(*steps):
    y = np.sin(X.a / 2) + X.b / 2 + (X.c % 2 == 0) > 2.2
    last = MLPClassifier((7, 5), solver="lbfgs", max_iter=40, random_state=0)
    return make_pipeline(*steps, StandardScaler(), last).fit(X, y)


@pytest.fixture(autouse=True)
def uncompiled(monkeypatch):
    def solve_rows(*given):
        driver.solve_network_rows(*with_fields(given))

    monkeypatch.setattr(calls, "solve_network_rows", solve_rows)


@pytest.fixture(params=COSTS, ids=str)
def scene(request, monkeypatch):
    """The kernels' arguments for `ROW`, the verdict on each point of `X`, and the solution."""
    problem, seen = ro.Problem(network(), X, target=True, cost=request.param), []
    solve_row = driver._solve_row
    monkeypatch.setattr(
        driver, "_solve_row", lambda *given: seen.append(given) or solve_row(*given)
    )
    solution = ro.solve(problem, ROW, time_limit=600)[0]
    return *seen[0][:3], ro.verify(problem, ROW, X), solution


def placed(row, values):
    point = np.zeros(len(values), layout.PLACE)
    for variable, place, value in zip(row.variables, point, values, strict=True):
        place.value = value
        place.segment = segments.segment_at(
            row.segments, variable.first_segment, variable.stop_segment, value
        )
    return point


def true_columns(row, lp, values):
    """What the relaxation's columns are at a point."""
    state, point = lp.state, placed(row, values)
    v = np.zeros(state.column_count)
    for variable, value in zip(row.variables, values, strict=True):
        for k in range(variable.first_coordinate, variable.stop_coordinate):
            v[k] = (value - lp.coordinates[k].origin) / lp.coordinates[k].scale
    for envelope in lp.envelopes[: state.envelope_count]:
        curve = row.curves[envelope.curve]
        segment = row.segments[point[curve.variable].segment]
        height = segments.curve_at(row.entries, curve, segment, values[curve.variable])
        v[envelope.column] = height / envelope.scale
    for line, form in zip(
        lp.lines[: state.line_count], lp.forms[:, : state.column_count], strict=False
    ):
        if line.output >= 0:
            v[line.output] = max(form @ v + line.constant, 0)
    if row.term_count > 1:  # the maximum's column is the only one that its lines count against
        points.evaluate(row, point, False)
        v[np.flatnonzero(lp.objective[: state.column_count] > 1)[-1]] = (
            row.totals[1] / state.cost_unit
        )
    return v


def test_descent_and_branching_reach_the_listed_optimum(scene):
    *_, verdicts, solution = scene
    assert solution.status == "optimal"
    assert solution.cost == pytest.approx(verdicts.cost[verdicts.accepted].min())


def test_points_are_evaluated_as_by_the_model(scene):
    row, _, _, verdicts, _ = scene
    segments.open_segments(row, 1e9)
    costs, shortfalls = np.array(
        [points.evaluate(row, placed(row, x), False) for x in X.values[::3]]
    ).T
    assert list(shortfalls == 0) == list(verdicts.accepted[::3])
    assert costs == pytest.approx(verdicts.cost[::3] ** (1 + row.is_squared))


def test_no_accepted_point_within_the_cost_cutoff_is_cut_off(scene):
    """By the units' bounds, the ball cuts, the envelopes or the narrowing."""
    row, lp, scratch, verdicts, solution = scene
    state, root, basis = lp.state, scratch.nodes[0], scratch.bases[0]
    cost_cutoff, state.maximises_slack = (1.8 * solution.cost) ** (1 + row.is_squared), False
    assert segments.open_segments(row, cost_cutoff) and relax.relax(row, lp, scratch, cost_cutoff)
    lines = lp.lines[: state.line_count]
    has_ball_cuts = (lines["owner"] >= 0).sum() > (lines["hull_cut"] >= 0).sum()
    assert has_ball_cuts == (state.has_bent_cost and not row.is_squared)
    tighten.propagate(row, lp, root)
    simplex.restart(basis, state.column_count, lp.objective, lp.lower, lp.upper)
    cutoff = (cost_cutoff - state.cost_base) / state.cost_unit
    bound = cuts.minimise(row.segments, lp, root, basis, lp.objective, cutoff)
    assert bound * state.cost_unit + state.cost_base <= solution.cost ** (1 + row.is_squared)
    tighten.reduced_cost_fixing(row, lp, root, basis, cutoff)
    assert tighten.propagate(row, lp, root)
    within = X[verdicts.accepted & (verdicts.cost < 1.8 * solution.cost)].to_numpy(float)
    assert len(within) > 2
    state.cut_tolerance = 0.0
    for values in within:
        v = true_columns(row, lp, values)
        assert cuts._most_violated(row.segments, lp, root, v, np.zeros(len(v)))[0] == -np.inf


def test_hull_cuts_keep_every_point_of_a_node_and_can_beat_the_triangle(scene):
    row, lp, scratch, verdicts, solution = scene
    state, rng, node = lp.state, np.random.default_rng(0), scratch.nodes[1]
    cost_cutoff, state.maximises_slack = (2.5 * solution.cost) ** (1 + row.is_squared), False
    assert segments.open_segments(row, cost_cutoff) and relax.relax(row, lp, scratch, cost_cutoff)
    cutoff, n = (cost_cutoff - state.cost_base) / state.cost_unit, state.column_count
    within = X[verdicts.cost < 2.49 * solution.cost].to_numpy(float)
    columns = np.array([true_columns(row, lp, values) for values in within])
    below_triangle = 0
    for _ in range(12):
        some = rng.integers(len(within), size=4)
        low, high = within[some].min(axis=0), within[some].max(axis=0)
        node[:] = scratch.nodes[0]
        for i, variable in enumerate(row.variables):
            node[variable.first_coordinate : variable.stop_coordinate] = (low[i], high[i])
        scratch.bases[0, layout.VALUES, :n] = at = columns[some].mean(axis=0)
        assert tighten.propagate(row, lp, node) and hulls.tighten_units(lp, scratch, node, cutoff)
        inside = columns[((low <= within) & (within <= high)).all(axis=1)]
        for k in np.flatnonzero(lp.lines["hull_cut"][: state.line_count] >= 0):
            unit, cut = lp.lines[k], lp.lines[k].hull_cut
            limits, cut_limits = node[len(lp.coordinates) + k], node[len(lp.coordinates) + cut]
            z = inside @ lp.forms[k, :n] + unit.constant
            assert limits.low - 1e-12 <= z.min() and z.max() <= limits.high + 1e-12
            if cut_limits.low == 0:
                assert (inside @ lp.forms[cut, :n] + lp.lines[cut].constant).min() >= 0
                height = at @ lp.forms[cut, :n] + lp.lines[cut].constant + at[unit.output]
                triangle = limits.high * (z_at(lp, k, at) - limits.low) / (limits.high - limits.low)
                below_triangle += height < triangle - 1e-6
    assert below_triangle > 0


def z_at(lp, k, columns):
    return columns @ lp.forms[k, : len(columns)] + lp.lines[k].constant


def test_an_envelope_is_the_least_mixture_of_allowed_values(scene):
    row, lp, scratch, *_ = scene
    lp.state.maximises_slack = False
    assert segments.open_segments(row, 50.0) and relax.relax(row, lp, scratch, 50.0)
    envelope = lp.envelopes[0]
    own, curve = lp.coordinates[envelope.coordinate], row.curves[envelope.curve]
    values = np.arange(1.0, 13)
    envelopes.make_facets(row, envelope, own, lp.facets, values[0], values[-1])
    places = (row.segments[placed(row, [v, 0, 0])[0].segment] for v in values)
    heights = [
        segments.curve_at(row.entries, curve, *at) for at in zip(places, values, strict=True)
    ]
    for value in (1.0, 2.5, 3.0, 7.3):
        x = (value - own.origin) / own.scale
        facet = envelopes.facet_at(row.segments, lp, envelope, x)
        least = linprog(heights, A_eq=[values, values**0], b_eq=[value, 1]).fun
        assert (facet.height + facet.slope * x) * envelope.scale == pytest.approx(least, abs=1e-9)


@pytest.mark.parametrize("cost", [ro.L0(), ro.L1(scale=None), ro.MaxPercentileShift()], ids=str)
def test_bands_and_limits_stay_within_their_arrays(cost):
    """Compiled kernels do not check their indices, and plain Python does."""
    model, rules = network(LOGARITHM), [ro.MaxChanges(2)]
    problem = ro.Problem(model, X, target=True, rules=rules, cost=cost)
    verdicts, solution = ro.verify(problem, ROW, X), ro.solve(problem, ROW, time_limit=600)[0]
    assert solution.status == "optimal"
    assert solution.cost == pytest.approx(verdicts.cost[verdicts.accepted & verdicts.allowed].min())
