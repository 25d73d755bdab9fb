"""An audit as JSON: written, read again, and checked against a problem."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from recopt.analysis.auditing.audited import AuditedRows
from recopt.analysis.auditing.figures import Figures, Outcomes
from recopt.analysis.auditing.grouping import Grouping, checked_weights, joined
from recopt.analysis.auditing.provenance import (
    COMPARED,
    describe,
    differing,
    table_digest,
    unread_digest,
)
from recopt.analysis.auditing.witnesses import departures, restored
from recopt.analysis.files import Destination, replacing
from recopt.errors import DataError
from recopt.problem.answers import Status
from recopt.problem.plain_json import jsonable
from recopt.problem.problem import Problem, checked_problem
from recopt.problem.verify import verify
from recopt.space.numbers import ceiling, cost_tolerance

# Version 2 adds weights and several columns of groups, which a reader of 1 would get wrong. An
# audit without either is still written as 1, so that such a reader can open it.
FORMAT, VERSIONS = "recopt-audit", (1, 2)
_CHUNK_ROWS = 20_000


@dataclass(frozen=True, eq=False, repr=False)
class SavedAudit(Figures):
    """An audit read from JSON. It has the figures of an `Audit`, recounted from its rows.

    Attributes
    ----------
    record
        What was audited and how: rules and cost as text, digests, versions, the seed.
    rows
        One line a row: `status`, `cost`, `lower_bound`, `immovable`, `reason` and `witness`.
    """

    record: dict[str, Any]
    rows: pd.DataFrame
    budget: float | None
    confidence: float
    by: Grouping | None
    failed: pd.DataFrame | None = None
    weights: pd.Series | None = None

    @cached_property
    def outcomes(self) -> Outcomes:
        names = ("status", "cost", "lower_bound", "immovable")
        return Outcomes(*(self.rows[name].to_numpy() for name in names))

    @property
    def has_costs(self) -> bool:
        return bool(self.record["costs"])

    @property
    def scope(self) -> str:
        return str(self.record["scope"])

    @property
    def probed_steps(self) -> tuple[str, ...]:
        return tuple(self.record.get("probed_steps", ()))

    def differences(self, problem: Problem, X: Any = None) -> list[str]:
        """Which of model, data, target, rules, cost and the rows `X` are not those audited."""
        now = describe(checked_problem(problem))
        if self.record["model_read_as"] == "black box":
            now["model_digest"] = unread_digest(problem) or now["model_digest"]
        changed = differing(now, self.record)
        if X is not None:
            frame = problem.compiled.space.schema.own_columns(problem.compiled.frame(X))
            changed += ["rows"] * (table_digest(frame) != self.record["rows_digest"])
        return changed

    def verify(self, problem: Problem) -> pd.DataFrame:
        """Put every witness to `problem`.

        Returns the columns of `recopt.verify`, and `holds`: whether the witness is accepted,
        allowed, within the budget, and costs what was recorded. Proofs of no recourse have no
        witness; they stand as long as `differences` is empty.
        """
        kept = self.rows[self.rows["witness"].notna()]
        columns, names = self.record["columns"], checked_problem(problem).data.columns
        spelled = {str(name): name for name in names}
        before = [dict(zip(columns, w["row"], strict=True)) for w in kept["witness"]]
        after = [row | w["changes"] for row, w in zip(before, kept["witness"], strict=True)]
        X, points = (
            pd.DataFrame(rows, kept.index, columns).rename(columns=spelled)
            for rows in (before, after)
        )
        schema, witnesses = problem.compiled.space.schema, kept["witness"].tolist()
        table = verify(problem, *(restored(schema, each, witnesses) for each in (X, points)))
        cost, recorded = table["cost"].to_numpy(), kept["cost"].to_numpy()
        same = (np.abs(cost - recorded) <= cost_tolerance(recorded)) & (
            cost <= ceiling(self.budget)
        )
        return table.assign(holds=table["accepted"] & table["allowed"] & same)


def write_audit(audit: AuditedRows, path: Destination) -> None:
    """Strict JSON, with one line a row. A cost that is infinite or unknown is null."""
    summary = {"counts": audit.counts, "immovable": audit.immovable}
    pairs = ("ratio", "ratio_refused", "interval", "gap", "gap_interval")
    summary |= {name: getattr(audit, name)._asdict() for name in pairs}
    version = 2 if audit.weights is not None or isinstance(audit.by, pd.DataFrame) else 1
    head = {"format": FORMAT, "format_version": version, **audit.record, "summary": summary}
    if audit.failed is not None:
        summary["refusals"] = audit.refusals.to_dict("index")
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8") as file:
        file.write(json.dumps(jsonable(head), indent=1).removesuffix("\n}") + ',\n "rows": [')
        for position, line in enumerate(_lines(audit)):
            file.write(("," if position else "") + "\n  " + json.dumps(line, allow_nan=False))
        file.write("\n ]\n}\n")


def read_audit(path: Destination) -> SavedAudit:
    try:
        document = json.loads(Path(path).expanduser().read_bytes())
    except (ValueError, RecursionError) as error:
        raise DataError(
            f"{path} is not whole JSON ({error}). Write it again with to_json."
        ) from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise DataError(f"{path} is not an audit. Pass a file that Audit.to_json wrote.")
    if (found := document.get("format_version")) not in VERSIONS:
        raise DataError(
            f"{path} has format version {found!r}, not one of {VERSIONS}. Upgrade recopt."
        )
    try:
        return _saved(document)
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise DataError(f"{path} is damaged ({error!r}). Write it again with to_json.") from None


def _lines(audit: AuditedRows) -> Iterator[dict[str, Any]]:
    names = audit.record["columns"]
    for start in range(0, len(audit.X), _CHUNK_ROWS):
        part = slice(start, start + _CHUNK_ROWS)
        solutions, X = audit.solutions[part], audit.X.iloc[part]
        acted = np.isfinite(solutions.cost) & (solutions.status != Status.ACCEPTED)
        after = solutions[acted].points
        rows, points = (iter(_cells(each)) for each in (X[acted], after))
        unusual = iter(departures(audit.problem.compiled.space.schema, after))
        columns = {"index": X.index, "status": solutions.status, "cost": solutions.cost}
        columns["lower_bound"] = solutions.lower_bound
        if audit.by is not None:
            by = audit.by.iloc[part]
            columns["group"] = by if isinstance(by, pd.Series) else pd.Series(list(_cells(by)))
        if audit.weights is not None:
            columns["weight"] = audit.weights.iloc[part]
        immovable, reasons = audit.outcomes.immovable[part], solutions.answers.reason
        failed = None if audit.failed is None else audit.failed.iloc[part].to_numpy()
        for k, values in enumerate(zip(*(c.tolist() for c in columns.values()), strict=True)):
            line = dict(zip(columns, map(jsonable, values), strict=True))
            line |= {"immovable": True} if immovable[k] else {}
            line |= {"reason": reasons[k]} if reasons[k] else {}
            if failed is not None and failed[k].any():
                line["failed"] = np.flatnonzero(failed[k]).tolist()
            line["witness"] = None
            if acted[k]:
                row, point = next(rows), next(points)
                changes = {n: b for n, a, b in zip(names, row, point, strict=True) if a != b}
                line["witness"] = {"changes": changes, "row": row} | next(unusual)
            yield line


def _cells(frame: pd.DataFrame) -> Iterator[tuple[Any, ...]]:
    return zip(*(map(jsonable, column.tolist()) for _, column in frame.items()), strict=True)


def _saved(document: dict[str, Any]) -> SavedAudit:
    lines = document.pop("rows")
    for key in (*COMPARED.values(), "costs", "rows_digest", "columns", "scope"):
        document[key]  # a missing entry should fail here, not on first use
    index = pd.Index([_hashable(line["index"]) for line in lines])
    status = pd.Series([Status(line["status"]) for line in lines], index, dtype=object)
    rows = status.to_frame("status")
    for name in ("cost", "lower_bound"):
        values = np.array([line[name] for line in lines], dtype=np.float64)
        rows[name] = np.where(np.isnan(values) & (status == Status.INFEASIBLE), np.inf, values)
    rows["immovable"] = np.array([line.get("immovable", False) for line in lines], dtype=bool)
    for name in ("reason", "witness"):
        rows[name] = pd.Series([line.get(name) for line in lines], dtype=object).to_numpy()
    for line in lines:
        witness, claims = line["witness"], line["status"] in (Status.OPTIMAL, Status.FEASIBLE)
        if claims and not (witness["changes"] and len(witness["row"]) == len(document["columns"])):
            raise ValueError(f"row {line['index']!r} lacks its witness")
    by = _grouping(document, lines, index) if document["grouped"] else None
    weights = None
    if document.get("weighted"):
        weights = pd.Series(
            [line["weight"] for line in lines], index, name=_hashable(document["weights"])
        )
        weights = checked_weights(rows, weights)
    failed = _failed(document["conditions"], lines, index) if "conditions" in document else None
    budget, confidence = document["budget"], float(document["confidence"])
    return SavedAudit(document, rows, budget, confidence, by, failed, weights)


def _grouping(
    document: dict[str, Any], lines: list[dict[str, Any]], index: pd.Index
) -> Grouping | None:
    names, groups = _hashable(document["by"]), [_hashable(line["group"]) for line in lines]
    if "by_columns" not in document:  # one column's name may be a tuple, and so a list too
        return pd.Series(groups, index, name=names)
    return joined([pd.Series([g[k] for g in groups], index, name=n) for k, n in enumerate(names)])


def _failed(names: list[str], lines: list[dict[str, Any]], index: pd.Index) -> pd.DataFrame:
    fails = np.zeros((len(lines), len(names)), dtype=bool)
    for k, line in enumerate(lines):
        fails[k, line.get("failed", [])] = True
    return pd.DataFrame(fails, index, names)


def _hashable(value: Any) -> Any:
    return tuple(map(_hashable, value)) if isinstance(value, list) else value
