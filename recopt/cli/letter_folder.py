"""The folder of `recopt notices`, which a kill at any moment leaves fit to go on from.

While a run is unfinished, the folder has a journal and no manifest. A letter enters the journal
before it is written, and counts as done only while its files have the digests that are kept there.
"""

import os
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from recopt.audits.digests import digest
from recopt.cli.manifest import MANIFEST, LetterRecord, require_replaceable
from recopt.errors import SpecError
from recopt.files import errors_naming, require_parent
from recopt.report.doubtful_moves import Move
from recopt.results.journal import Journal

FORMATS = ("html", "txt", "json")
JOURNAL = f"{MANIFEST}.partial"
_BEING_WRITTEN = ".recopt-partial"


class Letter(NamedTuple):
    """A row's letter, with the content of each of its `files` by name."""

    row: int
    reasons: list[str]
    has_options: bool
    moves: list[Move]
    files: dict[str, bytes]


class LetterFolder:
    """Writes letters to `path`, which is created with the first. `done` has them by row."""

    def __init__(self, path: Path, journal: Journal) -> None:
        self.path = path
        self._journal = journal
        self._is_new = not path.exists()
        self._has_begun = False
        records = (LetterRecord(*record) for record in journal.records())
        self.done = {record.row: record for record in records if self._is_intact(record)}

    def add(self, letters: Sequence[Letter]) -> None:
        records = []
        for row, reasons, has_options, moves, files in letters:
            digests = {name: digest([content]) for name, content in files.items()}
            records.append(LetterRecord(row, reasons, has_options, moves, digests))
        self.path.mkdir(exist_ok=True)
        self._journal.save_records(records)
        self._begin()
        for letter, record in zip(letters, records, strict=True):
            for name, content in letter.files.items():
                self._write(name, content)
            self.done[letter.row] = record

    def finish(self, manifest: str) -> None:
        self.path.mkdir(exist_ok=True)
        self._begin()
        self._write(MANIFEST, manifest.encode(errors="replace"))
        self._journal.discard()

    def close(self) -> None:
        """A folder that this run created stays only if something was written to it."""
        self._journal.close()
        if self._is_new and not self.done and self.path.is_dir():
            self._journal.discard()
            with suppress(OSError):  # it is not empty
                self.path.rmdir()

    def _begin(self) -> None:
        """Remove an earlier run's manifest, and the file that a killed run was writing."""
        if self._has_begun:
            return
        (self.path / MANIFEST).unlink(missing_ok=True)
        for path in self.path.glob(f"*{_BEING_WRITTEN}"):
            path.unlink()
        self._has_begun = True

    def _write(self, name: str, content: bytes) -> None:
        """Unlike in `replacing`, the scratch file is in plain sight, since a kill may leave it."""
        target = self.path / name
        scratch = self.path / f"{name}{_BEING_WRITTEN}"
        try:
            with errors_naming(target):
                scratch.write_bytes(content)
                scratch.replace(target)
        finally:
            scratch.unlink(missing_ok=True)

    def _is_intact(self, record: LetterRecord) -> bool:
        for name, kept in record.digests.items():
            path = self.path / name
            if not path.is_file() or digest([path.read_bytes()]) != kept:
                return False
        return True


def require_room(
    folder: Path, files: Collection[str], unwritten: Iterable[str], inputs: Sequence[Path]
) -> None:
    """Raise if writing `files` would destroy something, or leave a letter that is no longer true.

    `unwritten` are the names, without an extension, of the rows that get no letter.
    """
    require_parent(folder)

    def is_input(path: Path) -> bool:
        return any(map(path.samefile, inputs))

    for name in (*files, MANIFEST, JOURNAL):
        path = folder / name
        if path.is_dir():
            what = "a folder"
        elif path.exists() and is_input(path):
            what = "one of the inputs"
        else:
            continue
        raise SpecError(f"This run would replace {path}, which is {what}. Choose another -o.")
    if (folder / MANIFEST).exists():
        require_replaceable(folder / MANIFEST)
    # An earlier refusal of someone who gets none now would be sent out with the rest.
    paths = (folder / f"{name}.{kind}" for name in unwritten for kind in FORMATS)
    stale = sorted(path for path in paths if path.is_file() and not is_input(path))
    if stale:
        raise SpecError(
            f"{stale[0]} is from an earlier run, and that row gets no notice now "
            f"({len(stale):,} such files). Move them away, or choose another -o."
        )


def leftovers(folder: Path, files: set[str]) -> list[str]:
    """The files in `folder` that could pass for letters, and are not among `files`."""
    names = (name for name in os.listdir(folder) if name.rpartition(".")[2] in FORMATS)
    return sorted(set(names) - files)
