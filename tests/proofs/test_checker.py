"""Claims and proofs that are written by hand: the true pass, and each fault meets its check.

`python -m tests.proofs.remove_checks` shows that these tests need every check.
"""

import pytest

from recopt.proofs import check
from tests.proofs.by_hand import (
    ACCEPTED,
    BY_SCORE,
    INFEASIBLE,
    PASSES,
    STEPS,
    TREES,
    action,
    at_most,
    claim,
    complaint,
    feature,
    model,
    rule,
    slopes,
    statement,
    total,
)

A, B = ["new", "a"], ["new", "b"]
NONE = claim(**INFEASIBLE)
NOT_NEGATIVE = "a bound is not negative"
ON_ONE, ACROSS = "breaks a rule on one feature", "breaks a rule across features"
OUT_OF_RANGE, NO_NUMBER = "out of its range", "a number is huge or absent"

# Each tree gives its step to its feature, where the price of 1 for each unit of cost outweighs it.
WITH_TRANSFERS = ["bound", 1, [[0, 3, [[0, 0, 3], [1, 0, 3]]]]]
ONE_CHANGE = {"kind": "max changes", "most": 1, "groups": [["a"], ["b"]]}
BY_CHANGES = ["bound", 0, [[0, 1, [[0, 0, 1], [1, 0, 1]]], [1, 1, []]]]
EITHER = {"any": [at_most(3, A), at_most(4, B)]}
EITHER_STEPS = [["cases", 0], ["split", 0, 3], ["false", 1], ["cost"]]
EITHER_STEPS += [["split", 1, 4], ["false", 1], ["cost"]]
REALS = [feature("a", "real"), feature("b", "real")]
LEVELS = [feature("a"), feature("b", "ordinal", levels=["low", "mid", "high"])]
GROUP = [feature("a"), feature("b", "categorical", levels=[[1, 0], [0, 1]], columns=["x", "y"])]
LINK = {"kind": "link", "follower": "b", "sources": [["a", 1]], "tolerance": 0}
FOLLOWS = [LINK, rule("change", "b", low=0, high=0)]
TWICE_A = [feature("a"), feature("b", "real", formula=["*", 2, A])]
A_LINE = {"feature": "a", "edges": [], "lines": [[0, 0, 0.5]], "missing": 0}
SHIFT = {"kind": "percentiles", "feature": "a", "weight": 2, "unit": 10, "shrink": None}
SHIFT |= {"low": 0, "high": 4, "share_below": 0, "values": [0, 4], "shares": [0.25, 0.75]}


def prices(*each):
    return total({"feature": "b", "kind": "prices", "prices": list(each)})


def tie(*observed):
    """The score at (3, 2) is on the cut-off."""
    answers = [{"point": {"a": a, "b": 2}, "passes": passes} for a, passes in observed]
    return statement(policy=PASSES | {"cut_off": [2, 2], "observed": answers})


def ruled(*rules, **changes):
    return statement(rules=list(rules), **changes)


def condition(kind, stated, **more):
    return {"kind": kind, "condition": stated} | more


