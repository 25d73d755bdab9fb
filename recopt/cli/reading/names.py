"""Match a name as someone typed it to the name as the problem knows it."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from typing import Any

from recopt.spec.arguments import Name

_INVISIBLE = re.compile("[\x00\u200b\ufeff]")


def cleaned(cell: Any) -> str:
    """A cell as text, without padding, and with each accent in one form."""
    if cell is None or cell != cell:
        return ""
    text = str(int(cell)) if isinstance(cell, float) and cell.is_integer() else str(cell)
    return unicodedata.normalize("NFC", _INVISIBLE.sub("", text).strip())


def folded(cell: Any) -> str:
    """What is left of a name when case, width, spacing and a closing period are ignored."""
    text = unicodedata.normalize("NFKC", cleaned(cell)).casefold()
    return re.sub(r"[\s_]+|(?<=[^\W\d])-(?=[^\W\d])", " ", text).strip().removesuffix(".")


def blurred(cell: Any) -> str:
    """A name with "?" for each letter beyond ASCII, unless too little of it would be left."""
    text = re.sub(r"[^ -~]", "?", cleaned(cell))
    return folded(text if 2 * text.count("?") <= len(text) else cell)


def matches(name: Name, cells: Iterable[Any], *, any_accents: bool = False) -> list[int]:
    """Where `name` is among `cells`. Its exact spelling wins over others."""
    cells = list(cells)
    spellings: list[Callable[[Any], str]] = [str, cleaned, folded]
    for spelling in [*spellings, blurred] if any_accents else spellings:
        wanted = spelling(name)
        if found := [k for k, cell in enumerate(cells) if spelling(cell) == wanted]:
            return found
    return []
