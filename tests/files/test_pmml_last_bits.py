"""A threshold behind exp, tanh or the like lies where Java puts it, and not where NumPy would."""

import numpy as np
import pandas as pd
import pytest

import recopt as ro
from tests.support.pmml import (
    apply,
    assert_read_as_pypmml,
    data_field,
    derived,
    document,
    loaded,
    problem_of,
    ref,
    table,
    tag,
    term,
)

pytest.importorskip("pypmml")

x = ref("x")
CURVES = {
    **{name: apply(name, x) for name in ("ln", "log10", "ln1p", "exp", "expm1", "tanh", "atan")},
    "power": apply("pow", x, 1.7),
    "exponential": apply("pow", 1.7, x),
}
GRID = pd.DataFrame({"x": np.arange(1, 33) / 16})


def model_of(folder, expression, *body, **options):
    local = tag("LocalTransformations", derived("d", expression))
    return loaded(folder, document([data_field("x")], local, *body, **options))


@pytest.mark.parametrize("name", CURVES)
def test_the_splits_of_a_tree(name, tmp_path):
    values = model_of(tmp_path, CURVES[name], table(term("d"))).predict(GRID).tolist()
    nodes = [
        tag("Node", tag("SimplePredicate", field="d", operator="lessThan", value=value), score=k)
        for k, value in enumerate(values)
    ]
    root = tag("Node", tag("True"), *nodes, tag("Node", tag("True"), score=len(values)))
    model = model_of(tmp_path, CURVES[name], root, kind="TreeModel")
    problem = ro.Problem(
        model, GRID[:1], target=ro.Score(at_least=1), rules=[], cost=ro.L1(scale=None)
    )
    [forest] = problem.compiled.models[0].reading.structures
    for rows in (GRID, np.nextafter(GRID, 0)):
        assert list(forest.raw(rows.to_numpy())) == list(model.predict(rows))


@pytest.mark.parametrize("jump", ["comparison", "floor", "output"])
def test_a_value_that_only_java_accepts_is_found(jump, tmp_path):
    """The value is the one at which Java's tanh is furthest above NumPy's."""
    values = model_of(tmp_path, CURVES["tanh"], table(term("d"))).predict(GRID)
    k = np.argmax(values - np.tanh(GRID.x.to_numpy()))
    wanted, threshold = float(GRID.x[k]), float(values[k])

    if jump == "comparison":
        reaches = apply("greaterOrEqual", CURVES["tanh"], threshold)
        model = model_of(tmp_path, apply("if", reaches, 1, 0), table(term("d")))
    elif jump == "floor":
        share = apply("/", CURVES["tanh"], threshold)
        model = model_of(tmp_path, apply("floor", share), table(term("d")))
    else:
        reaches = apply("greaterOrEqual", apply("tanh", ref("raw")), threshold)
        kind = {"dataType": "double", "optype": "continuous"}
        output = tag(
            "Output",
            tag("OutputField", name="raw", isFinalResult="false", **kind),
            tag(
                "OutputField",
                apply("if", reaches, 1, 0),
                name="step",
                feature="transformedValue",
                **kind,
            ),
        )
        model = model_of(tmp_path, x, output, table(term("d")))

    data = pd.DataFrame({"x": [0.0, 2.5]})
    rules = [ro.Allowed("x", [0.0, wanted])]
    target = ro.Score(at_least=1)
    problem = ro.Problem(model, data, target=target, rules=rules, cost=ro.L1(scale=None))
    [solution] = ro.solve(problem, data[:1], backend="search")
    assert solution.status == "optimal"
    assert solution.cost == wanted


@pytest.mark.parametrize("name", ["sinh", "cosh", "erf", "stdNormalCDF"])
def test_no_proof_rests_on_last_bits_that_are_not_monotone(name, tmp_path):
    step = apply("if", apply("greaterOrEqual", apply(name, x), 0.75), 1, 0)
    problem = problem_of(model_of(tmp_path, step, table(term("d"))), GRID)
    assert f"rests on {name}" in problem.compiled.models[0].reading.reason

    assert_read_as_pypmml(model_of(tmp_path, apply(name, x), table(term("d"))), GRID)
