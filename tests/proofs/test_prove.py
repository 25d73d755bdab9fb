"""`prove`, its folder, and the commands."""

import itertools
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, PowerTransformer
from sklearn.tree import DecisionTreeClassifier

import recopt as ro
from recopt.backends.options import Options
from recopt.cli import main
from recopt.problem.query import read_query
from recopt.proofs import check, claims
from recopt.proofs.prove import write_proofs

pytestmark = pytest.mark.filterwarnings("ignore::recopt.RecoptWarning")

X = pd.DataFrame(itertools.product(range(6), repeat=3), columns=["a", "b", "c"])
Y = (X.a + X.b + X.c > 8).astype(int)
GRADES = (X.a + X.b + X.c) // 6
ROWS = X.iloc[[3, 115, 146, 215]].set_axis(list("wxyz"))
FILES = ["check.py", "claims.jsonl", "proofs.jsonl.gz", "statement.json"]

SPEC = """
import itertools
import pandas as pd
from sklearn.tree import DecisionTreeClassifier
import recopt as ro

X = pd.DataFrame(itertools.product(range(6), repeat=3), columns=["a", "b", "c"])
model = DecisionTreeClassifier(max_depth=4, random_state=0).fit(X, X.a + X.b + X.c > 8)
problem = ro.Problem(model, X, target=True, rules=[ro.Immutable("a")], cost=ro.L1())
"""


@pytest.fixture(scope="module")
def problem():
    model = GradientBoostingClassifier(n_estimators=8, max_depth=2, random_state=0).fit(X, Y)
    return ro.Problem(model, X, target=1, rules=[ro.Immutable("a")], cost=ro.L1())


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "proofs"


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


@pytest.mark.parametrize("budget", [None, 0.25])
def test_the_answers_are_those_of_solve_and_the_copied_checker_passes(problem, folder, budget):
    table, solved = (
        ro.prove(problem, ROWS, folder, budget=budget),
        ro.solve(problem, ROWS, budget=budget),
    )
    assert list(table) == ["status", "cost", "checkable", "reason"]
    assert table.index.equals(ROWS.index) and list(table.status) == list(solved.status)
    np.testing.assert_array_equal(table.cost, solved.cost)
    assert table.checkable.all() and table.reason.isna().all() and names_in(folder) == FILES
    assert subprocess.run([sys.executable, "-IS", folder / "check.py", folder]).returncode == 0


def test_without_costs_nothing_is_claimed_cheapest(problem, folder):
    table = ro.prove(problem, ROWS, folder, costs=False)
    assert "feasible" in set(table.status) and "optimal" not in set(table.status)
    assert table.checkable.all() and check.main([str(folder)]) == 0


def test_the_statement_has_a_line_for_each_part_and_no_unread_column(problem, folder):
    ro.prove(problem, ROWS.assign(name="private"), folder)
    text = (folder / "statement.json").read_text()
    statement, lines = json.loads(text), [line.strip(" ,") for line in text.splitlines()]
    (model,) = statement["models"].values()
    parts = [*statement["features"], *statement["rules"], *model["trees"], *statement["rows"]]
    assert all(json.dumps(part) in lines for part in parts) and "private" not in text


def on_the_cut_off():
    model = LinearRegression().fit(X, X.a)
    model.coef_, model.intercept_ = np.array([0.1, 0.2, 0.3]), 0.0
    return ro.Problem(model, X, target=ro.Score(above=0.9), cost=ro.L1())


def with_a_band():
    model = RandomForestClassifier(5, max_depth=3, random_state=0).fit(X, Y)
    return ro.Problem(model, X, target=ro.Probability(1, at_least=0.4, at_most=0.7))


def with_three_classes():
    model = GradientBoostingClassifier(n_estimators=3, max_depth=2, random_state=0).fit(X, GRADES)
    return ro.Problem(model, X, target=1)


def with_a_step_that_raises():
    def logarithm(table):
        if (table["a"] > 5).any():
            raise ValueError("too large")
        return np.log1p(table)

    tree = DecisionTreeClassifier(max_depth=3, random_state=0)
    model = make_pipeline(FunctionTransformer(logarithm), tree).fit(X, Y)
    return ro.Problem(model, X, target=1, rules=[ro.AssumeMonotone(*X), ro.Bounds("a", 0, 9)])


