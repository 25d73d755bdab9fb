"""Random PMML trees and ensembles are read as pypmml runs them, and `search` equals brute force.

RECOPT_PMML_TREES takes a range of seeds, such as 0:2000.
"""

import numpy as np
import pandas as pd
import pytest

import recopt as ro
from recopt.models.agreement import on_scale
from recopt.models.read import Reading
from tests.support.pmml_trees import RandomFile
from tests.support.seeds import seeds

pytest.importorskip("pypmml")
pytestmark = pytest.mark.filterwarnings("ignore::recopt.RecoptWarning")


def asked(problem, rows):
    """What the runtime says. Unlike `problem.score`, this takes rows without a result."""
    return problem.compiled.models[0].scorer.predict(rows)


def random_target(drawn, model, grid):
    if not drawn.classes:
        numbers = asked(ro.Problem(model, grid, target=ro.Score(at_least=0)), grid).score
        cutoff = drawn.pick([*np.unique(numbers[~np.isnan(numbers)]).tolist(), 0.0])
        return drawn.pick([ro.Score(at_least=cutoff), ro.Score(at_most=cutoff)])
    label = drawn.pick(drawn.classes)
    return drawn.pick([label, ro.Probability(label, at_least=0.5)])


def assert_same_outputs(problem, model, grid):
    compiled = problem.compiled.models[0]
    reading = compiled.reading
    assert isinstance(reading, Reading), reading
    rows = problem.compiled.space.data
    has_result = np.ones(len(rows), dtype=bool)
    if reading.no_result is not None:
        has_result = reading.no_result.raw(rows) == 0
    scores, accepted, _ = asked(problem, grid)
    assert (has_result == ~np.isnan(scores)).all()
    raw = np.column_stack([each.raw(rows) for each in reading.structures])[has_result]
    if len(reading.structures) > 1:
        own, read = model.predict_proba(grid), reading.response.probabilities(raw)
    else:
        own = scores
        read = on_scale(reading.response, compiled.scorer.scale, compiled.scorer.index, raw[:, 0])

    assert read == pytest.approx(own[has_result], rel=1e-12, abs=1e-12)
    possible, sure = compiled.classify(rows)
    assert accepted[sure].all()
    assert possible[accepted].all()


def least_costs(drawn, grid, accepted, rows):
    """By brute force. A missing value stays missing, and nothing becomes missing."""
    for _, row in rows.iterrows():
        cost = np.zeros(len(grid))
        for field in drawn.fields:
            old, new = row[field.name], grid[field.name]
            if pd.isna(old):
                cost += np.where(new.isna(), 0, np.inf)
            else:
                change = new != old if field.data_type == "string" else abs(new - old)
                cost += np.where(new.isna(), np.inf, change)
        yield cost[accepted].min(initial=np.inf)


@pytest.mark.parametrize("seed", seeds("RECOPT_PMML_TREES", "0:13"))
def test_the_reading_and_the_search_equal_the_runtime(seed, tmp_path):
    check(seed, tmp_path)


def test_deeply_nested_segments_share_the_fields_that_they_inherit(tmp_path):
    check(1657, tmp_path)


def check(seed, tmp_path):
    drawn = RandomFile(seed)
    (tmp_path / "model.pmml").write_text(drawn.text)
    model, grid = ro.load_model(tmp_path / "model.pmml"), drawn.grid()
    rules = [ro.Allowed(field.name, field.values) for field in drawn.fields]
    target = random_target(drawn, model, grid)
    problem = ro.Problem(model, grid, target=target, rules=rules, cost=ro.L1(scale=None))
    assert_same_outputs(problem, model, grid)

    scores, accepted, _ = asked(problem, grid)
    refused = grid[~accepted & ~np.isnan(scores)]
    rows = refused.sample(min(6, len(refused)), random_state=seed)
    solutions = ro.solve(problem, rows, backend="search")
    for solution, least in zip(solutions, least_costs(drawn, grid, accepted, rows), strict=True):
        if least == np.inf:
            assert solution.status == "infeasible"
        else:
            assert solution.status == "optimal"
            assert solution.cost == pytest.approx(least, abs=1e-9)
