"""A notice about one tier has the model score its rows only once."""

import numpy as np
import pandas as pd

import recopt as ro


def test_asking_about_a_tier_takes_no_second_scoring_of_the_rows():
    data = pd.DataFrame({"points": np.arange(10), "key": np.arange(10) * 2})
    rows = pd.DataFrame({"points": [8, 9, 9], "key": [1, 3, 5]})
    shown = []

    def score(table):
        shown.append(table["key"].tolist())
        return table["points"].to_numpy() / 10

    def at_least(cutoff):
        return ro.Accepts(score, ro.Score(at_least=cutoff))

    tiers = ro.Tiers({"A": at_least(0.9), "B": at_least(0.7), "C": at_least(0.3)})
    problem = ro.Problem(tiers, data, rules=[ro.Immutable("key")])
    letters = ro.notices(problem, rows, tier="B")
    assert [letter.tier for letter in letters] == ["B", "A", "A"]
    assert shown.count([1, 3, 5]) == 1
