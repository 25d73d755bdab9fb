"""A file name for each identifier, which means the same on every system."""

import re
import unicodedata

import pandas as pd

from recopt.cli.reading import InputTable
from recopt.errors import DataError

_MOST_BYTES = 200  # of the 255 that file systems allow
_DEVICE = re.compile(r"(con|prn|aux|nul|com[\d¹²³]|lpt[\d¹²³])(\.|$)", re.IGNORECASE)


def file_names(table: InputTable) -> list[str]:
    """Each row's name without an extension: its first identifier, or else its number."""
    if table.ids.shape[1] == 0:
        return [f"row-{row}" for row in table.X.index]
    column = table.ids.columns[0]
    names = []
    seen: dict[str, tuple[int, str]] = {}  # the first line and identifier with each name
    for line, cell in zip(table.lines, table.ids[column].astype(object), strict=True):
        text = "" if pd.isna(cell) else str(cell)
        if not text:
            raise DataError(
                f"{table.source}, line {line}: {column!r} is empty, and it names the row's file. "
                "Fill it in, or leave out --id."
            )
        name = _safe(text)
        names.append(name)
        # Some file systems ignore case, and the way in which an accent is encoded.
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

    def is_kept(character: str) -> bool:
        return unicodedata.category(character)[0] in "LMN" or character in ".-"

    name = "".join(character if is_kept(character) else "_" for character in text)
    name = unicodedata.normalize("NFC", name)
    name = name.encode()[:_MOST_BYTES].decode(errors="ignore")
    return f"_{name}" if name[0] in ".-" or _DEVICE.match(name) else name
