"""An audit as JSON: written, read again, and checked against a problem."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from recopt.audits.audited import AuditedRows
from recopt.audits.consistency import row_contradiction, summary_contradiction, summary_of
from recopt.audits.differences import differing_from_record
from recopt.audits.digests import table_digest, types_digest
from recopt.audits.figures import Figures, Outcomes, tier_column
from recopt.audits.grouping import Grouping, checked_weights, is_name, joined
from recopt.audits.provenance import PARTS
from recopt.audits.witnesses import cells, kept_columns, kept_rows, restored
from recopt.errors import DataError, warn
from recopt.files import Destination, replacing
from recopt.numerics import Bools, Ints, cost_cutoff_for, cost_tolerance
from recopt.problem.problem import Problem, checked_problem
from recopt.problem.verify import verify
from recopt.results.answers import Status
from recopt.results.plain_json import jsonable
from recopt.storage.migration import unreadable_by_reason
from recopt.storage.pickling import stored

# Version 2 added weights and several columns of groups. Version 3 has another digest of the model,
# keeps the values of accepted rows, and marks the unreadable ones.
VERSIONS = (1, 2, 3)
FORMAT = "recopt-audit"
_CHUNK_ROWS = 20_000


@stored
@dataclass(frozen=True, eq=False, repr=False)
class SavedAudit(Figures):
    """An audit read from JSON. It has the figures of an `Audit`, recounted from its rows.

    Attributes
    ----------
    record
        What was audited and how: rules and cost as text, digests, versions, the seed.
    rows
        One line a row: `status`, `cost`, `lower_bound`, `immovable`, `reason`, `witness`, and for
        an accepted row its `values`. Under `Tiers`, also `tier`.
    """

    record: dict[str, Any]
    rows: pd.DataFrame
    budget: float | None
    confidence: float
    by: Grouping | None
    failed: pd.DataFrame | None = None
    weights: pd.Series | None = None
    tier: pd.Series | None = None
    unreadable: Bools | None = None

    @cached_property
    def outcomes(self) -> Outcomes:
        return Outcomes(
            status=self.rows["status"].to_numpy(),
            cost=self.rows["cost"].to_numpy(),
            lower_bound=self.rows["lower_bound"].to_numpy(),
            immovable=self.rows["immovable"].to_numpy(),
        )

    @property
    def has_costs(self) -> bool:
        return bool(self.record["costs"])

    @property
    def scope(self) -> str:
        return str(self.record["scope"])

    @property
    def _is_scope_guessed(self) -> bool | None:
        return self.record.get("scope_guessed")

    @property
    def probed_steps(self) -> tuple[str, ...]:
        return tuple(self.record.get("probed_steps", ()))

    @property
    def promises(self) -> tuple[str, ...] | None:
        if self.probed_steps and "promises" not in self.record:
            return None
        return tuple(self.record.get("promises", ()))

    def __repr__(self) -> str:
        from recopt.report.audit_summary import printed_audit

        return printed_audit(self)

    def differences(self, problem: Problem, X: Any = None) -> list[str]:
        """Which of model, data, target, rules, cost and the rows `X` are not those audited.

        A part that no digest can identify, such as a function, is listed as, for instance,
        ``"model (cannot be compared)"``. So an empty list means that all are the same.
        """
        changed = differing_from_record(self.record, checked_problem(problem))
        if X is not None:
            frame = problem.compiled.space.schema.own_columns(problem.compiled.frame(X))
            if not self._was_made_of(frame):
                changed.append("rows")
        return changed

    def verify(self, problem: Problem, X: Any = None) -> pd.DataFrame:
        """Check every accepted row and every witness against `problem`.

        Proofs of no recourse are not checked; they stand as long as `differences` is empty.

        Parameters
        ----------
        X
            The audited rows. They stand in for what the record lacks: the accepted rows in one of
            0.2.0 or earlier, and columns that only a newer model reads.

        Returns
        -------
        A line for each row that was checked, with the columns of `recopt.verify` and two more.
        `checked` is ``"row"`` for an accepted row, which `holds` if it is accepted as it is, and
        under `Tiers` in the tier that was recorded. It is ``"witness"`` for an action, which
        `holds` if it is accepted, allowed, within the budget, and costs what was recorded.
        """
        checked_problem(problem)
        given = None if X is None else self._audited_rows(problem, X)
        acted = np.flatnonzero(self.rows["witness"].notna())
        accepted = np.flatnonzero(self.rows["status"] == Status.ACCEPTED)
        tables = [self._verified_witnesses(problem, acted, given)]
        if len(accepted):
            rows = self._accepted_rows(problem, accepted, given)
            if rows is not None:
                table = verify(problem, rows, rows).set_axis(accepted)
                holds = table["accepted"]
                if self.tier is not None and "tier" in table:
                    holds = holds & (table["tier"].to_numpy() == _names(self.tier)[accepted])
                tables.append(table.assign(checked="row", holds=holds))
        # So far the tables are indexed by position, since labels may repeat.
        table = pd.concat(tables).sort_index()
        return table.set_axis(self.rows.index[table.index])

    def _known_columns(self, controls: Any) -> pd.DataFrame:
        listed = controls if isinstance(controls, list | tuple | pd.Index) else [controls]
        if controls is not None and len(listed) != len(self.rows) and any(map(is_name, listed)):
            raise DataError(
                "A record does not hold the values of rows without recourse, so controls cannot "
                "be named. Pass the audited rows' columns, as in controls=X[['age', 'region']]."
            )
        return pd.DataFrame(index=self.rows.index)

    def _verified_witnesses(
        self, problem: Problem, positions: Ints, given: pd.DataFrame | None
    ) -> pd.DataFrame:
        """The lines of `verify` for the witnesses at `positions`, indexed by those."""
        witnesses = self.rows["witness"].iloc[positions].tolist()
        X = restored(problem, self._kept_columns, witnesses).set_axis(positions)
        points = restored(problem, self._kept_columns, witnesses, acting=True).set_axis(positions)
        if given is not None:
            lacking = (
                given.iloc[positions].drop(columns=X.columns, errors="ignore").set_axis(positions)
            )
            X = X.join(lacking)
            points = points.join(lacking)
        table = verify(problem, X, points).set_axis(positions)
        cost = table["cost"].to_numpy()
        recorded_cost = self.rows["cost"].to_numpy()[positions]
        is_as_recorded = np.abs(cost - recorded_cost) <= cost_tolerance(recorded_cost)
        is_within_budget = cost <= cost_cutoff_for(self.budget)
        holds = table["accepted"] & table["allowed"] & is_as_recorded & is_within_budget
        return table.assign(checked="witness", holds=holds)

    def _accepted_rows(
        self, problem: Problem, positions: Ints, given: pd.DataFrame | None
    ) -> pd.DataFrame | None:
        """The values of the accepted rows, or None with a warning if nobody has them."""
        if given is not None:
            return given.iloc[positions]
        if "kept_columns" in self.record:
            return restored(
                problem, self._kept_columns, self.rows["values"].iloc[positions].tolist()
            )
        warn(
            f"The {len(positions):,} accepted rows were not checked, since a record of 0.2.0 or "
            "earlier does not hold their values. Pass the audited rows: verify(problem, X)."
        )
        return None

    def _audited_rows(self, problem: Problem, X: Any) -> pd.DataFrame:
        """`X` as a DataFrame, after checking that it is the table that was audited."""
        frame = problem.compiled.frame(X)
        audited = [name for name in frame.columns if str(name) in self.record["columns"]]
        if not self._was_made_of(frame[audited]):
            raise DataError(
                "X is not the table that was audited. Pass those rows in their order, or leave X "
                "out to check the values that the record holds."
            )
        return frame

    def _was_made_of(self, frame: pd.DataFrame) -> bool:
        types = self.record.get("rows_types_digest")  # an early record has none
        has_its_values = table_digest(frame) == self.record["rows_digest"]
        return has_its_values and (types is None or types == types_digest(frame))

    @property
    def _kept_columns(self) -> list[str]:
        return self.record.get("kept_columns", self.record["columns"])


def write_audit(audit: AuditedRows, path: Destination) -> None:
    """Strict JSON, with one line a row. A cost that is infinite or unknown is null."""
    columns = kept_columns(audit.problem.compiled.space.schema, audit.X)
    head = {
        "format": FORMAT,
        "format_version": VERSIONS[-1],
        **audit.record,
        "kept_columns": [str(name) for name in columns],
        "summary": summary_of(audit),
    }
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8") as file:
        # The head is left open and the rows follow one by one, so that memory stays small.
        file.write(json.dumps(jsonable(head), indent=1).removesuffix("\n}") + ',\n "rows": [')
        separator = ""
        for line in _lines(audit, columns):
            file.write(f"{separator}\n  {json.dumps(line, allow_nan=False)}")
            separator = ","
        file.write("\n ]\n}\n")


def read_audit(path: Destination) -> SavedAudit:
    """Read what `write_audit` wrote, in any release. A damaged or inconsistent file is refused."""
    try:
        document = json.loads(Path(path).expanduser().read_bytes())
    except (ValueError, RecursionError) as error:
        raise DataError(
            f"{path} is not whole JSON ({error}). Write it again with to_json."
        ) from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise DataError(f"{path} is not an audit. Pass a file that Audit.to_json wrote.")
    found = document.get("format_version")
    if found not in VERSIONS:
        raise DataError(
            f"{path} has format version {found!r}, not one of {VERSIONS}. Upgrade recopt."
        )
    try:
        saved = _saved(document)
        contradiction = row_contradiction(
            saved.rows, saved.budget, saved.failed, saved._is_unreadable
        )
        contradiction = contradiction or summary_contradiction(document["summary"], saved)
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise DataError(f"{path} is damaged ({error!r}). Write it again with to_json.") from None
    if contradiction:
        raise DataError(
            f"{path} is damaged or was edited, and contradicts itself: {contradiction}. Write it "
            "again with to_json."
        )
    if found < 3:  # only now, since its summary counts unreadable rows as refused
        return replace(saved, unreadable=unreadable_by_reason(saved.rows["reason"]))
    return saved


def _lines(audit: AuditedRows, kept: list[Any]) -> Iterator[dict[str, Any]]:
    """Each row's JSON object. Values are written for the columns `kept` only."""
    for start in range(0, len(audit.X), _CHUNK_ROWS):
        yield from _chunk_lines(audit, kept, slice(start, start + _CHUNK_ROWS))