TRUE = {
    "an optimum": (statement(), claim(), STEPS),
    "an accepted row": (statement(rows=[[3, 2]]), claim(**ACCEPTED)),
    "a feasible action": (statement(), action(7, a=5, b=2)),
    "a weaker bound": (statement(), claim(status="feasible", lower_bound=3.4), [WITH_TRANSFERS]),
    "none in a budget": (statement(budget=4.5), NONE | {"lower_bound": 4.5}, STEPS),
    "none under a rule": (ruled(rule("bounds", low=None, high=2)), NONE, [BY_SCORE]),
    "none with one change": (ruled(ONE_CHANGE), NONE, [BY_CHANGES]),
    "none from a missing value": (statement(rows=[[None, 0]]), NONE, [BY_SCORE]),
    "none from a special value": (
        statement(features=[feature("a", special=[0]), feature("b")]),
        NONE,
        [BY_SCORE],
    ),
    "a maximum": (
        statement(cost=total(slopes("a"), slopes("b"), combine="max")),
        claim(cost=3, lower_bound=3),
        [BY_SCORE],
    ),
    "alternatives": (
        statement(policy=EITHER),
        claim(cost=3, lower_bound=3, point={"a": 3, "b": 0}),
        EITHER_STEPS,
    ),
    "a linear model": (
        statement(features=REALS, models=model(terms=[A_LINE])),
        claim(cost=3.000001, lower_bound=3, point={"a": 3.000001, "b": 0}),
        [["bound", 1, [[0, 2, []]]]],
    ),
    "a negated model": (
        statement(policy={"not": PASSES}, rows=[[3, 2]]),
        claim(cost=1, lower_bound=1, point={"a": 2, "b": 2}),
        [BY_SCORE],
    ),
    "a tie that passed": (tie((3, True)), claim(), STEPS),
    "a tie that failed": (tie((3, False)), NONE, [*STEPS[:-1], ["false", 0]]),
    "a level": (
        statement(features=LEVELS, rows=[[0, "low"]], cost=prices(1, 9, 2)),
        action(2, a=3, b="high"),
    ),
    "percentiles": (statement(cost=total(SHIFT)), action(2 * (0.5 + 1 / 10), a=5, b=2)),
    "log percentiles": (
        statement(cost=total(SHIFT | {"shrink": 1})),
        action(2.1972245773362196, a=4, b=2),  # 2 ln 3
    ),
    "a follower": (ruled(*FOLLOWS), action(6, a=3, b=3)),
    "a follower is no change": (ruled(*FOLLOWS, ONE_CHANGE), action(6, a=3, b=3)),
    "a derived value": (statement(features=TWICE_A), action(9, a=3, b=6)),
    "a broken rule is waived": (ruled(condition("keep", at_most(A, -1))), claim(), STEPS),
    "a decimal step": (
        ruled(rule("step", size=0.1, tolerance=0), features=REALS, rows=[[0.7, 2]]),
        action(2.6, a=3.3, b=2),
    ),
}

FALSE_ACTIONS = {
    "not accepted": ("the action is not accepted", statement(), action(4, a=2, b=2)),
    "an unobserved tie": ("the action is not accepted", tie(), action(5, a=3, b=2)),
    "a lower cost": ("the cost is wrong", statement(), action(4.9999, a=3, b=2)),
    "a higher cost": ("the cost is wrong", statement(), action(5.0001, a=3, b=2)),
    "over the budget": ("over the budget", statement(budget=4.99), claim(), STEPS),
    "a gap": ("too far below", statement(), claim(lower_bound=4.99), STEPS),
    "no whole number": (ON_ONE, statement(), action(5.5, a=3.5, b=2)),
    "becoming missing": (ON_ONE, statement(), action(2, a=None, b=2)),
    "ceasing to be missing": (ON_ONE, statement(rows=[[None, 0]]), action(2, a=3, b=2)),
    "becoming special": (ON_ONE, statement(features=[feature("a", special=[3]), feature("b")])),
    "no float32": (
        ON_ONE,
        statement(features=[feature("a", "real", float32=True), feature("b")]),
        action(5.1, a=3.1, b=2),
    ),
    "a change": (ON_ONE, ruled(rule("change", low=None, high=2))),
    "bounds": (ON_ONE, ruled(rule("bounds", low=4, high=None))),
    "default bounds": (ON_ONE, ruled(rule("default bounds", low=0, high=1, down=0, up=1))),
    "a step": (ON_ONE, ruled(rule("step", size=2, tolerance=0))),
    "a round value": (ON_ONE, ruled(rule("round", size=5))),
    "a list": (ON_ONE, ruled(rule("allowed", values=[2, 4]))),
    "a transition": (ON_ONE, ruled(rule("transitions", moves=[[0, [1]], [1, [3]]]))),
    "an own action": (ON_ONE, ruled(*FOLLOWS)),
    "two changes": (ACROSS, ruled(ONE_CHANGE)),
    "a kept rule": (ACROSS, ruled(condition("keep", at_most(A, B)))),
    "an ensured rule": (ACROSS, ruled(condition("ensure", at_most(A, -1)))),
    "a derived value": (ACROSS, statement(features=TWICE_A)),
    "a derived value that moves alone": (
        ACROSS,
        statement(features=TWICE_A, rows=[[3, 1]]),
        action(5, a=3, b=6),
    ),
    "a division by 0": (
        ACROSS,
        ruled(condition("ensure", at_most(["max", 0, ["/", 1, ["-", A, 3]]], 9))),
    ),
    "an unread column": ("a cell for each column", statement(), action(5, a=3, b=2, c=1)),
}

