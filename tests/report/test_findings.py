import html
import json
import re
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy.stats import fisher_exact

import recopt as ro
from recopt.cli.main import main

# Accepted from a tenure of 8. Only `use` can change, which helps from a tenure of 4.
SPEC = """
import itertools
import pandas as pd
from sklearn.tree import DecisionTreeClassifier
import recopt as ro

X = pd.DataFrame(itertools.product(range(10), range(10)), columns=["tenure", "use"])
good = (X.tenure >= 8) | ((X.tenure >= 4) & (X.use <= 2))
model = DecisionTreeClassifier(random_state=0).fit(X, good)
problem = ro.Problem(model, X, target=True, rules=[ro.Immutable("tenure")])
"""
ACCEPTED, RECOURSE, NONE = 9, 5, 1  # tenures


@pytest.fixture(scope="module")
def problem():
    names = {}
    exec(SPEC, names)
    return names["problem"]


def people(**groups):
    """For each group, so many who are accepted, who have recourse, and who have none."""
    tables = [
        pd.DataFrame({"tenure": np.repeat([ACCEPTED, RECOURSE, NONE], counts), "use": 5, "g": name})
        for name, counts in groups.items()
    ]
    return pd.concat(tables, ignore_index=True)


@pytest.fixture
def claims(tmp_path):
    """The sentences of an audit's page by their ids, and its whole text under "page"."""

    def read(result, **options):
        result.to_html(tmp_path / "page.html", **{"explain": False} | options)
        return sentences_in(tmp_path / "page.html")

    return read


def sentences_in(path):
    page = path.read_text(encoding="utf-8")
    found = re.findall(r'class="finding" id="(\w+)".*?class="claim">(.*?)</p>', page, re.S)
    found += [("outcome", re.search("<h1>(.*?)</h1>", page)[1]), ("page", page.split("<body>")[1])]
    assert not re.search(r"\b(nan|inf|chance|no gap)\b", found[-1][1].split('id="limits"')[0])
    return {key: html.unescape(text) for key, text in found}


def test_equal_recourse_is_not_significant_though_approval_differs(problem, claims):
    said = claims(ro.audit(problem, people(a=(800, 100, 100), b=(400, 300, 300)), by="g"))
    assert "40.0% in “b” are accepted against 80.0% in “a”; that gap is signif" in said["approval"]
    assert (
        "50.0% in “b” have recourse against 50.0% in “a”; the groups were not" in said["recourse"]
    )


def test_17_against_80_percent_is_a_gap(problem, claims):
    said = claims(ro.audit(problem, people(a=(880, 20, 100), b=(500, 400, 100)), by="g"))
    assert said["recourse"] == (
        "Among the refused, 80.0% in “b” have recourse against 16.7% in “a”; that gap is "
        "significant (p < 0.001)."
    )


def test_a_p_value_of_one_percent_is_significant(problem, claims):
    result = ro.audit(problem, people(a=(0, 300, 200), b=(0, 260, 240)), by="g")
    p_value = fisher_exact([[300, 200], [260, 240]]).pvalue
    assert f"that gap is significant (p = {p_value:.3f})" in claims(result)["recourse"]
    stricter = ro.audit(problem, result.X.assign(g=result.by), by="g", confidence=0.999)
    said = claims(stricter)
    assert "not shown to differ" in said["recourse"]
    assert "too few" not in said["page"].split('id="approval"')[1]


def test_the_median_cost_counts_those_without_recourse(problem, claims):
    X = people(a=(0, 90, 10), b=(0, 20, 70))
    X.loc[X.g == "b", "use"] = 3  # the few in b who have recourse have it cheaply
    result = ro.audit(problem, X, by="g", costs=True)
    assert result.groups.median_cost["b"] < result.groups.median_cost["a"]
    assert "is out of reach in “b” against 0.3 in “a”" in claims(result)["burden"]


def test_controls_and_the_reference_are_passed_on(problem, claims):
    X = people(a=(0, 150, 50), b=(0, 50, 140)).assign(new=lambda X: X.tenure == NONE)
    result = ro.audit(problem, X, by="g")
    assert "that gap is significant" in claims(result)["recourse"]
    said = claims(result, controls="new", reference="b")["recourse"]
    assert "against 26.3% in “b”; for people alike in new, the groups were not shown" in said
    with pytest.raises(ro.SpecError, match="no groups"):
        claims(ro.audit(problem, X), reference="b")


