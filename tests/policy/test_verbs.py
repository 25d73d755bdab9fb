import json
import pickle
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from joblib import parallel_config
from sklearn.ensemble import IsolationForest
from sklearn.linear_model import LogisticRegression

import recopt as ro
from recopt import new
from recopt.backends.options import Options
from recopt.cli import main
from recopt.results.journal import Journal
from recopt.solving.solve import solve_with


@pytest.fixture(scope="module")
def result(lender):
    problem = lender.problem.replace(rules=[ro.Immutable("home"), ro.Ensure(new("cards") < 3)])
    return ro.audit(problem, lender.X[:24], by="home", backend=ro.backends.Enumerate())


def test_an_audit_counts_the_refusals_of_each_condition(lender, result):
    fails, homeless = ~lender.passes(lender.X[:24]), (lender.X.home[:24] == "none").to_numpy()
    assert np.array_equal(result.solutions.status == "infeasible", homeless)
    assert result.refusals.refused.tolist() == fails.sum(axis=0).tolist()
    assert result.refusals.alone.tolist() == fails[fails.sum(axis=1) == 1].sum(axis=0).tolist()
    assert result.refusals.no_recourse.tolist() == fails[homeless].sum(axis=0).tolist()
    assert f"Refused by debt: {fails[:, 2].sum()} (" in str(result)
    assert result.blockers().freed.to_dict() == {
        "Immutable('home')": homeless.sum(),
        "Ensure(new('cards') < 3)": 0,
    }


def test_an_unreadable_row_fails_no_condition(lender):
    X = lender.X[:2].assign(income=[np.inf, 7], debt=5, home="own")
    result = ro.audit(lender.problem, X, on_error="record", backend="enumerate")
    assert result.failed.debt.tolist() == [False, True]
    assert result.solutions[0].stats.limit == "error"


def test_the_record_keeps_the_policy(lender, result, tmp_path):
    result.to_json(tmp_path / "a.json")
    saved = ro.Audit.from_json(tmp_path / "a.json")
    assert saved.refusals.equals(result.refusals) and str(saved) == str(result)
    assert saved.differences(result.problem, lender.X[:24]) == []
    assert saved.verify(result.problem).holds.all()
    other = LogisticRegression(C=0.01).fit(lender.X[["income", "debt"]], lender.X.income > 3)
    swapped = ro.AllOf(ro.Accepts(other, 1).named("score"), *lender.policy.parts[1:])
    assert saved.differences(result.problem.replace(policy=swapped)) == ["model"]
    looser = ro.AllOf(*lender.policy.parts[:3])
    assert saved.differences(result.problem.replace(policy=looser)) == ["target"]


def test_the_report_words_each_condition(result, tmp_path):
    result.to_html(tmp_path / "a.html")
    page = (tmp_path / "a.html").read_text(encoding="utf-8")
    assert "identity &lt;checks&gt;" in page and "<checks>" not in page
    assert "“home” is rent or own" in page and "After any action, “cards” is below 3." in page


def test_diagnose_and_alternatives(lender, result):
    row = {"income": 7, "debt": 5, "cards": 0, "home": "none"}
    found = ro.diagnose(result.problem, row, backend="enumerate")
    assert found.blocking == [ro.Immutable("home")] and "Refused by: debt; new('home')" in str(
        found
    )
    ways = ro.alternatives(lender.problem, row | {"debt": 3, "income": 3}, backend="enumerate")
    assert list(ways.status) == ["optimal", "optimal", "infeasible"]
    assert lender.passes(ways.points[:2]).all()


@pytest.mark.parametrize("backend", ["growing_spheres", "face_knn", "tweak"])
def test_a_heuristic_takes_a_mixed_policy(lender, backend):
    problem = lender.problem.replace(rules=[ro.Ensure(new("cards") != 1)])
    X = lender.X[~problem.accepts(lender.X)][:20]
    found = ro.compare(problem, X, [backend, "enumerate"], time_limit=0.2)
    solutions = found.solutions[backend]
    acted = solutions.status == "feasible"
    assert acted.mean() >= (1 if backend == "growing_spheres" else 0.2)
    assert (
        lender.passes(solutions.points[acted]).all() and (solutions.points.cards[acted] != 1).all()
    )
    assert (solutions.cost[acted] >= found.optimum[acted] - 1e-9).all()
    assert found.table.violations.tolist() == [0, 0]
    assert solutions[acted][0].stats.limit == "open_bound"


def test_random_search_lands_on_narrow_knock_outs():
    X = pd.DataFrame(np.random.default_rng(0).random((50, 3)), columns=[*"abc"])
    policy = ro.AllOf(new("a").isin([0.43, 0.7]), new("b") > 0.9, new("b") < 0.9001, new("c") > 0.1)
    with pytest.warns(ro.RecoptWarning, match=r"none passes new\('a'\).isin"):
        problem = ro.Problem(policy, X, rules=[ro.MaxChanges(3)], cost=ro.L1())
    solutions = ro.solve(problem, X[:8], backend="growing_spheres")
    assert problem.accepts(solutions.points).all() and "nan" not in str(solutions[0])


