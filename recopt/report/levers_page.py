"""The variants of a policy as one page: the record of a search for alternatives."""

from functools import partial
from typing import Any

import pandas as pd

from recopt.audits import provenance
from recopt.audits.budgets import within_budget
from recopt.audits.digests import table_digest
from recopt.audits.guarantees import Range
from recopt.audits.levers.edits import edits
from recopt.audits.levers.lines import CURRENT, VariantLines
from recopt.files import Destination, checked_destination
from recopt.report.curve import svg
from recopt.report.groups import grouping_in_words
from recopt.report.levers_plot import levers_figure
from recopt.report.pages import write_page
from recopt.report.words import condition_in_words, rule_in_words


def write_levers_page(levers: VariantLines, path: Destination, title: str) -> None:
    """Write to `path` what each variant changes, whom it helps, and at what bad rate."""
    checked_destination(path)
    problem, table = levers.problems[CURRENT], levers.table
    lines = [_line(levers, number, name) for number, name in enumerate(table.index)]
    best = levers.most_helpful
    record = provenance.describe(problem)
    values = {
        "title": title,
        "levers": levers,
        "rows": len(levers.X),
        "within": within_budget(levers.budget),
        "lines": lines,
        "best": None if best is None else lines[table.index.get_loc(best)],
        "plot": svg(levers_figure(levers)) if len(lines) > 1 else None,
        "has_outcomes": levers.outcomes is not None,
        "has_unknown_outcomes": table["unknown_outcomes"].any(),
        "has_undecided": table["undecided"].any(),
        "has_gap": table["gap"].notna().any(),
        "by": grouping_in_words(levers.by, problem.labels),
        "policy": [condition_in_words(part, problem.labels) for part in problem.policy.conjuncts()],
        "rules": [
            rule_in_words(each, problem.labels) for each in (*problem.assumed, *problem.rules)
        ],
        "record": record | {"versions": provenance.versions()},
        "digests": _digests(levers, record),
    }
    write_page("levers.html", path, values)


def _line(levers: VariantLines, number: int, name: str) -> dict[Any, Any]:
    variant = levers.problems[name]
    line = levers.table.loc[name].to_dict()
    return line | {
        "number": number,
        "name": name,
        "bad_rate": levers.bad_rate(name),
        "gap": _in_points(Range(line["gap"], line["gap_high"])),
        "edits": edits(
            levers.problems[CURRENT],
            variant,
            partial(
                condition_in_words, labels={**variant.labels, **levers.problems[CURRENT].labels}
            ),
            partial(rule_in_words, labels=variant.labels),
        ),
    }


def _in_points(gap: Range) -> str:
    if pd.isna(gap.low):
        return "n/a"
    return " to ".join(dict.fromkeys(f"{100 * end:.1f}" for end in gap))


def _digests(levers: VariantLines, record: dict[str, Any]) -> dict[str, str]:
    """What identifies the inputs. A variant is listed only for the inputs that are its own."""
    problem = levers.problems[CURRENT]
    digests = {
        "Model": record["model_digest"],
        **{f"SHA-256 of {each['name']}": each["sha256"] for each in record.get("model_files", ())},
        "Reference rows": record["data_digest"],
        "Audited rows": table_digest(levers.X),
    }
    if levers.outcomes is not None:
        digests["Outcomes"] = table_digest(pd.DataFrame({"outcome": levers.outcomes}))
    models = problem.compiled.readers.keys()
    for number, variant in enumerate(levers.problems.values()):
        has_other_model = variant.compiled.readers.keys() != models
        if has_other_model or variant.data is not problem.data:
            own = provenance.describe(variant)
            for words, key in (("Model", "model_digest"), ("Reference rows", "data_digest")):
                if own[key] != record[key]:
                    digests[f"{words} of variant {number}"] = own[key]
    return digests
