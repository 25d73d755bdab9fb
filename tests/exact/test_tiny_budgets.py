"""An action whose cost rounds to 0 is within every budget, however small."""

import pandas as pd
import pytest

import recopt as ro

X = pd.DataFrame({"r": [-30.5, 0.0, 0.0, 10.25, 40.0]})
COSTS = [ro.L1(), ro.L2(), ro.LInf(), ro.MaxPercentileShift(), ro.TotalLogPercentileShift()]


@pytest.mark.filterwarnings("ignore::recopt.RecoptWarning")
@pytest.mark.parametrize("backend", ["search", "ortools"])
@pytest.mark.parametrize("cost", COSTS, ids=repr)
def test_a_step_to_the_neighbour_of_zero_is_within_any_budget(cost, backend):
    problem, row = ro.Problem(ro.new("r") > 0, X, cost=cost), X[1:2]
    verdict = ro.verify(problem, row, row.assign(r=5e-324)).iloc[0]
    assert verdict.accepted and verdict.allowed and verdict.cost == 0
    for budget in (0.0, 1e-30, 1e-17):
        assert ro.solve(problem, row, backend=backend, budget=budget)[0].status == "optimal"
