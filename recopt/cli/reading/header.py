"""Find the header among the first rows of a sheet or a text file."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from recopt.cli.reading.names import cleaned, folded, matches
from recopt.errors import DataError
from recopt.spec.arguments import Name, suggestion

ROWS_SEARCHED = 200

Row = tuple[int, Sequence[Any]]  # the line number that an editor shows, and the cells


@dataclass(frozen=True)
class Header:
    """The row that names the most of the wanted columns."""

    line: int
    cells: Sequence[Any]
    named: int

    @classmethod
    def best(cls, rows: Iterable[Row], wanted: Sequence[Name]) -> "Header":
        names, best = [folded(name) for name in wanted], cls(0, (), -1)
        for line, cells in rows:
            present = set(map(folded, cells)) - {""}
            if present and (named := sum(name in present for name in names)) > best.named:
                best = cls(line, cells, named)
            if best.named == len(wanted):
                break
        return best

    def places(self, wanted: Sequence[Name], source: str) -> dict[Name, int]:
        if not self.cells:
            raise DataError(f"{source} is empty. It needs a header and a row for each person.")
        found = {name: matches(name, self.cells) for name in wanted}
        taken = [at[0] for at in found.values() if at]
        spelled = set(map(cleaned, self.cells))
        missing = [
            name
            for name, at in found.items()
            if not at or (taken.count(at[0]) > 1 and cleaned(name) not in spelled)
        ]
        if missing:
            spare = [cleaned(cell) for k, cell in enumerate(self.cells) if k not in taken]
            hint = suggestion(missing[0], spare) if spare else ""
            raise DataError(
                f"{source} lacks the column{'s' * (len(missing) > 1)} "
                f"{', '.join(map(repr, missing[:8]))}{', ...' * (len(missing) > 8)}. "
                + (hint if hint.startswith("Did") else "Its header must name every such column.")
            )
        for name, at in found.items():
            if len(at) > 1:
                raise DataError(
                    f"{source} has {name!r} twice, in columns {at[0] + 1} and {at[1] + 1}. "
                    "Rename or drop one."
                )
        return {name: at[0] for name, at in found.items()}