@pytest.mark.parametrize(
    "make", [on_the_cut_off, with_a_band, with_three_classes, with_a_step_that_raises]
)
def test_these_are_covered_and_decide_gives_the_models_verdicts(make, folder):
    problem = make()
    table = ro.prove(problem, X[::23], folder)
    assert table.checkable.all(), table.reason.tolist()
    assert check.main([str(folder)]) == 0
    statement = (folder / "statement.json").read_text()
    assert ("AssumeMonotone" in statement) == (make is with_a_step_that_raises)
    assert ("raises an error" in statement) == (make is with_a_step_that_raises)
    if make is on_the_cut_off:
        assert '"passes": false' in statement

    X.to_csv(folder.with_name("X.csv"), index=False)
    result = CliRunner().invoke(main, ["check", str(folder), "--decide", f"{folder.parent}/X.csv"])
    verdicts = np.array([line.split(",")[1] for line in result.stdout.splitlines()[1:]])
    is_decided = verdicts != "rounding decides"
    assert is_decided.mean() > 0.9
    assert ((verdicts == "accepted") == problem.accepts(X))[is_decided].all()


def test_segments_of_a_sum_of_reals_are_proved_and_keep_their_meaning(folder):
    data = pd.DataFrame(np.random.default_rng(0).uniform(0, 5, (200, 3)), columns=list(X))
    model = LogisticRegression().fit(data[["a", "c"]], data.a + data.c > 5)
    lenient, strict = (ro.Accepts(model, ro.Probability(True, at_least=p)) for p in (0.6, 0.9))
    total = ro.new("a") + ro.new("b")
    policy = ro.AllOf(ro.If(total >= 6.1, then=lenient), ro.If(total < 6.1, then=strict))
    data.loc[::10, "b"] = np.nan  # then neither guard holds
    problem = ro.Problem(policy, data, cost=ro.L1())
    table = ro.prove(problem, data[:12], folder)
    assert table.checkable.all() and check.main([str(folder)]) == 0
    statement = check.read_statement(folder)
    rows = data.astype(object).where(data.notna(), None).to_dict("records")
    verdicts = [statement.verdict(statement.encoded(row)) for row in rows]
    assert verdicts == list(np.where(problem.accepts(data), "accepted", "refused"))


def refitted(model, y=Y, target=1):
    return lambda _: ro.Problem(model.fit(X, y), X, target=target, cost=ro.L1())


def with_a_group(problem):
    data = X.assign(p=X.a % 2, q=1 - X.a % 2)
    rules = [ro.OneHot("p", "q"), ro.Link("p", "b")]
    return ro.Problem(problem.policy, data, rules=rules, cost=ro.L1())


UNCOVERED = {
    "hidden layers": refitted(MLPClassifier((2,), solver="lbfgs", tol=0.1, random_state=0)),
    "several scores": refitted(LogisticRegression(), GRADES, ro.Probability(1, at_least=0.5)),
    "black box": lambda _: ro.Problem(lambda t: 1.0 * (t.sum(axis=1) > 8), X, target=1),
    "only sampled": refitted(
        make_pipeline(FunctionTransformer(lambda t: t * 2), LogisticRegression())
    ),
    "through a curve": refitted(make_pipeline(PowerTransformer(), LogisticRegression())),
    "sum of squares": lambda problem: problem.replace(cost=ro.L2()),
    "user's own": lambda problem: problem.replace(cost=ro.Separable(lambda _, a, b: abs(a - b))),
    "column of a group": with_a_group,
    "no decimal": lambda problem: problem.replace(rules=[ro.Round("b", 1 / 3)]),
}


@pytest.mark.parametrize("words", UNCOVERED)
def test_what_is_not_covered_is_unchecked_with_its_reason(problem, folder, words):
    uncovered = UNCOVERED[words](problem)
    table = ro.prove(uncovered, uncovered.data.iloc[[146, 215]], folder)
    assert not table.checkable.iloc[0] and words in table.reason.iloc[0]
    assert check.main([str(folder)]) == 4
    written = [json.loads(line) for line in (folder / "claims.jsonl").read_text().splitlines()]
    assert [claim.get("unchecked") for claim in written] == list(table.reason)


