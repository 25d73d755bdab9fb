"""A group of dummies without a name of its own is called by its first column."""

import pandas as pd
import pytest

from recopt import OneHot, Problem, what_if

DATA = pd.DataFrame({"rents": [1, 0, 0], "owns": [0, 1, 0], "lodges": [0, 0, 1]})


@pytest.mark.parametrize(
    ("changes", "level"),
    [
        ({"rents": 1}, "rents"),
        ({"rents": True}, "rents"),
        ({"rents": 0}, "lodges"),
        ({"rents": 0, "owns": 1, "lodges": 0}, "owns"),
        ({"rents": "owns"}, "owns"),
    ],
)
def test_the_first_column_takes_its_0_or_1_and_also_a_level(changes, level):
    problem = Problem(lambda X: X[level], DATA, target=1, rules=[OneHot(*DATA)])
    assert what_if(problem, DATA.iloc[[2]], changes).accepted