def _chunk_lines(audit: AuditedRows, kept: list[Any], chunk: slice) -> Iterator[dict[str, Any]]:
    solutions = audit.solutions[chunk]
    has_point = np.isfinite(solutions.cost)  # accepted as it is, or with an action
    schema = audit.problem.compiled.space.schema
    rows = audit.X.iloc[chunk][has_point][kept]
    entries = kept_rows(schema, rows, solutions[has_point].points[kept])
    immovable = audit.outcomes.immovable[chunk]
    unreadable = audit._is_unreadable[chunk]
    reasons = solutions.answers.reason
    failed = None if audit.failed is None else audit.failed.iloc[chunk].to_numpy()
    for k, line in enumerate(_common_entries(audit, chunk)):
        if immovable[k]:
            line["immovable"] = True
        if unreadable[k]:
            line["unreadable"] = True
        if reasons[k]:
            line["reason"] = reasons[k]
        if failed is not None and failed[k].any():
            line["failed"] = np.flatnonzero(failed[k]).tolist()
        line["witness"] = None
        if line["status"] == Status.ACCEPTED:
            line["values"] = next(entries)
            del line["values"]["changes"]
        elif has_point[k]:
            line["witness"] = next(entries)
        yield line


def _common_entries(audit: AuditedRows, chunk: slice) -> Iterator[dict[str, Any]]:
    """For each row of `chunk`, the entries that every row of this audit has."""
    columns = {
        "index": audit.X.index[chunk],
        "status": audit.solutions.status[chunk],
        "cost": audit.solutions.cost[chunk],
        "lower_bound": audit.solutions.lower_bound[chunk],
    }
    if audit.tier is not None:
        columns["tier"] = _names(audit.tier.iloc[chunk])
    if audit.by is not None:
        by = audit.by.iloc[chunk]
        columns["group"] = by if isinstance(by, pd.Series) else pd.Series(list(cells(by)))
    if audit.weights is not None:
        columns["weight"] = audit.weights.iloc[chunk]
    for values in zip(*(column.tolist() for column in columns.values()), strict=True):
        yield dict(zip(columns, map(jsonable, values), strict=True))