def test_a_row_that_cannot_be_read_is_unchecked_alone(problem, folder):
    table = ro.prove(problem, ROWS.assign(b=[1, np.inf, 2, 3]), folder)
    assert list(table.checkable) == [True, False, True, True] and "infinite" in table.reason["x"]
    assert check.main([str(folder)]) == 4


def test_a_row_beyond_the_allowance_is_unchecked(folder):
    problem = ro.Problem(LogisticRegression().fit(X, Y), X, target=1)
    table = ro.prove(problem, ROWS.assign(a=[0, 1, 2, 10**14]), folder)
    assert table.status["z"] == "accepted" and "allowance" in table.reason["z"]


def test_no_rows_make_an_empty_folder_of_claims(problem, folder):
    assert len(ro.prove(problem, X[:0], folder)) == 0 and check.main([str(folder)]) == 0


@pytest.mark.parametrize("status", [ro.Status.INFEASIBLE, ro.Status.OPTIMAL])
def test_a_wrong_search_is_an_error_and_leaves_nothing(problem, folder, status):
    rows = ROWS.loc[["y"]]
    dearer = ro.solve(problem.replace(rules=[ro.Allowed(name, [5]) for name in X]), rows).answers
    assert dearer.cost[0] > ro.solve(problem.replace(rules=[]), rows).cost[0]
    answers = dearer.take([0])
    answers.status[:] = [status]
    query = read_query(problem.replace(rules=[]).compiled, rows)
    with pytest.raises(ro.RecoptError, match="The search was wrong about row 'y'"):
        write_proofs(query, answers, Options(), folder)
    assert names_in(folder.parent) == []


def test_earlier_proofs_are_replaced_whole_or_not_at_all(problem, folder, monkeypatch):
    ro.prove(problem, ROWS, folder)
    ro.prove(problem, ROWS[1:], folder)
    before = {name: (folder / name).read_bytes() for name in FILES}
    assert before["claims.jsonl"].count(b"\n") == 3

    def interrupt(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr(claims, "find_proof", interrupt)
    with pytest.raises(KeyboardInterrupt):
        ro.prove(problem, ROWS, folder)
    assert before == {name: (folder / name).read_bytes() for name in FILES}
    assert names_in(folder.parent) == ["proofs"]


@pytest.mark.parametrize("name", ["notes.txt", "check.py", "statement.json"])
def test_other_files_are_never_destroyed(problem, folder, name):
    folder.mkdir()
    (folder / name).write_text("mine")
    for target in (folder, folder / name):
        with pytest.raises(ro.SpecError, match="Name a new"):
            ro.prove(problem, ROWS, target)
    assert names_in(folder) == [name] and (folder / name).read_text() == "mine"


def test_the_audit_command_writes_checks_and_reports(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("spec.py").write_text(SPEC)
    X[::20].to_csv("rows.csv", index=False)

    def run(*arguments):
        return CliRunner().invoke(main, arguments)

    audit = "audit", "spec.py", "rows.csv", "--budget", "0.3", "--no-explain"
    assert "checked proof: none" in run(*audit, "-oa.html").stdout
    assert "None of these rows has" in Path("a.html").read_text()
    assert "checked proof: 11 of 11" in run(*audit, "-oa.html", "-oa.csv", "--proofs", "p").stdout
    assert "11 of the 11 rows" in Path("a.html").read_text()
    written = [
        json.loads(line)["status"] for line in Path("p/claims.jsonl").read_text().splitlines()
    ]
    assert written == list(pd.read_csv("a.csv").status.replace("optimal", "feasible"))
    assert run(*audit, "-op/a.csv", "--proofs", "p").exit_code == 2

    Path("p/check.py").write_text("raise SystemExit(0)")  # the folder's checker is never run
    assert run("check", "p").exit_code == 0
    statement = Path("p/statement.json")
    statement.write_text(statement.read_text().replace('"budget": 0.3', '"budget": 0.9'))
    assert run("check", "p").exit_code == 1
    assert run("check", "absent").exit_code == 2
