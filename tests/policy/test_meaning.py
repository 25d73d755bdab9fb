import pickle

import numpy as np
import pandas as pd
import pytest

import recopt as ro
from recopt import new, old
from recopt.models.read import ModelReader

GAPS = pd.DataFrame({"a": [1.0, 2.5, np.nan, -9.0], "c": ["x", None, "y", "z"], "d": [*"xxyx"]})


def cheapest(problem, row, grid, works):
    checked = ro.verify(problem.replace(rules=[]), row, grid)
    return checked.cost[works].min() if works.any() else np.inf


def test_checks_name_each_condition(lender):
    checks = lender.problem.checks(lender.X[5:])
    assert list(checks) == [
        "score",
        "identity <checks>",
        "debt",
        "new('home').isin(['rent', 'own'])",
    ]
    assert checks.index.equals(lender.X.index[5:])
    assert np.array_equal(checks, lender.passes(lender.X[5:]))
    assert np.array_equal(lender.problem.accepts(lender.X[5:]), checks.all(axis=1))
    first = lender.score.predict_proba(lender.X[["income", "debt"]])[:, 1]
    assert np.array_equal(lender.problem.score(lender.X), first)


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        (new("a") < 2.5, [1, 0, 0, 1]),
        (new("a") != 1, [0, 1, 0, 1]),
        (new("a").isin([2.5, -9]), [0, 1, 0, 1]),
        (new("a") * 0 >= 0, [1, 1, 0, 1]),
        (new("a") >= 1 + 1e-15, [0, 1, 0, 0]),
        (new("c") != "x", [0, 0, 1, 1]),
        (new("c") == new("d"), [1, 0, 1, 0]),
        (ro.If(new("a") > 0, then=new("c") == "x"), [1, 0, 1, 1]),
        (ro.AnyOf(new("a") > 2, ro.AllOf(new("c") == "y", new("d") == "y")), [0, 1, 1, 0]),
    ],
)
def test_comparisons_are_exact_and_false_on_gaps(condition, expected):
    problem = ro.Problem(condition, GAPS, rules=[ro.Special("a", codes=[-9])], cost=ro.L0())
    assert problem.accepts(GAPS).tolist() == expected
    assert np.isnan(problem.score(GAPS)).all()


def test_enumerate_meets_the_policy_and_ensure(lender):
    grid, X = lender.grid, lender.X[:12]
    rule = ro.Ensure(ro.AnyOf(new("cards") == 0, new("income") <= old("income")))
    problem = lender.problem.replace(rules=[rule])
    solutions = ro.solve(problem, X, backend="enumerate")
    assert np.array_equal(solutions.status == "accepted", lender.passes(X).all(axis=1))
    for k in np.flatnonzero(solutions.status != "accepted"):
        kept = ((grid.cards == 0) | (grid.income <= X.income[k])).to_numpy()
        works = lender.passes(grid).all(axis=1) & kept
        assert solutions.cost[k] == pytest.approx(cheapest(problem, X[k : k + 1], grid, works))
        assert (ro.verify(problem, X[k : k + 1], grid).broken.map(len) == ~kept).all()


def test_the_model_of_an_ensure_refuses_nobody(lender):
    rule = ro.Ensure(ro.Accepts(lender.score, 1).named("solvent"))
    problem = ro.Problem(new("cards") < 2, lender.X, rules=[rule])
    X = lender.X[:2].assign(income=np.nan, cards=[0, 3])
    with pytest.warns(ro.RecoptWarning, match="no value"):
        assert problem.accepts(X).tolist() == [True, False]
        solutions = ro.solve(problem, X, on_error="record", backend="enumerate")
    assert list(solutions.status) == ["accepted", "unknown"]
    assert "the model of solvent refuses" in solutions[1].reason


def test_a_margin_never_loosens_a_guard(lender):
    guard = ro.Accepts(lender.score, 1)
    problem = ro.Problem(ro.If(guard, then=new("cards") > 9), lender.X, cost=ro.L1())
    solutions = ro.solve(problem, lender.X[:15], margin=0.45, backend="enumerate")
    assert "optimal" in solutions.status and problem.accepts(solutions.points).all()
    tight = ro.solve(lender.problem, lender.X[:15], margin=0.45, backend="enumerate")
    assert (tight.answers.score_after[tight.status == "optimal"] >= 0.95).all()