def _names(tier: pd.Series) -> NDArray[np.object_]:
    return tier.astype(object).to_numpy(na_value=None)


def _saved(document: dict[str, Any]) -> SavedAudit:
    """The audit in a parsed file. It takes "rows" out of `document`; the rest is the record."""
    lines = document.pop("rows")
    for key in _required_keys(document):
        if key not in document:  # this should fail here, not on first use
            raise KeyError(key)
    rows = _row_table(lines)
    index = rows.index
    _require_whole_values(document, lines)
    by = _grouping(document, lines, index) if document["grouped"] else None
    weights = None
    if document.get("weighted"):
        values = [line["weight"] for line in lines]
        weights = pd.Series(values, index, name=_hashable(document["weights"]))
        weights = checked_weights(rows, weights)
    failed = _failed(document["conditions"], lines, index) if "conditions" in document else None
    tier = None
    if "tiers" in document:
        tier = tier_column([line["tier"] for line in lines], document["tiers"], index)
        rows["tier"] = tier.array
    return SavedAudit(
        record=document,
        rows=rows,
        budget=document["budget"],
        confidence=float(document["confidence"]),
        unreadable=np.array([line.get("unreadable", False) for line in lines], dtype=bool),
        by=by,
        failed=failed,
        weights=weights,
        tier=tier,
    )


