"""Open a file by what it holds, whatever its name says."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from recopt.cli.reading.body import CHUNK_CELLS, Body, Chunk
from recopt.cli.reading.header import Header, Row
from recopt.cli.reading.names import folded
from recopt.cli.reading.sheets import sheet_rows
from recopt.cli.reading.text import detect_encoding, detect_separator, text_rows
from recopt.errors import DataError
from recopt.problem.problem import Problem
from recopt.spec.arguments import Name

_REFUSED = {
    b"\xd0\xcf\x11\xe0": "is an old xls workbook, or has a password. Save it as xlsx or CSV.",
    b"\x1f\x8b": "is compressed. Unpack it first.",
    b"%PDF": "is a PDF. Export the table as CSV, xlsx or parquet.",
}


@dataclass(frozen=True)
class Hints:
    """What the user said about the file. Unless `strict`, a bad cell spoils only its row."""

    encoding: str | None = None
    decimal: str | None = None
    sheet: str | None = None
    strict: bool = True


@dataclass(frozen=True)
class Source:
    name: str
    chunks: Iterator[Chunk]
    usually_has_points: bool = True  # semicolons are the sign of a locale with decimal commas


@contextmanager
def open_source(
    path: Path, problem: Problem, wanted: Sequence[Name], hints: Hints, note: Callable[[str], None]
) -> Iterator[Source]:
    if not path.is_file():
        raise DataError(f"{path} is not an ordinary file. Save the table to one first.")
    features = problem.compiled.space.schema.features
    levels = [str(level) for feature in features for level in feature.levels]

    def chunks(header: Header, rows: Iterator[Row]) -> Iterator[Chunk]:
        places = header.places(wanted, path.name)
        own = [places[name] for name in problem.data.columns]
        numeric = frozenset(places[f.name] for f in features if f.is_numeric)
        body = Body(header, own, numeric, frozenset(map(folded, levels)), path.name, note)
        return body.chunks(rows, places)

    with path.open("rb") as file:
        magic = file.read(4)
    for start, complaint in _REFUSED.items():
        if magic.startswith(start):
            raise DataError(f"{path.name} {complaint}")
    if magic == b"PAR1":
        yield Source(path.name, _parquet_chunks(path, wanted))
    elif magic == b"PK\x03\x04":
        with sheet_rows(path, wanted, hints.sheet) as (header, rows):
            yield Source(path.name, chunks(header, rows))
    else:
        encoding = hints.encoding or detect_encoding(path, [*map(str, wanted), *levels], note)
        separator, header = detect_separator(path, encoding, wanted)
        rows = text_rows(path, encoding, separator)
        yield Source(path.name, chunks(header, rows), separator != ";")


def _parquet_chunks(path: Path, wanted: Sequence[Name]) -> Iterator[Chunk]:
    import pyarrow
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(path) as file:
            names, done = file.schema_arrow.names, 0
            places = Header(0, names, 0).places(wanted, path.name)
            size, used = max(1, CHUNK_CELLS // len(places)), [names[k] for k in places.values()]
            for batch in file.iter_batches(size, columns=used):
                cells = {name: _cells(batch[names[k]], name) for name, k in places.items()}
                yield range(done + 1, done + len(batch) + 1), cells
                done += len(batch)
    except (pyarrow.ArrowException, OSError) as error:
        raise DataError(
            f"{path.name} cannot be read as parquet ({error}). Save it again."
        ) from None


def _cells(array: Any, name: Name) -> Any:
    from pyarrow import types

    if types.is_nested(array.type):
        raise DataError(f"Column {name!r} holds lists or the like, not values. Flatten it.")
    if types.is_floating(array.type) or (types.is_integer(array.type) and not array.null_count):
        return array.to_numpy(zero_copy_only=False)
    return array.to_pylist()