@pytest.mark.parametrize("target", [0, 1, ro.Probability(1, at_most=0.5)])
def test_a_negated_threshold_is_the_complement(lender, target):
    for model in (lender.score, lender.fraud):
        problem = ro.Problem(ro.Accepts(model, target, margin=0.1), lender.X)
        member, accepted = problem.compiled.models[0], problem.accepts(lender.X)
        raw = member.reading.structures[0].raw(problem.compiled.space.data)
        for negated in (False, True):
            threshold = member.threshold(negated=negated)
            assert np.array_equal(
                threshold.sign * raw >= threshold.accept_from, accepted != negated
            )


def test_bare_rules_of_the_new_forms_are_waived(lender):
    with pytest.warns(ro.RecoptWarning, match="break new.'debt'. < 3"):
        problem = lender.problem.replace(rules=[new("debt") < 3, new("home") != "none"])
    X = lender.X[:1].loc[[0] * 5].assign(debt=[2, 4, 4, 1, 1], home=["own"] * 4 + ["none"])
    points = X.assign(debt=[3, 3, 5, 1, 2], home=["own"] * 3 + ["none"] * 2)
    assert ro.verify(problem, X, points).allowed.tolist() == [False, True, False, False, True]


def test_a_float32_column_lands_where_the_users_frame_passes():
    X = pd.DataFrame({"dti": np.float32([0.1, 0.5, 0.9])})
    problem = ro.Problem(new("dti") <= 0.43, X, rules=[ro.Allowed("dti", [0.43])], cost=ro.L1())
    points = ro.solve(problem, X, backend="enumerate").points
    assert points.dti[1:].tolist() == [0.43, 0.43] and problem.accepts(points).all()


def test_each_model_is_read_once(lender, monkeypatch):
    read, original = [], ModelReader._read
    monkeypatch.setattr(
        ModelReader, "_read", lambda self, *a: read.append(self.model.model) or original(self, *a)
    )
    twice = ro.AnyOf(ro.Accepts(lender.score, 1), ro.Accepts(lender.score, 0, margin=0.4))
    problem = ro.Problem(twice, lender.X, rules=[new("cards") >= 0])
    assert read == [lender.score]
    problem = problem.replace(rules=[*problem.rules, ro.Ensure(ro.Accepts(lender.fraud, 0))])
    assert [member.reading for member in problem.compiled.models]
    assert read == [lender.score, lender.fraud]


def test_a_policy_survives_a_pickle(lender):
    again = pickle.loads(pickle.dumps(lender.problem))
    assert again.checks(lender.X).equals(lender.problem.checks(lender.X))
    assert repr(again) == repr(lender.problem)


def test_bad_input_names_the_condition(lender):
    X, accepts = lender.X, ro.Accepts(lender.fraud, 0).named("identity")
    for arguments, keywords, words in [
        ((ro.AllOf(accepts, new("debt") < 3), X.drop(columns="cards")), {}, "identity.*cards"),
        ((ro.AllOf(accepts, new("dept") < 3), X), {}, r"new\('dept'\) < 3.*unknown"),
        ((ro.AllOf(accepts, new("home") < "own"), X), {}, "categorical"),
        ((new("home").isin(["owns"]), X), {}, "not a level"),
        ((ro.AllOf(ro.Accepts(lender.score, 7), accepts), X), {}, r"In Accepts\(Log.*not a class"),
        ((new("debt") < old("debt"), X), {}, "old or delta"),
        ((accepts, X), {"target": 1}, "takes no target"),
        ((lender.score, X), {}, "needs a target"),
        ((accepts, X), {"rules": [accepts]}, "Ensure"),
        ((accepts, X), {"rules": [ro.If(new("debt") > 1, then=accepts)]}, "Ensure"),
        ((accepts, X), {"rules": ro.AnyOf(new("debt") > 1)}, "Ensure"),
        ((accepts, X), {"rules": [ro.delta("debt") != 0]}, "Ensure"),
    ]:
        with pytest.raises(ro.RecoptError, match=words):
            ro.Problem(*arguments, **keywords)