FALSE_CLAIMS = {
    "refused": ("the row is not accepted", statement(), claim(**ACCEPTED)),
    "accepted": ("the row is not refused", statement(rows=[[3, 2]]), action(0, a=3, b=2)),
    "accepted, at a cost": (
        "has no cost and no action",
        statement(rows=[[3, 2]]),
        claim(**ACCEPTED) | {"cost": 1},
    ),
    "a budget left out": ("must be the budget", statement(budget=4), NONE, STEPS),
    "another status": ("status is unknown", statement(), claim(status="cheapest"), STEPS),
    "no cost": ("has no cost", statement(cost=None), action(0, a=3, b=2)),
    "another field": ("an unknown one", statement(), claim(upper_bound=1), STEPS),
    "no bound": ("lacks a field", statement(), {"row": 0, "status": "accepted"}),
    "a negative bound": ("negative", statement(), claim(status="feasible", lower_bound=-1)),
    "a true cost": (NO_NUMBER, statement(), claim(cost=True)),
    "a bound that is NaN": (NO_NUMBER, statement(), claim(lower_bound=float("nan"))),
    "a huge point": (NO_NUMBER, statement(), action(5, a=10**400, b=2)),
}

DEARER = claim(cost=6, lower_bound=6, point={"a": 4, "b": 2})
WRONG_PROOFS = {
    "a dearer optimum": ("too costly, and is not", statement(), DEARER, STEPS),
    "a budget that just suffices": (
        "too costly, and is not",
        statement(budget=5),
        NONE | {"lower_bound": 5},
        STEPS,
    ),
    "no proof": ("leaves a case open", statement(), claim(), None),
    "a dropped branch": ("leaves a case open", statement(), DEARER, STEPS[:-1]),
    "a dropped alternative": ("leaves a case", statement(policy=EITHER), DEARER, [["cases", 0]]),
    "a step too many": ("goes on after", statement(), claim(), [*STEPS, ["cost"]]),
    "an unknown step": ("no known kind", statement(), NONE, [["trust me"]]),
    "a condition that may hold": ("may hold", statement(), NONE, [["false", 0]]),
    "an unobserved tie": ("may hold", tie(), NONE, [*STEPS[:-1], ["false", 0]]),
    "cases of a model": ("cases of a condition", statement(), NONE, [["cases", 0]]),
    "a bound of 0": (NOT_NEGATIVE, statement(), NONE, [["bound", 0, []]]),
    "a bound on a tie": (NOT_NEGATIVE, tie(), NONE, [BY_SCORE]),
    "a price with no limit": (NOT_NEGATIVE, statement(), NONE, [WITH_TRANSFERS]),
    "transfers, past the optimum": (NOT_NEGATIVE, statement(), DEARER, [WITH_TRANSFERS]),
    "two changes are enough": (NOT_NEGATIVE, ruled(ONE_CHANGE | {"most": 2}), NONE, [BY_CHANGES]),
    "a negative weight": (OUT_OF_RANGE, statement(), NONE, [["bound", 0, [[0, -1, []]]]]),
    "a negative price": (OUT_OF_RANGE, statement(), DEARER, [["bound", -1, []]]),
    "a negative tree": (OUT_OF_RANGE, statement(), NONE, [["bound", 0, [[0, 1, [[-1, 0, -9]]]]]]),
    "a true variable": (OUT_OF_RANGE, statement(), NONE, [["split", True, 2]]),
    "a split at NaN": (NO_NUMBER, statement(), NONE, [["split", 0, float("nan")]]),
    "a weight on a pole": (
        "unbounded expression",
        ruled(condition("ensure", at_most(["/", 1, A], 9))),
        NONE,
        [["bound", 0, [[1, 1, []]]]],
    ),
    "a weight twice": ("more weights", statement(), NONE, [["bound", 0, [[0, 1, []]] * 2]]),
    "a million steps": ("too many steps", statement(), NONE, [["split", 0, 1]] * 10**6),
}

