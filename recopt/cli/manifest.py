"""`manifest.csv`: what became of each row of the table in `recopt notices`."""

import csv
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from recopt.errors import SpecError
from recopt.problem.query import Query
from recopt.spec.arguments import Name

MANIFEST = "manifest.csv"
_COLUMNS = ["outcome", "reasons", "files", "note"]
_SEPARATOR = "; "
_VERSION = 1
_VERSION_COLUMN = "format_version"
_DELIMITERS = ",;\t"  # a spreadsheet saves the file with one of these


class LetterRecord(NamedTuple):
    """What the manifest and the journal keep of a row's letter: never its text."""

    row: int
    reasons: list[str]
    has_options: bool
    moves: Sequence[tuple[Name, int]]  # each feature that an option moves, with the direction
    digests: dict[str, str]  # by file name


def manifest(
    query: Query, written: Mapping[int, LetterRecord], disagreements: Mapping[int, str]
) -> pd.DataFrame:
    """A line for each row of the query."""
    remarks = _remarks_on_values(query)
    lines = []
    for row in range(len(query.rows)):
        notes = remarks.get(row, [])
        if row in disagreements:
            notes = [f"Disagreement: {disagreements[row]}", *notes]
        note = " ".join(notes)
        if row in written:
            letter = written[row]
            files = _SEPARATOR.join(letter.digests)
            lines.append(("letter", _SEPARATOR.join(letter.reasons), files, note))
        elif row in query.faults.reasons:
            lines.append(("unreadable", "", "", why_unreadable(query, row)))
        else:
            lines.append(("accepted", "", "", note))
    return pd.DataFrame(lines, columns=_COLUMNS).assign(**{_VERSION_COLUMN: _VERSION})


def why_unreadable(query: Query, row: int) -> str:
    return re.sub(r"^row \d+: ", "", query.faults.reasons[row])


def require_replaceable(path: Path) -> None:
    """Raise unless the file is a manifest, and of the version that this release writes."""
    versions = _versions_in(path)
    if versions is None:
        raise SpecError(
            f"This run would replace {path}, which is not a manifest of letters. Choose another -o."
        )
    if unknown := versions - {str(_VERSION)}:
        raise SpecError(
            f"This run would replace {path}, which has the {_VERSION_COLUMN} {max(unknown)!r}. "
            f"This recopt knows only {_VERSION}. Upgrade it, or choose another -o."
        )


def _versions_in(path: Path) -> set[str] | None:
    """The versions that the file's lines state; None if it lacks a manifest's columns."""
    for delimiter in _DELIMITERS:
        with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
            lines = csv.DictReader(file, delimiter=delimiter)
            try:
                if {*_COLUMNS, _VERSION_COLUMN} <= set(lines.fieldnames or ()):
                    return {line[_VERSION_COLUMN] for line in lines if line[_VERSION_COLUMN]}
            except csv.Error:  # it is no table with this delimiter
                continue
    return None


def _remarks_on_values(query: Query) -> dict[int, list[str]]:
    """By row, a sentence for each value outside the range of `data`, and each level it lacks."""
    space = query.compiled.space
    readable = ~query.faults.mask
    remarks = defaultdict(list)
    for feature, seen, values in zip(space.schema.features, space.seen, query.rows.T, strict=True):
        if feature.is_ignored or not feature.columns or not seen.size:
            continue
        if feature.is_numeric:
            unlike = (values < seen.low) | (values > seen.high)
            why = f"outside the range of the reference data, {seen.low:.12g} to {seen.high:.12g}"
        else:
            unlike = ~np.isin(values, seen.values)
            why = "a level that the reference data lacks"
        for row in np.flatnonzero(unlike & readable & ~feature.is_stuck(values)).tolist():
            value = values[row]
            shown = f"{value:.12g}" if feature.is_numeric else repr(feature.label(value))
            remarks[row].append(f"{feature.name} is {shown}, {why}.")
    return remarks
