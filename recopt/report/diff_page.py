"""The change between two versions of a problem as one page."""

from typing import Any

import numpy as np
import pandas as pd

from recopt.audits.audited import AuditedRows
from recopt.audits.changes import Changes
from recopt.audits.grouping import Groups
from recopt.audits.guarantees import Range
from recopt.files import Destination, checked_destination
from recopt.report.groups import group_lines, group_names, grouping_in_words
from recopt.report.pages import write_page
from recopt.report.words import condition_in_words, rule_in_words, target_in_words
from recopt.results.answers import Status

_MOST_ROWS_NAMED, _MOST_REASONS = 50, 5


def write_diff_page(diff: Changes, path: Destination, title: str) -> None:
    checked_destination(path)
    old, new, moves = diff.old, diff.new, diff.transitions
    kinds = ("lost", "gained", "undecided", "may_have_lost", "advised", "held")
    tally = {kind: int(getattr(diff, kind).sum()) for kind in kinds} | {"rows": len(old.X)}
    within = "" if old.budget is None else f" within a budget of {old.budget:g}"
    shown = [kind for kind in moves.index if kind != "undecided" or tally["undecided"]]
    values = tally | {
        "diff": diff,
        "title": title,
        "within": within,
        "finding": _finding(tally, within),
        "kept": int(moves.iloc[:2, :2].to_numpy().sum()),
        "never": int(moves.loc["none", "none"]),
        "moves": moves.loc[shown, shown].to_dict("index"),
        "forbidden": int(np.count_nonzero(diff.held & ~diff.allowed)),
        "by": grouping_in_words(old.by, new.problem.labels),
        "groups": _groups(diff) if old.by is not None and tally["rows"] else [],
        "losers": _losers(diff),
        "accepted_when": [_acceptance(each) for each in (old, new)],
        "removed": _rules_only_in(old, new),
        "added": _rules_only_in(new, old),
        "reasons": _reasons(diff),
    }
    write_page("diff.html", path, values)


def _finding(tally: dict[str, int], within: str) -> str:
    rows, lost, doubtful = tally["rows"], tally["lost"], tally["may_have_lost"]
    if not rows:
        return "There are no rows to compare."
    people = f"{rows:,} people" if rows > 1 else "1 person"
    if lost:
        least, verb = "At least " if doubtful else "", "loses" if lost == 1 else "lose"
        return f"{least}{lost:,} of {people} {verb} their way to be accepted{within}."
    if doubtful:
        return (
            f"For {doubtful:,} of {people}, it is not known whether they lose their way to be "
            f"accepted{within}."
        )
    return f"Nobody among {people} loses their way to be accepted{within}."


def _groups(diff: Changes) -> list[dict[str, Any]]:
    """Those that lose the most rows, then the largest, in their own order."""
    table = diff.groups
    importance = table["lost"] + table["rows"] / (table["rows"].max() + 1)
    return [
        line | {v: Range(line[f"{v}_ratio_low"], line[f"{v}_ratio_high"]) for v in ("old", "new")}
        for line in group_lines(table, importance, diff.new.problem.labels)
    ]


def _losers(diff: Changes) -> list[dict[str, Any]]:
    at = np.flatnonzero(diff.lost)[:_MOST_ROWS_NAMED]
    old, failed = diff.old, diff.new.failed
    groups = Groups.of(old.by, len(old.X))
    names = group_names(groups.index[groups.codes[at]], diff.new.problem.labels)
    return [
        {
            "name": str(old.X.index[k]),
            "group": group,
            "cost": None if old.solutions.status[k] == Status.ACCEPTED else old.solutions.cost[k],
            "fails": [] if failed is None else list(failed.columns[failed.iloc[k].to_numpy()]),
        }
        for k, group in zip(at, names, strict=True)
    ]


def _acceptance(audit: AuditedRows) -> str:
    problem = audit.problem
    if problem.target is None:
        return condition_in_words(problem.policy, problem.labels)
    return target_in_words(problem.target)


def _rules_only_in(audit: AuditedRows, other: AuditedRows) -> list[str]:
    problem, known = audit.problem, set(other.record["rules"])
    rules = (*problem.assumed, *problem.rules)
    return [rule_in_words(r, problem.labels) for r in rules if repr(r) not in known]


def _reasons(diff: Changes) -> list[tuple[Any, int]]:
    old, new = diff.old.solutions, diff.new.solutions
    reasons = np.where(new.status == Status.UNKNOWN, new.answers.reason, old.answers.reason)
    counts = pd.Series(reasons[diff.undecided], dtype=object).value_counts()
    return list(counts.head(_MOST_REASONS).items())
