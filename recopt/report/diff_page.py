"""The change between two versions of a problem as one page."""

from typing import Any

import numpy as np

from recopt.audits.audited import AuditedRows
from recopt.audits.budgets import within_budget
from recopt.audits.changes import ComparedAudits
from recopt.audits.grouping import Groups
from recopt.audits.guarantees import Range
from recopt.files import Destination, checked_destination
from recopt.report.groups import group_lines, group_names, grouping_in_words
from recopt.report.pages import commonest_reasons, write_page
from recopt.report.words import condition_in_words, rule_in_words, target_in_words
from recopt.results.answers import Status

_MOST_ROWS_NAMED = 50
_COUNTED = (
    *("lost", "gained", "undecided", "may_have_lost", "may_have_gained"),
    *("newly_refused", "newly_accepted", "advised", "held"),
)


def write_diff_page(diff: ComparedAudits, path: Destination, title: str) -> None:
    """Write to `path` who loses and who gains recourse, and what changed in the problem."""
    checked_destination(path)
    old, new = diff.old, diff.new
    moves = diff.transitions  # counts of rows, by their old outcome and their new one
    tally = {kind: int(getattr(diff, kind).sum()) for kind in _COUNTED} | {"rows": len(old.X)}
    within = within_budget(old.budget)
    shown = [kind for kind in moves.index if kind != "undecided" or tally["undecided"]]
    with_a_way = ["accepted", "recourse"]
    values = tally | {
        "diff": diff,
        "title": title,
        "within": within,
        "finding": _finding(diff, tally, within),
        "kept": int(moves.loc[with_a_way, with_a_way].to_numpy().sum()),
        "never": int(moves.loc["none", "none"]),
        "moves": moves.loc[shown, shown].to_dict("index"),
        "forbidden": int(np.count_nonzero(diff.held & ~diff.allowed)),
        "are_cheapest": old.counts[Status.FEASIBLE] == 0,
        "by": grouping_in_words(old.by, new.problem.labels),
        "groups": _groups(diff) if old.by is not None and tally["rows"] else [],
        "losers": _losers(diff),
        "newly_refused_names": list(map(str, old.X.index[diff.newly_refused][:_MOST_ROWS_NAMED])),
        "refusing_conditions": _refusing_conditions(diff),
        "each_once": _each_once,
        "accepted_when": [_acceptance(each) for each in (old, new)],
        "removed": _rules_only_in(old, new),
        "added": _rules_only_in(new, old),
        "reasons": _undecided_reasons(diff),
    }
    write_page("diff.html", path, values)


def _finding(diff: ComparedAudits, tally: dict[str, int], within: str) -> str:
    """The page's headline: how many people lose and gain a way, and the verdict on that."""
    rows, lost, gained = tally["rows"], tally["lost"], tally["gained"]
    doubtful = tally["may_have_lost"]
    if not rows:
        return "There are no rows to compare."
    people = f"{rows:,} people" if rows > 1 else "1 person"
    way = f"their way to be accepted{within}"
    if lost:
        at_least = "At least " if doubtful else ""
        losses = f"{at_least}{lost:,} of {people} {'loses' if lost == 1 else 'lose'} {way}"
    elif doubtful:
        losses = f"For {doubtful:,} of {people}, it is not known whether they lose {way},"
    else:
        losses = f"Nobody among {people} loses {way}"
    if gained:
        at_least = "at least " if tally["may_have_gained"] else ""
        gains = f"{at_least}{gained:,} {'gains' if gained == 1 else 'gain'} one"
    elif tally["may_have_gained"]:
        gains = "nobody is proved to gain one"
    else:
        gains = "nobody gains one"
    if not (lost or gained or tally["undecided"]):  # there is nothing to test
        return f"{losses}, and {gains}."
    return f"{losses} and {gains}, so {diff._verdict_in_words}."


def _groups(diff: ComparedAudits) -> list[dict[str, Any]]:
    """A line for each of the groups with the most losses and new refusals."""
    table = diff.groups
    # The second term is below 1, so a group's size only decides between equal losses.
    harm = table["lost"] + table["newly_refused"]
    importance = harm + table["rows"] / (table["rows"].max() + 1)
    lines = group_lines(table, importance, diff.new.problem.labels)
    longest = max(max(line["lost"], line["gained"]) / line["rows"] for line in lines) or 1
    for line in lines:
        for kind in ("lost", "gained"):
            line[f"{kind}_bar"] = line[kind] / line["rows"] / longest
        for version in ("old", "new"):
            line[version] = Range(line[f"{version}_ratio_low"], line[f"{version}_ratio_high"])
            if diff.new.has_costs:
                ends = (line[f"{version}_burden_{end}"] for end in ("low", "high"))
                line[f"{version}_burden"] = [None if end == np.inf else end for end in ends]
    return lines


def _losers(diff: ComparedAudits) -> list[dict[str, Any]]:
    """The first rows that lose recourse, with their old cost and the conditions they now fail."""
    positions = np.flatnonzero(diff.lost)[:_MOST_ROWS_NAMED]
    old = diff.old
    failed = diff.new.failed
    groups = Groups.of(old.by, len(old.X))
    names = group_names(groups.index[groups.codes[positions]], diff.new.problem.labels)
    lines = []
    for k, group in zip(positions, names, strict=True):
        cost = None if old.solutions.status[k] == Status.ACCEPTED else old.solutions.cost[k]
        fails = [] if failed is None else list(failed.columns[failed.iloc[k].to_numpy()])
        lines.append({"name": str(old.X.index[k]), "group": group, "cost": cost, "fails": fails})
    return lines


def _refusing_conditions(diff: ComparedAudits) -> list[tuple[Any, int]]:
    """The conditions of the new policy that newly refused rows fail, the commonest first."""
    if diff.new.failed is None:
        return []
    counts = diff.new.failed[diff.newly_refused].sum()
    return list(counts[counts > 0].sort_values(ascending=False, kind="stable").items())


def _each_once(listed: str) -> str:
    """A record lists a model for each of its places in a policy. This drops the repeats."""
    return "; ".join(dict.fromkeys(listed.split("; ")))


def _acceptance(audit: AuditedRows) -> str:
    """What gets a row accepted, in words."""
    problem = audit.problem
    if problem.target is None:
        return condition_in_words(problem.policy, problem.labels)
    return target_in_words(problem.target)


def _rules_only_in(audit: AuditedRows, other: AuditedRows) -> list[str]:
    """The rules that `audit` has and `other` lacks, in words."""
    problem = audit.problem
    others = set(other.record["rules"])
    rules = (*problem.assumed, *problem.rules)
    return [rule_in_words(rule, problem.labels) for rule in rules if repr(rule) not in others]


def _undecided_reasons(diff: ComparedAudits) -> list[tuple[Any, int]]:
    """The commonest reasons why rows are undecided in either version, with their counts."""
    old, new = diff.old.solutions, diff.new.solutions
    reasons = np.where(new.status == Status.UNKNOWN, new.answers.reason, old.answers.reason)
    return commonest_reasons(reasons[diff.undecided])
