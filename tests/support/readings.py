"""A table with awkward values, and the check that a reading gives the model's own scores."""

import numpy as np
import pandas as pd
import pytest

import recopt as ro
from recopt.models.agreement import on_scale
from recopt.models.read import Reading


def table(text=False, gaps=False, rows=300):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "income": rng.integers(20_000_000, 20_000_060, rows),
            "debt ratio": rng.normal(0, 1, rows).round(3),
            "late": rng.choice([-9, 0, 1, 2, 5], rows),
        }
    )
    score = (X.income - 20_000_030) / 20 - X["debt ratio"] - 0.8 * (X.late % 5)
    if text:
        X["city"] = pd.Categorical(
            rng.choice([*"abcdef", "zürich"], rows, p=[0.19] * 5 + [0.02, 0.03])
        )
        score += X.city.cat.codes % 3
    if gaps:
        X.loc[rng.random(rows) < 0.15, "debt ratio"] = np.nan
    return X, (score + rng.normal(0, 0.5, rows) > score.median()).astype(int)


def assert_faithful(model, X, rules=()):
    problem = ro.Problem(model, X, target=1, rules=rules, cost=ro.L1())
    compiled, reading = problem.compiled, problem.compiled.models[0].reading
    assert isinstance(reading, Reading), reading
    rows = []
    for i, cells in enumerate(reading.structures[0].cells):
        feature, values = compiled.space.schema.features[i], cells.samples[:-1]
        if feature.is_numeric:
            last = np.floor(cells.ends[:-1]) if feature.kind == "integer" else cells.ends[:-1]
            values = np.concatenate([cells.starts[1:], last])
            values = values[np.abs(values) < 1e9]
        values = values[~cells.forbidden[cells.locate(values)]]
        block = compiled.space.data[np.arange(3 * len(values)) % len(X)]
        block[:, i] = np.tile(values, 3)
        rows.append(block)
    rows = np.vstack([*rows, compiled.space.data])
    raw, scorer = reading.structures[0].raw(rows), compiled.models[0].scorer
    own, accepted, _ = scorer.predict(compiled.space.schema.decode(rows))
    assert on_scale(reading.response, scorer.scale, 1, raw) == pytest.approx(own, abs=3e-6)
    threshold = compiled.models[0].threshold()
    assert accepted[threshold.sign * raw >= threshold.accept_from].all()
    assert not accepted[threshold.sign * raw < threshold.reject_below].any()
    solutions = ro.solve(problem, X[model.predict(X) == 0][:2])
    assert set(solutions.status) == {"optimal"}, list(solutions)
    assert (model.predict(solutions.points) == 1).all()
