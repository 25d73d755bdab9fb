"""A comparison of groups in words. A gap that is not significant is never called no gap."""

from typing import Any

import numpy as np
import pandas as pd

from recopt.audits.guarantees import Range, percent
from recopt.report.audit_names import WrittenNames
from recopt.report.findings import AuditFinding, Topic, is_significant
from recopt.results.numerals import listed

TOO_FEW = "too few to tell"
_SMALLEST_P = 0.001


def comparison_sentence(finding: AuditFinding, names: WrittenNames, confidence: float) -> str:
    """The figures of the leading group and of the reference group, and then the verdict."""
    table = finding.table
    at = [finding.lead, int(table["reference"].argmax())]
    own, base = table.iloc[at].to_dict("records")
    own_name, base_name = (f"“{name}”" for name in names.groups(table.index[at]))
    if not (own["people"] and base["people"]):
        empty = base_name if own["people"] else own_name
        if finding.topic is Topic.APPROVAL:
            return f"No row in {empty} could be read, so its approval cannot be compared."
        what = "costs" if finding.topic is Topic.BURDEN else "recourse"
        return f"Nobody in {empty} is refused, so there are {TOO_FEW} how groups differ in {what}."
    if finding.topic is Topic.BURDEN and np.isinf([own["median_low"], base["median_low"]]).all():
        figures = (
            f"In both {own_name} and {base_name}, half or more of the refused have no recourse, "
            "which counts as the highest cost"
        )
    elif finding.topic is Topic.BURDEN:
        figures = (
            "Counting no recourse as the highest cost, the median cost for a refused person is "
            f"{median_in_words(own)} in {own_name} against {median_in_words(base)} in {base_name}"
        )
    else:
        subject = "Of all applicants" if finding.topic is Topic.APPROVAL else "Among the refused"
        outcome = "are accepted" if finding.topic is Topic.APPROVAL else "have recourse"
        figures = (
            f"{subject}, {share_in_words(own)} in {own_name} {outcome} against "
            f"{share_in_words(base)} in {base_name}"
        )
    alike = f"for people alike in {controls_in_words(finding, names)}, " if finding.controls else ""
    return f"{figures}; {alike}{_verdict(finding, own, confidence)}."


def _verdict(finding: AuditFinding, own: dict[Any, Any], confidence: float) -> str:
    p_value = own["p_value"]
    if np.isnan(p_value):
        return f"there are {TOO_FEW} whether the groups differ"
    significant = int(is_significant(finding.table["p_value"], confidence).sum())
    if not significant:
        which = "the groups were not" if len(finding.table) == 2 else "no group was"
        return f"{which} shown to differ ({p_in_words(p_value)})"
    if finding.topic is Topic.BURDEN:
        verdict = f"taken as a whole, their costs differ significantly ({p_in_words(p_value)})"
    elif finding.controls:
        verdict = f"the share is {gap_in_words(own)}, a significant gap ({p_in_words(p_value)})"
    else:
        verdict = f"that gap is significant ({p_in_words(p_value)})"
    if significant > 1:
        more = "1 other group" if significant == 2 else f"{significant - 1:,} other groups"
        verb = "differs" if significant == 2 else "differ"
        verdict += f", and {more} also {verb}"
    return verdict


def controls_in_words(finding: AuditFinding, names: WrittenNames) -> str:
    unnamed = "an unnamed control"
    return listed([unnamed if c is None else names.feature(c) for c in finding.controls], "and")


def share_in_words(line: dict[Any, Any]) -> str:
    return percent(Range(line["share"], line["share_high"]))


def median_in_words(line: dict[Any, Any]) -> str:
    """A median cost. It is a range while costs are open, and infinite if half have no recourse."""
    ends = (line["median_low"], line["median_high"])
    return " to ".join(
        dict.fromkeys("out of reach" if np.isinf(end) else cost_in_words(end) for end in ends)
    )


def cost_in_words(cost: float) -> str:
    if pd.isna(cost):
        return "n/a"
    return f"{cost:,.0f}" if cost >= 100 else f"{cost:.3g}"


def gap_in_words(line: dict[Any, Any]) -> str:
    direction = "lower" if line["difference"] < 0 else "higher"
    return f"{100 * abs(line['difference']):.1f} points {direction}"


def p_in_words(p_value: float) -> str:
    if p_value < _SMALLEST_P:
        return f"p < {_SMALLEST_P}"
    return f"p = {p_value:.3f}" if p_value < 0.1 else f"p = {p_value:.2f}"