def _row_table(lines: list[dict[str, Any]]) -> pd.DataFrame:
    index = pd.Index([_hashable(line["index"]) for line in lines])
    status = pd.Series([Status(line["status"]) for line in lines], index, dtype=object)
    rows = status.to_frame("status")
    for name in ("cost", "lower_bound"):
        # Null stands for infinity in a row without recourse, and otherwise for unknown.
        values = np.array([line[name] for line in lines], dtype=np.float64)
        rows[name] = np.where(np.isnan(values) & (status == Status.INFEASIBLE), np.inf, values)
    rows["immovable"] = np.array([line.get("immovable", False) for line in lines], dtype=bool)
    for name in ("reason", "witness", "values"):
        rows[name] = pd.Series([line.get(name) for line in lines], dtype=object).to_numpy()
    return rows


def _required_keys(document: dict[str, Any]) -> list[str]:
    keys = ["model", "model_read_as", "costs", "rows_digest", "columns", "scope"]
    if document["format_version"] >= 3:
        keys.append("kept_columns")
    if "model_digest_version" not in document:  # an early record has one entry for each part
        return [*keys, *(part[0] for part in PARTS.values())]
    return [*keys, "unidentified", *(key for part in PARTS.values() for key in part)]


def _require_whole_values(document: dict[str, Any], lines: list[dict[str, Any]]) -> None:
    columns = document.get("kept_columns", document["columns"])
    for line in lines:
        witness = line["witness"]
        values = line.get("values")
        if witness is not None and not (witness["changes"] and len(witness["row"]) == len(columns)):
            raise ValueError(f"row {line['index']!r} lacks a part of its witness")
        needs_values = line["status"] == Status.ACCEPTED and "kept_columns" in document
        if needs_values and (values is None or len(values["row"]) != len(columns)):
            raise ValueError(f"row {line['index']!r} is accepted but lacks its values")


def _grouping(
    document: dict[str, Any], lines: list[dict[str, Any]], index: pd.Index
) -> Grouping | None:
    names = _hashable(document["by"])
    groups = [_hashable(line["group"]) for line in lines]
    if "by_columns" not in document:  # one column's name may be a tuple, and so a list too
        return pd.Series(groups, index, name=names)
    columns = [
        pd.Series([group[k] for group in groups], index, name=name) for k, name in enumerate(names)
    ]
    return joined(columns)


def _failed(names: list[str], lines: list[dict[str, Any]], index: pd.Index) -> pd.DataFrame:
    fails = np.zeros((len(lines), len(names)), dtype=bool)
    for k, line in enumerate(lines):
        fails[k, line.get("failed", [])] = True
    return pd.DataFrame(fails, index, names)


def _hashable(value: Any) -> Any:
    """JSON turns a label that is a tuple into a list. This turns it back."""
    return tuple(map(_hashable, value)) if isinstance(value, list) else value
