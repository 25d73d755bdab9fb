"""Numbers as people write them, and the choice between a decimal point and a decimal comma."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Number
from typing import Any

import numpy as np

from recopt.cli.reading.names import cleaned
from recopt.numerics import Floats, Ints

MISSING = frozenset(("", "na", "n/a", "nan", "null", "none", "<na>", "-", "\\n"))
TRUTHS = {"true": True, "false": False, "yes": True, "no": False, "wahr": True, "falsch": False}

_EXPONENT = r"(?:[eE][+-]?\d+)?"
_SHAPES = {
    mark: re.compile(
        rf"(?:\d+|[1-9]\d{{0,2}}(?:[{group} ']\d{{3}})+|[1-9]\d?(?:,\d\d)+[{group}]\d{{3}})"
        rf"(?:[{mark}]\d*)?{_EXPONENT}|[{mark}]\d+{_EXPONENT}"
    )
    for mark, group in ((".", ","), (",", "."))
}
_PLAIN = re.compile(r"[-+.0-9eE\n]*")
_ONLY_WITH_A_POINT = re.compile(r"\.(?!\d{3}$)|^[-+]?(?:0\d*|\d{4,})?\.", re.MULTILINE)
# The last is the pound sign's byte in the Central European code page, a common wrong guess.
_SIGNS = str.maketrans("\u2212\u2013\u2012\u2019Ł", "---'£")


@dataclass(frozen=True)
class Amounts:
    """Cells read with a decimal point and with a decimal comma; inf where that is impossible.

    A missing cell is NaN in both.
    """

    point: Floats
    comma: Floats

    @property
    def doubtful(self) -> Ints:
        """The cells that are two different numbers, such as 1.234."""
        both = np.isfinite(self.point) & np.isfinite(self.comma)
        return np.flatnonzero(both & (self.point != self.comma))

    @property
    def marks(self) -> set[str]:
        """The decimal marks that some cell cannot do without."""
        point, comma = np.isfinite(self.point), np.isfinite(self.comma)
        return {m for m, only in ((".", point & ~comma), (",", comma & ~point)) if only.any()}

    def read(self, mark: str, *, strictly: bool) -> Floats:
        first, second = (self.point, self.comma) if mark == "." else (self.comma, self.point)
        return first if strictly else np.where(np.isinf(first), second, first)

    @classmethod
    def joined(cls, parts: Sequence["Amounts"]) -> "Amounts":
        return cls(
            *(np.concatenate([[], *(getattr(p, m) for p in parts)]) for m in ("point", "comma"))
        )


def without(cells: Sequence[Any], missing: Sequence[str]) -> Sequence[Any]:
    """`cells`, with None for each that spells one of `missing`, or is the same number."""
    if not missing:
        return cells
    keys = set(map(_meaning, missing))
    cells = cells.tolist() if isinstance(cells, np.ndarray) else cells
    gaps = {cell for cell in set(cells) if _meaning(cell) in keys}
    return [None if cell in gaps else cell for cell in cells]


def _meaning(cell: Any) -> Any:
    text = cleaned(cell).casefold()
    readings = () if text in TRUTHS else _readings(cell)
    return frozenset(filter(np.isfinite, readings)) or text


def amounts(cells: Sequence[Any]) -> Amounts:
    if (quick := _plain_amounts(cells)) is not None:
        return quick
    known = {cell: _readings(cell) for cell in set(cells)}
    both = np.array([known[cell] for cell in cells], dtype=np.float64).reshape(-1, 2)
    return Amounts(both[:, 0], both[:, 1])


def _plain_amounts(cells: Sequence[Any]) -> Amounts | None:
    """The usual column, of whole numbers or plainly with a decimal point, without a loop."""
    try:
        text = "\n".join(cells)
        if not _PLAIN.fullmatch(text) or ("." in text and not _ONLY_WITH_A_POINT.search(text)):
            return None
        point = np.array([cell or "nan" for cell in cells], dtype=np.float64)
    except (TypeError, ValueError):
        return None
    if "." not in text:
        return Amounts(point, point.copy())
    return Amounts(point, np.where(["." in cell for cell in cells], np.inf, point))


def _readings(cell: Any) -> tuple[float, float]:
    if isinstance(cell, Number):
        return float(cell), float(cell)  # type: ignore[arg-type]
    text = cleaned(cell)
    if text.casefold() in MISSING:
        return np.nan, np.nan
    if text.casefold() in TRUTHS:
        return _readings(TRUTHS[text.casefold()])
    if any(unicodedata.category(c) == "No" for c in text):  # 2½ and 10² are not 212 and 102
        return np.inf, np.inf
    text = unicodedata.normalize("NFKC", text).translate(_SIGNS)
    text = "".join(c for c in text if unicodedata.category(c) != "Sc").strip()
    negative = re.fullmatch(r"\((.*)\)|-(.*)|(.*)-", text)
    digits = negative[negative.lastindex or 0].strip() if negative else text.removeprefix("+")
    point, comma = (_number(digits, mark) for mark in ".,")
    return (-point, -comma) if negative else (point, comma)


def _number(digits: str, mark: str) -> float:
    if not _SHAPES[mark].fullmatch(digits):
        return np.inf
    return float(re.sub(rf"[^\d{mark}eE+-]", "", digits).replace(",", "."))
