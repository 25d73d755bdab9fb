"""Two comparisons on one boundary share their arithmetic, and each must still be traced."""

import numpy as np
import pandas as pd
import pytest

import recopt as ro
from recopt import new

X = pd.DataFrame({"amount": np.arange(0, 101), "income": np.arange(0, 101) % 7})
ROW = {"amount": 100, "income": 3}
NET = new("amount") - new("income")


@pytest.mark.parametrize("first", [NET > 40, new("amount") > new("income") + 40], ids=repr)
@pytest.mark.parametrize("second", [3 * NET <= 120, -2 * NET >= -80], ids=repr)
def test_the_offer_and_the_responsiveness_end_at_the_boundary(first, second):
    policy = ro.AllOf(ro.If(first, then=new("income") >= 5), second, new("amount") >= 30)
    problem = ro.Problem(policy, X, rules=[ro.Actionable("amount")])
    assert ro.offer(problem, ROW, "amount").value[0] == 43
    assert ro.reasons(problem, ROW).responsiveness.max() == pytest.approx(14 / 100)
