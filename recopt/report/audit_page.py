"""An audit as one page, for readers who will not run it."""

from typing import Any

import numpy as np
import pandas as pd

from recopt.audits.audited import AuditedRows
from recopt.audits.causes import BUDGET
from recopt.audits.default_bounds import ALL_DEFAULT_BOUNDS
from recopt.audits.guarantees import Range, percent
from recopt.audits.lifting import Lifter
from recopt.files import Destination, checked_destination
from recopt.report.curve import curve_figure, svg
from recopt.report.groups import group_lines, group_names, grouping_in_words
from recopt.report.pages import write_page
from recopt.report.words import action_in_words, condition_in_words, rule_in_words, target_in_words
from recopt.results.answers import Status
from recopt.spec.conditions import AnyOf, top_level

_MOST_BARS, _MOST_ROWS_NAMED, _MOST_REASONS = 15, 100, 5


def write_audit_page(audit: AuditedRows, path: Destination, title: str, explain: bool) -> None:
    checked_destination(path)
    counts, rows, labels = audit.counts, len(audit.X), audit.problem.labels
    tally = {
        "rows": rows,
        "accepted": counts[Status.ACCEPTED],
        "refused": rows - counts[Status.ACCEPTED],
        "recourse": counts[Status.OPTIMAL] + counts[Status.FEASIBLE],
        "none_proved": counts[Status.INFEASIBLE],
        "undecided": counts[Status.UNKNOWN],
    }
    within = "" if audit.budget is None else f" within a budget of {audit.budget:g}"
    without = audit.X.index[audit.solutions.status == Status.INFEASIBLE]
    decider = "model" if audit.failed is None else "policy"
    values = tally | {
        "audit": audit,
        "title": title,
        "record": audit.record,
        "within": within,
        "finding": _finding(tally, within, decider),
        "confidence": f"{audit.confidence * 100:g}%",
        "curve": svg(curve_figure(audit)) if rows else "",
        "by": grouping_in_words(audit.by, labels),
        "groups": _groups(audit) if audit.by is not None and rows else [],
        "gap": _gap(audit),
        "weighted": audit.weights is not None,
        "features": _features(audit) if explain and tally["recourse"] else [],
        "blockers": _blockers(audit) if explain and tally["none_proved"] else [],
        "named": [str(name) for name in without[:_MOST_ROWS_NAMED]],
        "reasons": _reasons(audit),
        "rules": [
            (rule_in_words(rule, labels), repr(rule))
            for rule in (*audit.problem.assumed, *audit.problem.rules)
        ],
        "target": target_in_words(audit.problem.target),
        "conditions": _conditions(audit),
        "needs_one": isinstance(audit.problem.policy, AnyOf),
        "decider": decider,
    }
    write_page("audit.html", path, values)


def _finding(tally: dict[str, int], within: str, decider: str) -> str:
    refused, none, undecided = tally["refused"], tally["none_proved"], tally["undecided"]
    if not tally["rows"]:
        return "There are no rows to audit."
    if not refused:
        return f"The {decider} refuses none of these people."
    people = f"the {refused:,} people refused" if refused > 1 else "the 1 person refused"
    if none:
        least, verb = "At least " if undecided else "", "has" if none == 1 else "have"
        return f"{least}{none:,} of {people} {verb} no way to be accepted{within}."
    if undecided:
        return f"For {undecided:,} of {people}, it is not known whether there is a way out{within}."
    return f"Everyone who is refused has a way to be accepted{within}."


def _conditions(audit: AuditedRows) -> list[dict[Any, Any]]:
    """A policy's top-level conditions in words, with how many people each refuses."""
    named, lines = top_level(audit.problem.policy), []
    for name, counts in audit.refusals.to_dict("index").items():
        words = condition_in_words(named[str(name)], audit.problem.labels)
        lines.append({**counts, "name": named[str(name)].label, "words": words})
    return lines


def _groups(audit: AuditedRows) -> list[dict[str, Any]]:
    """The largest groups, in their own order."""
    pairs = ("ratio", "ratio_refused", "interval")
    return [
        line | {pair: Range(line[f"{pair}_low"], line[f"{pair}_high"]) for pair in pairs}
        for line in group_lines(audit.groups, audit.groups["rows"], audit.problem.labels)
    ]


def _gap(audit: AuditedRows) -> str:
    gap, interval, table = audit.gap, audit.gap_interval, audit.groups
    if np.isnan(gap.low):
        return ""
    ends = [table["ratio_high"].argmin(), table["ratio_low"].argmax()]
    worst, best = group_names(table.index[ends], audit.problem.labels)
    text = f"The gap between the best and the worst group is {_points(gap)} percentage points"
    if gap.low > 0:
        text += f": “{worst}” does worst and “{best}” best"
    if audit.scope == "sample":
        return f"{text}."
    verdict = "chance does not explain it" if interval.low > 0 else "chance alone could explain it"
    verdict = f", so {verdict}" if gap.low > 0 else ""
    return f"{text}. In the population it may be {_points(interval)} points{verdict}."


def _points(pair: Range) -> str:
    return percent(pair).replace("%", "")


def _features(audit: AuditedRows) -> list[dict[Any, Any]]:
    table = audit.features().head(_MOST_BARS)
    labels, bundles = audit.problem.labels, audit.problem.compiled.space.bundles
    words = {repr(bundle.rule): action_in_words(bundle.rule, labels) for bundle in bundles}
    names = [words.get(name) or str(labels.get(name, name)) for name in table.index]
    return table.assign(name=names).to_dict("records")


def _blockers(audit: AuditedRows) -> list[dict[Any, Any]]:
    table, labels = audit.blockers().head(_MOST_BARS), audit.problem.labels
    lifter = Lifter(audit.problem)
    words = {repr(rule): rule_in_words(rule, labels) for rule in lifter.rules}
    remedy = "That is the default, from the reference data; stated bounds replace it."
    words |= {repr(each): f"{rule_in_words(each, labels)} {remedy}" for each in lifter.defaults}
    words[ALL_DEFAULT_BOUNDS] = f"Every number stays within its usual range. {remedy}"
    words[BUDGET] = f"An action may cost at most {audit.budget}."
    return table.assign(name=[words[rule] for rule in table.index]).to_dict("records")


def _reasons(audit: AuditedRows) -> list[tuple[Any, int]]:
    reasons = audit.solutions.answers.reason[audit.solutions.status == Status.UNKNOWN]
    return list(pd.Series(reasons, dtype=object).value_counts().head(_MOST_REASONS).items())