def test_gradients_follow_two_models(lender):
    pytest.importorskip("torch")
    second = LogisticRegression().fit(lender.X[["cards"]], lender.X.cards < 2)
    policy = ro.AllOf(ro.Accepts(lender.score, 1), ro.Accepts(second, True), new("home") == "own")
    problem, X = ro.Problem(policy, lender.X), lender.X[:10]
    small = {"steps": 30, "latent": 2}
    for backend in ("wachter", ro.backends.DEAR(**small)):
        assert problem.accepts(ro.solve(problem, X, backend=backend).points).all()
    for backend in (ro.backends.Revise(**small, max_steps=20), ro.backends.CCHVAE(**small)):
        solutions = ro.solve(problem, X, backend=backend)
        assert problem.accepts(solutions.points[solutions.status == "feasible"]).all()
    with pytest.raises(ro.UnsupportedError, match=r"identity <checks> has no gradient.*spheres"):
        ro.solve(lender.problem, X, backend="wachter")


def test_an_outlier_detector_limits_actions(lender):
    columns = ["income", "debt", "cards"]
    detector = IsolationForest(n_estimators=5, random_state=0).fit(lender.X[columns])
    problem = lender.problem.replace(rules=[ro.Ensure(ro.Accepts(detector, 1))])
    solutions = ro.solve(problem, lender.X[:8], backend="enumerate")
    acted = solutions.points[solutions.status == "optimal"]
    assert len(acted) and (detector.predict(acted[columns]) == 1).all()
    assert ro.verify(problem, lender.X[:8], solutions.points).allowed.all()


def test_a_range_stops_at_a_knock_out():
    X = pd.DataFrame({"a": np.linspace(0, 1, 50)})
    model = LogisticRegression(C=100).fit(X, X.a > 0.5)
    problem = ro.Problem(ro.AllOf(ro.Accepts(model, True), new("a") < 0.8), X, cost=ro.L1())
    low, high = ro.solve(problem, X[:1], backend="growing_spheres")[0].ranges["a"]
    assert 0.49 < low < 0.52 and 0.79 < high < 0.8


def test_a_policy_that_nothing_passes_warns(lender):
    with pytest.warns(ro.RecoptWarning, match="none passes rich"):
        ro.Problem(ro.AllOf(lender.policy, (new("income") > 99).named("rich")), lender.X)
    with pytest.warns(ro.RecoptWarning, match="never all at once"):
        lender.problem.replace(policy=ro.AllOf(new("debt") > 2, new("debt") < 2))


def test_the_learners_refuse_by_name(lender):
    X, y = lender.X[["income", "debt"]], lender.X.income > 3
    with pytest.raises(ro.UnsupportedError, match=r"Ensure\(new\('debt'\) < 3\)"):
        ro.RecourseTreeClassifier(rules=[ro.Ensure(new("debt") < 3)]).fit(X, y)
    with pytest.raises(ro.UnsupportedError, match="not the policy"):
        ro.relabel(lender.problem, lender.X, y, budget=1, max_risk=0.1)
    with pytest.raises(ro.SpecError, match="has no target"):
        ro.recourse_scorer(lender.problem)


def test_statistics_outlast_a_journal_and_a_pickle(lender, tmp_path):
    runs = []
    for resume, seconds in ((False, 1e-9), (True, 10)):
        journal = Journal(tmp_path / "j", {}, resume=resume)
        options = Options(time_limit=seconds, journal=journal)
        runs.append(solve_with(lender.problem, lender.X[:6], "enumerate", options))
        journal.close()
    first, again = (
        [s.stats for s in each] for each in (runs[0], pickle.loads(pickle.dumps(runs[1])))
    )
    assert first == again and ro.SolveLimit.TIME in [stats.limit for stats in again]
    proved = ro.solve(lender.problem, lender.X[:6], backend="enumerate")
    assert all(each.stats.work > 0 for each in proved if each.changes)
    assert {each.stats.limit for each in proved} == {ro.SolveLimit.NONE}


def test_the_search_counts_its_work(lender):
    X = lender.X[:12]
    found, listed = (ro.solve(lender.problem, X, backend=name) for name in ("search", "enumerate"))
    assert found.cost == pytest.approx(listed.cost)
    for each in found:
        assert (each.stats.work > 0) == (each.status == "optimal") and each.stats.limit == "none"


def test_a_cluster_takes_a_policy(lender):
    distributed = pytest.importorskip("distributed")
    here = ro.solve(lender.problem, lender.X[:6], backend="enumerate")
    local = {"processes": False, "n_workers": 1, "dashboard_address": None, "host": "127.0.0.1"}
    with distributed.Client(**local, protocol="tcp://"), parallel_config(backend="dask"):
        there = ro.solve(lender.problem, lender.X[:6], backend="enumerate")
    assert there.points.equals(here.points) and list(there.status) == list(here.status)


def test_the_command_names_the_failed_conditions(lender, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("p.pickle").write_bytes(pickle.dumps(lender.problem))
    Path("spec.py").write_text("import pandas\nproblem = pandas.read_pickle('p.pickle')")
    lender.X[:10].to_csv("people.csv", index=False)
    given = ["spec.py", "people.csv", "--backend", "enumerate"]
    run = CliRunner().invoke(main, ["audit", *given, "-o", "a.xlsx", "-o", "a.json"])
    assert run.exit_code == 0 and "Refused by score" in run.output, run.output
    sheets, fails = pd.read_excel("a.xlsx", sheet_name=None), ~lender.passes(lender.X[:10])
    assert sheets["refusals"].refused.tolist() == fails.sum(axis=0).tolist()
    assert sheets["audit"].failed.fillna("").str.contains("debt").tolist() == fails[:, 2].tolist()
    assert json.loads(Path("a.json").read_text())["conditions"][0] == "score"
    assert "Cheapest action" in CliRunner().invoke(main, ["solve", *given]).output
