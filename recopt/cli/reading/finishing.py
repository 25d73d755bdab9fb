"""Give each column its values once the whole file is seen, or name the cell in the way."""

import re
import shlex
from collections.abc import Callable, Iterable, Iterator
from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd

from recopt.cli.reading.columns import LevelColumn, LevelFinder, NumberColumn
from recopt.cli.reading.names import blurred, cleaned, folded, matches
from recopt.cli.reading.sheets import Unreadable
from recopt.cli.reading.sources import Hints, Source
from recopt.errors import DataError
from recopt.problem.problem import Problem
from recopt.space.numbers import Ints
from recopt.spec.arguments import Name, plain, suggestion

_MOST_NOTES_A_COLUMN = 5
_SHEET_ERROR = re.compile(r"#[A-Z/0]+[!?]|#N/A")


class Finisher:
    def __init__(
        self,
        source: Source,
        lines: Ints,
        hints: Hints,
        note: Callable[[str], None],
        columns: Iterable[NumberColumn | LevelColumn],
    ) -> None:
        self.source, self.lines, self.hints, self.note = source, lines, hints, note
        numeric = (column for column in columns if isinstance(column, NumberColumn))
        self.marks = set[str]().union(*(column.whole().marks for column in numeric))

    def values(self, name: Name, column: NumberColumn | LevelColumn) -> pd.Series:
        if isinstance(column, NumberColumn):
            return self._numbers(name, column)
        return column.expanded(list(self._levels(name, column))).reset_index(drop=True)

    def require_values(self, name: Name, column: LevelColumn) -> None:
        """Identifiers and groups may hold anything, but must be there."""
        for code, cell in enumerate(column.cells):
            if isinstance(cell, Unreadable):
                raise self._fault(name, int(np.argmax(column.codes == code)), cell, "a value")

    def ends_in_sums(self, X: pd.DataFrame, problem: Problem) -> bool:
        """Whether the last row is the total of the others, and could not be a person."""
        space, sums, beyond = problem.compiled.space, 0, False
        for feature, seen in zip(space.schema.features, space.seen, strict=True):
            if not feature.columns or feature.columns[0] not in X.columns:
                continue
            values = X[feature.columns[0]].to_numpy()
            if len(X) < 3 or not feature.is_numeric or values.dtype == object:
                continue
            if np.isclose(np.nansum(values[:-1]), values[-1], rtol=1e-6):
                sums += int(np.count_nonzero(values) > 2)
                beyond |= bool(values[-1] > seen.high)
            elif not np.isnan(values[-1]):
                return False
        if sums < 2 or not beyond:
            return False
        self.note(f"{self.source.name}, line {self.lines[-1]}: a row of totals was left out.")
        return True

    def _numbers(self, name: Name, column: NumberColumn) -> pd.Series:
        strictly = self.hints.decimal is not None
        values = column.whole().read(
            self.hints.decimal or self._mark(name, column), strictly=strictly
        )
        wrong = np.flatnonzero(np.isinf(values)).tolist()
        if wrong and self.hints.strict:
            others = f" The column has {len(wrong):,} such cells." if len(wrong) > 1 else ""
            kind = f" with the decimal mark {self.hints.decimal!r}" if strictly else ""
            raise self._fault(
                name, wrong[0], column.texts[wrong[0]], f"a finite number{kind}", others
            )
        if wrong:  # left as text, so that these rows are recorded as unreadable
            cells = values.astype(object)
            cells[wrong] = [
                f"<{cleaned(column.texts.get(k, 'another decimal mark'))}>" for k in wrong
            ]
            return pd.Series(cells, dtype=object)
        is_whole = column.feature.storage.kind != "f" and (np.abs(values) < 2**53).all()
        return pd.Series(
            values.astype(np.int64) if is_whole and (values % 1 == 0).all() else values
        )

    def _mark(self, name: Name, column: NumberColumn) -> str:
        both = column.whole()
        if len(both.doubtful) == 0:
            return "."
        marks, first = both.marks or self.marks, int(both.doubtful[0])
        likelier, text = column.likelier_mark(), column.texts[first]
        is_usual = self.source.usually_has_points and "." in text and not both.marks
        if len(marks) == 1:
            (mark,) = marks
            if both.marks or not column.speaks_against(mark):
                return mark
        elif is_usual and likelier != ",":
            return "."
        elif likelier is not None and not is_usual:
            return likelier
        raise DataError(
            f"{self._cell(name, first, text)}, which may be {both.point[first]:.10g} or "
            f"{both.comma[first]:.10g}. Pass --decimal . or --decimal , to say which."
        )

    def _levels(self, name: Name, column: LevelColumn) -> Iterator[Any]:
        assert column.feature is not None
        feature, finder, codes, notes = column.feature, LevelFinder(column.feature), column.codes, 0
        finds = [finder(cell) for cell in column.cells]
        if self.source.code_page:
            self._match_accents(name, column, finds)
        for code, (cell, found) in enumerate(zip(column.cells, finds, strict=True)):
            yield found[0] if found else finder.new_level(cell)
            if len(found) == 1:
                continue
            is_broken = isinstance(cell, Unreadable) or _SHEET_ERROR.fullmatch(cleaned(cell))
            if not (found or is_broken or notes < _MOST_NOTES_A_COLUMN):
                continue
            first = int(np.argmax(codes == code))
            where = self._cell(name, first, cell)
            if found:
                raise DataError(f"{where}, which may be {found[0]!r} or {found[1]!r}. Write one.")
            if is_broken and (self.hints.strict or not feature.is_ordered):
                raise self._fault(name, first, cell, "a category")
            if not feature.is_ordered and notes < _MOST_NOTES_A_COLUMN:
                # An unknown rank is refused, or recorded, by the query.
                hint, notes = suggestion(cell, feature.levels), notes + 1
                self.note(
                    f"{where}, a category that the reference data lacks. {hint} {_as_gap(cell)}"
                )

    def _match_accents(self, name: Name, column: LevelColumn, finds: list[list[Any]]) -> None:
        """A guessed code page may show a level in other letters. That is no new category."""
        assert column.feature is not None
        seen = set[Any]().union(*finds)
        absent = [v for v in column.feature.levels if v not in seen and not str(v).isascii()]
        doubtful = {_in_ascii(v): v for v in absent if _in_ascii(v) not in map(_in_ascii, seen)}
        cells, letters = column.cells, set("".join(map(folded, column.feature.levels)))
        for code, cell in enumerate(cells if absent else ()):
            if finds[code] or all(c.isascii() or c in letters for c in folded(cell)):
                continue
            alike = [absent[k] for k in matches(cell, absent, any_accents=True)]
            near = get_close_matches(_in_ascii(cell), doubtful, n=1, cutoff=0.7)
            if not (alike or near):
                continue
            where = self._cell(name, int(np.argmax(column.codes == code)), cell)
            rivals = {folded(other) for other in cells if blurred(other) == blurred(cell)}
            if len(alike) != 1 or len(rivals) > 1:
                raise DataError(
                    f"{where}, which may be {(alike or [doubtful[near[0]]])[0]!r} in "
                    f"another encoding than {self.source.code_page}. Pass --encoding."
                )
            finds[code] = alike
            self.note(f"{where}, which was taken for {alike[0]!r}. If wrong, pass --encoding.")

    def _fault(
        self, name: Name, position: int, cell: Any, wanted: str, more: str = ""
    ) -> DataError:
        if isinstance(cell, Unreadable):
            return DataError(f"{self._place(name, position)}: {cell[1:]}{more}")
        return DataError(
            f"{self._cell(name, position, cell)}, which is not {wanted}. Correct it, or leave it "
            f"empty. {_as_gap(cell)}{more}"
        )

    def _place(self, name: Name, position: int) -> str:
        return f"{self.source.name}, line {self.lines[position]}: column {name!r}"

    def _cell(self, name: Name, position: int, cell: Any) -> str:
        shown = repr(plain(cell) if not hasattr(cell, "isoformat") else cell.isoformat())
        shown = shown if len(shown) < 80 else f"{shown[:76]}..."
        return f"{self._place(name, position)} holds {shown}"


def _as_gap(cell: Any) -> str:
    return f"If it means missing, pass --missing {shlex.quote(cleaned(cell)[:80])}."


def _in_ascii(cell: Any) -> str:
    """What is left of a word whatever code page it is read in."""
    return re.sub(r"[^ -~]+", "?", folded(cell))
