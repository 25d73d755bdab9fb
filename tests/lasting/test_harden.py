"""`harden`, and the problem that it returns."""

import pickle

import numpy as np
import pytest
from sklearn.ensemble import VotingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB

import recopt as ro


def lasting(problem, solutions, models):
    return ro.survival(problem, solutions.points[np.isfinite(solutions.cost)], models).mean()


def test_actions_for_other_rows_outlive_other_refits(loans, hardened):
    rows, unseen = loans.refused[40:140], ro.refit(loans.model, loans.X, loans.y, random_state=1)
    before, after = (ro.solve(each, rows) for each in (loans.problem, hardened.problem))
    assert set(after.status) <= {"optimal", "infeasible"}
    assert (
        lasting(loans.problem, before, unseen) < 0.7 < 0.85 < lasting(loans.problem, after, unseen)
    )
    assert (hardened.problem.accepts(loans.X) == loans.problem.accepts(loans.X)).all()


def test_its_figures_are_those_of_the_models_that_chose_nothing(loans, hardened):
    assert sorted(hardened.averaged + hardened.tuned + hardened.measured) == list(range(21))
    before, after = (ro.solve(p, loans.refused[:40]) for p in (loans.problem, hardened.problem))
    measured, kept = [loans.refits[k] for k in hardened.measured], np.isfinite(after.cost)
    figures = [
        lasting(loans.problem, after, measured),
        kept.sum() / np.isfinite(before.cost).sum(),
        after.cost[kept].mean() / before.cost[kept].mean(),
    ]
    assert [hardened.survival, hardened.coverage, hardened.cost_ratio] == pytest.approx(figures)
    assert list(hardened.curve.loc[hardened.margin]) == pytest.approx(figures)
    assert hardened.survival_before == pytest.approx(lasting(loans.problem, before, measured))

    contrary = LogisticRegression().fit(loans.X, 1 - loans.y)
    models = [
        pickle.loads(pickle.dumps(contrary)) if k in hardened.measured else each
        for k, each in enumerate(loans.refits)
    ]
    again = ro.harden(loans.problem, loans.refused[:40], models, survival=0.85)
    assert again.margin == hardened.margin and again.survival < 0.3


def test_it_is_pickled_and_works_in_every_verb(loans, hardened, tmp_path):
    problem, rows = pickle.loads(pickle.dumps(hardened)).problem, loans.refused[:6]
    found, cheapest = ro.solve(hardened.problem, rows), ro.solve(loans.problem, rows)
    for backend in ("search", "enumerate"):
        assert ro.solve(problem, rows, backend=backend).cost == pytest.approx(found.cost)
    assert ro.solve(problem, rows[:1], backend="ortools").cost == pytest.approx(found.cost[:1])
    checked = ro.verify(problem, rows, cheapest.points)
    assert checked.accepted.all() and not checked.allowed[cheapest.cost < found.cost].any()
    assert ro.alternatives(problem, rows[:1], 2)[0].cost == found.cost[0]

    dearer = np.flatnonzero(cheapest.cost < found.cost)[0]
    budget = cheapest.cost[dearer]
    assert "the 8-fit mean" in str(ro.diagnose(problem, rows.iloc[dearer], budget=budget))
    result = ro.audit(problem, rows, budget=budget)
    assert result.ratio.low == np.mean(found.cost <= budget) < np.mean(cheapest.cost <= budget)
    result.to_html(tmp_path / "audit.html", explain=False)
    assert "the 8-fit mean" in (tmp_path / "audit.html").read_text()
    assert len(hardened.plot().axes[0].lines[0].get_xdata()) == len(hardened.curve.dropna())


def test_under_a_policy_only_the_first_model_is_hardened(loans):
    policy = ro.AllOf(ro.AnyOf(loans.problem.policy, ro.new("b") <= 0), ro.new("a") >= 2)
    problem = loans.problem.replace(policy=policy)
    result = ro.harden(problem, loans.X, loans.refits, survival=0.9, max_rows=20)
    assert (result.problem.checks(loans.X) == problem.checks(loans.X)).all(axis=None)
    assert ro.solve(result.problem, {"a": 0, "b": 1, "c": 0})[0].changes == {
        "a": (0, 2),
        "b": (1, 0),
    }
    assert result.survival > 0.85 > result.survival_before


def test_a_black_box_gets_a_margin_of_its_own(loans):
    model = GaussianNB().fit(loans.X, loans.y)
    problem = loans.problem.replace(policy=ro.Accepts(model, 1))
    refits = ro.refit(model, loans.X, loans.y, 8)
    result = ro.harden(problem, loans.X, refits, survival=0.9, max_rows=5)
    assert result.problem.rules[-1] == ro.Ensure(ro.Accepts(model, 1, margin=result.margin))
    assert result.averaged == () and result.survival > result.survival_before


def test_advice_that_lasts_already_is_left_alone(loans):
    result = ro.harden(loans.problem, loans.refused[:20], loans.refits, survival=0.05)
    assert result.problem is loans.problem and result.margin is None and result.cost_ratio == 1


def test_a_survival_out_of_reach_is_answered_with_one_within_it(loans):
    given = loans.problem, loans.refused[:10], loans.refits[:6]
    with pytest.raises(ro.SpecError, match="1 cannot be reached") as error:
        ro.harden(*given, survival=1)
    most = float(str(error.value).split("support is ")[1].split(",")[0])
    assert 0.5 < most < 1 and ro.harden(*given, survival=most).margin > 0


def test_bad_input_is_named(loans):
    X, y, problem, refits = loans.X, loans.y, loans.problem, loans.refits
    with pytest.raises(ro.SpecError, match="share of the refits"):
        ro.harden(problem, X, refits, survival=90)
    with pytest.raises(ro.SpecError, match="at least 3 models.*got 1"):
        ro.harden(problem, X, [loans.model, refits[0], refits[0], refits[0]])
    with pytest.raises(ro.DataError, match="no refused row"):
        ro.harden(problem, X[problem.accepts(X)], refits)
    with pytest.raises(ro.DataError, match="nothing to harden"):
        ro.harden(problem, X, refits[:3], budget=0)
    vote = VotingClassifier([("only", LogisticRegression())]).fit(X, y)
    with pytest.raises(ro.UnsupportedError, match="labels only"):
        ro.harden(ro.Problem(vote, X, target=1), X, refits)


def test_responsiveness_is_the_share_of_the_moves_that_last(loans, hardened):
    rows = loans.refused[:12]
    lines = ro.reasons(hardened.problem, rows).query("reason != 'c'")
    assert lines.responsiveness.between(0, 1, "neither").any()
    for line in lines.itertuples():
        row = rows.loc[[line.row]]
        moves = [value for value in range(10) if value != row[line.reason].item()]
        points = row.iloc[[0] * 9].assign(**{line.reason: moves})
        checked = ro.verify(hardened.problem, row, points)
        assert line.responsiveness == pytest.approx((checked.allowed & checked.accepted).mean())