def test_being_held_out_is_a_guess_unless_it_was_stated(problem, claims, tmp_path):
    guessed = ro.audit(problem, problem.data)
    assert "may not be held out (a guess" in str(guessed)
    assert "our guess" in claims(guessed)["page"]
    stated = ro.audit(problem, problem.data, held_out=False)
    assert "declared not held out" in str(stated) and "guess" not in claims(stated)["page"]
    path = tmp_path / "record.json"
    for result in (guessed, stated):
        result.to_json(path)
        assert str(ro.Audit.from_json(path)) == str(result)
    older = json.loads(path.read_text())
    del older["scope_guessed"]
    path.write_text(json.dumps(older))
    assert "may not be held out, so" in str(ro.Audit.from_json(path))


def test_the_page_says_who_and_why_before_any_id(problem, claims):
    X = problem.data.sample(2000, replace=True, random_state=0).reset_index(drop=True)
    X["use"] += np.random.default_rng(0).random(2000).round(3) / 4
    free = ro.Problem(problem.model, X, target=True)
    said = claims(ro.audit(free, X.rename("id{}".format), budget=0.05), explain=True)
    assert "fare worst where" in said["segments"]
    assert said["over_budget"].startswith("The budget alone shuts out “tenure”")
    questions = re.findall("<h2>(.*?)</h2>", said["page"])[:4]
    assert questions == ["Who has no recourse?", "Why?", "Is it unfair?", "What should we change?"]
    assert re.search(r"id\d|sha256", said["page"]).start() > said["page"].index('id="record"')


@pytest.mark.parametrize(
    ("groups", "topic", "words"),
    [
        ({"a": (0, 0, 0)}, "outcome", "There are no rows"),
        ({"a": (9, 0, 0), "b": (9, 0, 0)}, "outcome", "refuses none of these people"),
        ({"a": (5, 5, 5)}, "uncompared", "one group, “a”"),
        ({"a": (5, 9, 9), "b": (9, 0, 0)}, "recourse", "Nobody in “b” is refused"),
        ({"a": (5, 9, 9), "b": (1, 1, 1)}, "recourse", "too few to tell"),
        ({"a": (0, 0, 1), "b": (1, 0, 0)}, "outcome", "1 of the 1 person refused has no way"),
        ({f"g{k}": (2, 2, 2) for k in range(201)}, "uncompared", "201 groups were not compared"),
        ({f"g{k}": (1, 9, 1) for k in range(44)} | {"z": (0, 0, 10)}, "recourse", "0% in “z”"),
    ],
)
def test_unusual_audits_read_truly(problem, claims, groups, topic, words):
    result = ro.audit(problem, people(**groups), by="g", costs=True)
    said = claims(result, explain=True)
    assert words in said[topic] and said[topic] in str(result)


def test_weights_and_undecided_rows(problem, claims):
    X = people(a=(10, 30, 10), b=(10, 10, 20)).astype({"use": float})
    X.loc[49, "use"] = np.inf
    weights = np.where(X.tenure == RECOURSE, 3, 1)
    result = ro.audit(problem, X, by="g", weights=weights, on_error="record", costs=True)
    said = claims(replace(result, unreadable=np.zeros(90, dtype=bool)))  # as if time had run out
    assert said["outcome"].startswith("At least 29 of the 70")
    assert said["recourse"].startswith(
        "By weight: among the refused, 60.0% in “b” have recourse against 90.0% to 91.0% in “a”"
    )


