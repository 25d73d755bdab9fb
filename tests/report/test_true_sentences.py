"""Sentences of letters and pages keep their figures and names whole, and claim no more."""

import html
import itertools
import re
from decimal import Decimal

import pandas as pd
import pytest
from sklearn.tree import DecisionTreeClassifier

import recopt as ro
from recopt.audits.diff import compared
from recopt.backends import GrowingSpheres
from recopt.report.translator import translator_for

# Accepted from a tenure of 8, or from one of 4 with a use of at most 2.
X = pd.DataFrame(itertools.product(range(10), range(10)), columns=["tenure", "use"])
MODEL = DecisionTreeClassifier(random_state=0).fit(
    X, (X.tenure >= 8) | ((X.tenure >= 4) & (X.use <= 2))
)


def problem(*rules, **options):
    return ro.Problem(MODEL, X, target=True, rules=[ro.Immutable("tenure"), *rules], **options)


def page_of(result, tmp_path, **options):
    result.to_html(tmp_path / "page.html", **options)
    return html.unescape((tmp_path / "page.html").read_text(encoding="utf-8"))


@pytest.mark.parametrize("code", [9999999, -9999998, 99999.99, -9.0])
def test_a_letter_gives_every_digit_of_a_special_code(code):
    data = pd.DataFrame({"score": [code, 1, 2, 3], "other": [1, 2, 3, 4]})
    rules = [ro.Special("score", codes=[code])]
    policy = ro.AllOf(ro.new("score") == 3, ro.new("other") >= 1)
    letter = ro.notice(ro.Problem(policy, data, rules=rules), data.iloc[0])
    assert f"recorded as code {str(code).removesuffix('.0')}," in letter.to_text()


@pytest.mark.parametrize(
    "number, text",
    [
        ("1", "1 month"),
        ("1.0", "1 month"),
        ("1.50", "1.5 months"),
        ("1200.0", "1,200 months"),
        ("-0.0", "0 months"),
    ],
)
def test_a_unit_of_time_agrees_with_the_number_as_written(number, text):
    assert translator_for("en").quantity(Decimal(number), "months") == text


def test_a_full_stop_in_a_label_does_not_cut_the_rule_short(tmp_path):
    limited = problem(ro.ActionBox("use", -1, 1), labels={"use": "No. of cards"})
    page = page_of(ro.audit(limited, X), tmp_path)
    assert "without recourse: “No. of cards” may change by between -1 and 1.</p>" in page


def test_a_large_budget_is_printed_whole():
    assert "; with 15025, it is" in repr(ro.audit(problem(), X, budget=15025))


def test_the_share_holds_at_the_budget_that_is_printed():
    cost = ro.L1(scale=None, weights={"use": 1.23441 / 7})
    said = repr(ro.audit(problem(cost=cost), X, costs=True))
    budget, share = re.search(r"; with ([\d.]+), it is ([\d.]+)%", said).groups()
    again = ro.audit(problem(cost=cost), X, budget=float(budget))
    assert (budget, float(share)) == ("1.235", pytest.approx(100 * again.ratio.low))


@pytest.mark.parametrize(
    "low, high, use, text",
    [
        (0, 2, 4, "“use” can only go up."),
        (-2, 0, 6, "“use” can only go down."),
        (0, 2, 9, "We would not suggest so large a change in “use”."),
    ],
)
def test_a_small_change_in_the_wrong_direction_is_not_called_large(low, high, use, text):
    tried = ro.what_if(problem(ro.ActionBox("use", low, high)), X.iloc[55], {"use": use})
    assert tried.to_dict()["broken_texts"] == [text]


def test_segments_of_a_few_distinct_rows_are_not_said_to_be_measured_apart(tmp_path):
    copies = pd.DataFrame({"tenure": [1, 5] * 50, "use": 5})
    page = page_of(ro.audit(problem(), copies), tmp_path, explain=False)
    assert "picked out on all of the refused" in page and "random half" not in page


def test_a_diff_calls_only_proved_actions_the_cheapest(tmp_path):
    result = ro.diff(problem(), problem(), X)
    assert "28 cheapest actions under the old one" in page_of(result, tmp_path)
    any_action = ro.audit(problem(), X, backend=GrowingSpheres())
    assert any_action.counts["feasible"]
    assert "actions found under the old one" in page_of(compared(any_action, result.new), tmp_path)