BAD_STATEMENTS = {
    "a later version": ("not recopt-proof version 1", statement(version=2)),
    "one name twice": (
        "one name",
        statement(features=[feature("a"), feature("b") | {"name": "a"}]),
    ),
    "a column twice": ("needs one feature", statement(columns=["a", "b", "b"], rows=[[0, 0, 5]])),
    "a free column": ("needs one feature", statement(columns=["a", "b", "c"], rows=[[0, 0, 0]])),
    "a negative slope": ("negative", statement(cost=total(slopes("a", down=-1)))),
    "falling edges": ("must rise", statement(models=model([["a", [3, 1], 0, 0, 1]]))),
    "falling shares": ("must rise", statement(cost=total(SHIFT | {"shares": [0.75, 0.25]}))),
    "a falling cut-off": ("must rise", statement(policy=PASSES | {"cut_off": [1.9, 1.1]})),
    "a third side": (OUT_OF_RANGE, statement(models=model([["a", [3], -1, 0, 1]]))),
    "an infinite leaf": (NO_NUMBER, statement(models=model([float("inf")]))),
    "a line too many": (
        "a line for each piece",
        statement(models=model(TREES, [A_LINE | {"lines": [[0, 0, 0]] * 2}])),
    ),
    "a price too few": ("one price", statement(features=LEVELS, cost=prices(1, 1))),
    "a negative step": ("no spacing", ruled(rule("step", size=-1, tolerance=0))),
    "a negative tolerance": ("negative tolerance", ruled(rule("step", size=1, tolerance=-1))),
    "an unknown rule": ("there is no rule", ruled(rule("wish"))),
    "a start twice": ("occurs twice", ruled(rule("transitions", moves=[[0, []], [0, [3]]]))),
    "an unknown operation": (NO_NUMBER, ruled(condition("ensure", at_most(["**", A, 2], 9)))),
    "a short table": (OUT_OF_RANGE, ruled(condition("ensure", at_most(["table", [0], A], 9)))),
    "an observation far from the cut-off": ("not near a tie", tie((0, True))),
    "a derived value that comes to exist": (
        "not covered",
        statement(features=TWICE_A, rows=[[0, None]]),
    ),
}


@pytest.mark.parametrize("name", TRUE)
def test_a_true_claim_holds(name):
    assert complaint(*TRUE[name]) is None


@pytest.mark.parametrize(
    ("faults", "name"),
    [
        pytest.param(faults, name, id=name)
        for faults in (FALSE_ACTIONS, FALSE_CLAIMS, WRONG_PROOFS, BAD_STATEMENTS)
        for name in faults
    ],
)
def test_a_fault_is_named(faults, name):
    """A case without a claim is held against the action (3, 2)."""
    words, stated, *claimed = faults[name]
    assert words in (complaint(stated, *(claimed or [action(5, a=3, b=2)])) or "it holds")


def test_a_missing_group_cannot_change_one_of_its_cells():
    stated = statement(features=GROUP, columns=["a", "x", "y"], rows=[[0, None, None]])
    stated["policy"] = at_most(3, A)
    assert complaint(stated, action(3, a=3, x=None, y=None)) is None
    with pytest.raises(ValueError, match="not in list"):
        complaint(stated, action(3, a=3, x=None, y=1))


def test_a_condition_with_two_meanings_is_refused():
    with pytest.raises(ValueError, match="too many values"):
        complaint(statement(policy=PASSES | {"any": []}), claim(), STEPS)


def test_open_cases_cannot_pile_up():
    steps = [["split", 0, 1]] * (check.MOST_OPEN_CASES + 1)
    assert "too deep" in complaint(statement(), NONE, steps)


def test_a_tree_with_countless_paths_is_refused(monkeypatch):
    monkeypatch.setattr(check, "MOST_LEAVES", 1000)
    edges = list(range(40))
    stated = statement(
        models=model([["a", edges, 0, ["b", edges, 0, 0, 0], ["b", edges, 0, 0, 0]]])
    )
    assert "too many branches" in complaint(stated, NONE, [BY_SCORE])