def test_unreadable_rows_are_neither_accepted_nor_refused(problem, claims, tmp_path):
    X = people(a=(50, 30, 20), b=(50, 30, 20))
    unreadable = people(b=(80, 0, 0)).assign(use=np.inf)
    settings = {"by": "g", "costs": True, "on_error": "record"}
    result = ro.audit(problem, pd.concat([X, unreadable], ignore_index=True), **settings)
    readable = ro.audit(problem, X, **settings)
    pd.testing.assert_frame_equal(result.disparity(), readable.disparity())
    assert result.groups.burden_high.equals(readable.groups.burden_high)
    assert (result.ratio, result.ratio_refused) == ((160 / 280, 240 / 280), (0.6, 0.6))
    said = claims(result)
    assert said["outcome"].startswith("40 of the 100 people refused have no way")
    assert "80 rows that could not be read" in said["outcome"]
    assert "50.0% in “b” are accepted against 50.0%" in said["approval"]
    assert '180</td>\n<td class="num">50</td>' in said["page"]

    path = tmp_path / "record.json"
    result.to_json(path)
    printed = re.sub(".*fare worst.*\n", "", str(result))  # a record has no segments
    assert str(ro.Audit.from_json(path)) == printed
    older = json.loads(path.read_text().replace('"unreadable": true, ', ""))
    older["format_version"] = 2
    older["summary"]["ratio_refused"] = {"low": 60 / 180, "high": 140 / 180}
    path.write_text(json.dumps(older))
    assert str(ro.Audit.from_json(path)) == printed


def test_a_whole_group_or_table_may_be_unreadable(problem, claims):
    X = people(a=(5, 9, 9), b=(30, 0, 0))
    X["use"] = np.where(X.g == "b", np.inf, X.use)
    said = claims(ro.audit(problem, X, by="g", costs=True, on_error="record"))
    assert said["approval"].startswith("No row in “b” could be read")
    said = claims(ro.audit(problem, X.assign(use=np.inf), by="g", on_error="record"))
    assert said["outcome"] == "No row could be read."


def test_only_a_plain_percentile_shift_is_explained_as_one(problem, claims):
    shift = ro.MaxPercentileShift()
    for cost in (shift, 2 * shift, shift + ro.L0(), shift.with_weight("use", 2), ro.L1()):
        page = claims(ro.audit(problem.replace(cost=cost), people(a=(1, 0, 0))))["page"]
        assert ("moves past more than 10%" in page) == (cost is shift)


@pytest.fixture
def command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("spec.py").write_text(SPEC)
    X = people(a=(20, 150, 50), b=(20, 50, 140)).replace({"b": "=1+1"})
    # As text, each amount would be a level of its own, and no two rows would be alike.
    X["pay"] = [f"${1000 * tenure + k:,}.50" for k, tenure in enumerate(X.tenure)]
    X.rename_axis("id").rename(lambda k: 429 - k).to_csv("people.csv")
    return lambda *more: CliRunner().invoke(main, ["audit", "spec.py", "people.csv", *more])


def test_the_page_the_terminal_and_the_workbook_agree(command):
    comparison = ["--by", "g", "--reference", "=1+1", "--control", "pay", "--id", "id"]
    run = command(*comparison, "--budget", "0.5", "--costs", "-oa.html", "-oa.xlsx")
    assert run.exit_code == 0, run.output
    said = sentences_in(Path("a.html"))
    del said["page"]
    sheets = pd.read_excel("a.xlsx", None)
    assert sorted(sheets["findings"]["finding"]) == sorted(said.values())
    assert all(sentence in run.stdout for sentence in said.values())
    assert "in “=1+1”; for people alike in pay, " in said["recourse"]
    assert "“tenure” weighs most" in said["barriers"]
    assert list(sheets["recourse"]["group"]) == ["=1+1", "a"]


def test_data_files_alone_take_no_further_solving(command):
    assert "weighs most" not in command("-oa.csv").stdout
    assert "weighs most" in command("-oa.csv", "--explain").stdout


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["--reference", "a"], "Add --by"),
        (["--by", "g", "--reference", "c"], "Name one of '=1+1', 'a'"),
        (["--by", "g", "--control", "g"], "Leave it out of controls"),
        (["--by", "g", "--control", "py"], "Did you mean 'pay'"),
    ],
)
def test_a_wrong_comparison_is_refused_before_solving(command, arguments, complaint):
    run = command(*arguments, "-oa.json")
    assert run.exit_code == 2 and complaint in run.stderr
    assert not list(Path().glob("a.json*"))
