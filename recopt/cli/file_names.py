"""A file name for each identifier, which means the same on every system."""

import re
import unicodedata

import pandas as pd

from recopt.cli.reading import Table
from recopt.errors import DataError

_MOST_BYTES = 200  # of the 255 that file systems allow
_DEVICE = re.compile(r"(con|prn|aux|nul|com[\d¹²³]|lpt[\d¹²³])(\.|$)", re.IGNORECASE)


def file_names(table: Table) -> list[str]:
    """Each row's name without an extension: its first identifier, or else its number."""
    if table.ids.shape[1] == 0:
        return [f"row-{row}" for row in table.X.index]
    column, seen, names = table.ids.columns[0], dict[str, tuple[int, str]](), []
    for line, cell in zip(table.lines, table.ids[column].astype(object), strict=True):
        if pd.isna(cell) or not (text := str(cell)):
            raise DataError(
                f"{table.source}, line {line}: {column!r} is empty, and it names the row's file. "
                "Fill it in, or leave out --id."
            )
        names.append(name := _safe(text))
        key = unicodedata.normalize("NFKD", name.upper().casefold())
        first, other = seen.setdefault(key, (line, text))
        if first != line:
            clash = f"both have the id {text!r}"
            if other != text:
                clash = f"have the ids {other!r} and {text!r}, which give one file name"
            raise DataError(
                f"{table.source}, lines {first} and {line} {clash}. Give each row its own, or "
                "name another column in the first --id."
            )
    return names


def _safe(text: str) -> str:
    """Letters, digits, dots and hyphens stay. No name is a path, an option, hidden or a device."""
    kept = (c if unicodedata.category(c)[0] in "LMN" or c in ".-" else "_" for c in text)
    name = unicodedata.normalize("NFC", "".join(kept))
    name = name.encode()[:_MOST_BYTES].decode(errors="ignore")
    return f"_{name}" if name[0] in ".-" or _DEVICE.match(name) else name
