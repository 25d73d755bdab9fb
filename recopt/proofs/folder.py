"""The files of a proof folder, which appears whole or not at all."""

import gzip
import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from recopt.errors import SpecError
from recopt.files import Destination, errors_naming, require_parent
from recopt.proofs import check
from recopt.proofs.check import Record

STATEMENT, CLAIMS, PROOFS, CHECKER = "statement.json", "claims.jsonl", "proofs.jsonl.gz", "check.py"
_FILES = {STATEMENT, CLAIMS, PROOFS, CHECKER}
_FIRST_BYTES = 200  # a statement names its format within these
_SPREAD_KEYS = {"features", "rules", "curves", "assumptions", "observed", "terms", "trees", "rows"}


def checked_folder(folder: Destination) -> Path:
    """The real path of `folder`, if that is new, empty, or holds earlier proofs and no more."""
    target = Path(folder).expanduser().resolve()
    require_parent(target)
    if not target.exists():
        return target
    if not target.is_dir():
        raise SpecError(f"{target} is a file. Name a new folder for the proofs.")
    if target.samefile("."):
        raise SpecError("The proofs would replace the current folder. Name a new one inside it.")
    if any(target.iterdir()) and not _holds_only_proofs(target):
        raise SpecError(f"{target} holds other files than proofs. Name a new or empty folder.")
    return target


def _holds_only_proofs(folder: Path) -> bool:
    paths = list(folder.iterdir())
    if not all(path.name in _FILES and path.is_file() for path in paths):
        return False
    if folder / STATEMENT not in paths:
        return False
    with (folder / STATEMENT).open("rb") as file:
        return b'"recopt-proof"' in file.read(_FIRST_BYTES)


@contextmanager
def replacing_folder(folder: Destination) -> Iterator[Path]:
    """A scratch folder that takes the place of `folder` if the block ends well."""
    target = checked_folder(folder)
    scratch = target.with_name(f".recopt-{uuid.uuid4().hex[:12]}.tmp")
    earlier = scratch.with_suffix(".old")
    try:
        with errors_naming(target):
            scratch.mkdir()
            if target.exists():
                shutil.copymode(target, scratch)
            yield scratch
            for path in scratch.iterdir():
                with path.open("rb+") as written:
                    os.fsync(written.fileno())
            if checked_folder(target).exists():  # a file may have been put there meanwhile
                target.rename(earlier)
            scratch.rename(target)
    finally:
        if earlier.exists() and not target.exists():
            earlier.rename(target)
        shutil.rmtree(earlier, ignore_errors=True)
        shutil.rmtree(scratch, ignore_errors=True)


def proof_line(position: int, steps: list[Any] | None) -> bytes:
    """A line of the file of proofs."""
    proof = json.dumps({"row": position, "steps": steps}, separators=(",", ":"))
    return f"{proof}\n".encode()


def write_claims(folder: Path, claims: Iterator[tuple[Record, bytes]]) -> None:
    """Write each claim and its `proof_line` as they come, so that no more are in memory."""
    with (
        (folder / CLAIMS).open("w", encoding="utf-8", errors="backslashreplace") as claims_file,
        gzip.GzipFile(folder / PROOFS, "wb", compresslevel=6, mtime=0) as proofs_file,
    ):
        for claim, proof in claims:
            claims_file.write(f"{_line(claim)}\n")
            proofs_file.write(proof)


def write_statement(folder: Path, statement: Record) -> None:
    """Write the statement for people to read, and a copy of the checker."""
    path = folder / STATEMENT
    with path.open("w", encoding="utf-8", errors="backslashreplace") as file:
        file.writelines(_laid_out(statement, ""))
        file.write("\n")
    if path.stat().st_size > check.MOST_STATEMENT_BYTES:
        raise SpecError(
            f"The statement has more than the {check.MOST_STATEMENT_BYTES:,} bytes that the "
            "checker reads. Prove fewer rows at a time."
        )
    shutil.copyfile(check.__file__, folder / CHECKER)


def _line(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, allow_nan=False)


def _laid_out(value: Any, indent: str, key: str = "") -> Iterator[str]:
    """JSON with a line for each item of the lists in `_SPREAD_KEYS`, such as each rule."""
    inner = f"{indent} "
    if isinstance(value, dict) and value:
        for k, (name, each) in enumerate(value.items()):
            yield f"{',' if k else '{'}\n{inner}{_line(name)}: "
            yield from _laid_out(each, inner, name)
        yield f"\n{indent}}}"
    elif isinstance(value, list) and value and key in {*_SPREAD_KEYS, "cost", "all", "any"}:
        for k, each in enumerate(value):
            yield f"{',' if k else '['}\n{inner}"
            if key in _SPREAD_KEYS or "left" in each:
                yield _line(each)
            else:
                yield from _laid_out(each, inner)
        yield f"\n{indent}]"
    else:
        yield _line(value)
