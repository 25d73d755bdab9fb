"""`recopt notices`: a file for each refused row. Either all of them are written, or none."""

import json
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click
import numpy as np
from tqdm import tqdm

from recopt.cli.file_names import file_names
from recopt.cli.job import Job, note
from recopt.errors import SpecError
from recopt.problem.query import read_query
from recopt.report.notice import notices
from recopt.report.notice_template import NoticeTemplate

NoticeWriter = Callable[[dict[str, Any]], str]


def write_notices(
    job: Job,
    folder: Path,
    formats: Sequence[str],
    template: Path | None,
    reasons: int,
    options: int,
) -> None:
    writers = _writers(formats, template)
    if not folder.parent.is_dir():
        raise SpecError(f"The folder {folder.parent} does not exist. Create it, or choose another.")
    table = job.table
    names = file_names(table)
    # Notices are written to a scratch folder on the same disk, and moved once all are whole.
    beside = folder if folder.is_dir() else folder.parent
    with job.running(None) as settings:
        query = read_query(job.problem.compiled, table.X, strict=settings.on_error == "raise")
        rows = np.flatnonzero(query.refused)
        files = {f"{names[row]}.{kind}" for row in rows for kind in writers}
        _require_no_overwrite(folder, files, [job.spec, job.path, *filter(None, [template])])
        _require_no_stale(folder, {f"{name}.{kind}" for name in names for kind in writers} - files)
        ids = table.ids.astype(object).to_dict("index")
        with_options = 0
        with tempfile.TemporaryDirectory(prefix=".recopt-", dir=beside) as scratch:
            made = notices(job.problem, table.X.iloc[rows], reasons, options, settings)
            shown = tqdm(rows, unit="notice", delay=2, leave=False, disable=None)
            for row, notice in zip(shown, made, strict=True):
                content = notice.to_dict(fields=ids.get(row))
                if notice.options:
                    with_options += 1
                for kind, writer in writers.items():
                    file = Path(scratch, f"{names[row]}.{kind}")
                    file.write_text(writer(content), encoding="utf-8", errors="replace")
            folder.mkdir(exist_ok=True)
            for name in files:
                Path(scratch, name).replace(folder / name)
    for row, why in query.faults.reasons.items():
        note(f"{table.source}, line {table.lines[row]} gets no notice: {why}")
    _note_leftovers(folder, files, writers)
    click.echo(
        f"Notices in {folder}: {len(rows):,}, of which {with_options:,} with options. "
        f"Rows that are accepted, and get none: {query.accepted.sum():,}."
    )


def _writers(formats: Sequence[str], template: Path | None) -> dict[str, NoticeWriter]:
    """A writer for each file extension. Without `formats`, the template's name decides."""
    is_page = template is None or {".html", ".htm"} & set(map(str.lower, template.suffixes))
    kinds = dict.fromkeys(formats or ["html" if is_page else "txt"])
    if template is not None and len(kinds.keys() - {"json"}) != 1:
        raise SpecError("A template is for one format. Give --format html or --format txt.")
    writers: dict[str, NoticeWriter] = {}
    for kind in kinds:
        if kind == "json":
            writers[kind] = _as_json
        else:
            writers[kind] = NoticeTemplate(template, is_html=kind == "html").filled
    return writers


def _as_json(content: dict[str, Any]) -> str:
    return json.dumps(content, indent=1, allow_nan=False) + "\n"


def _require_no_overwrite(folder: Path, files: set[str], inputs: list[Path]) -> None:
    for name in files:
        path = folder / name
        if path.exists() and (path.is_dir() or any(map(path.samefile, inputs))):
            what = "a folder" if path.is_dir() else "one of the inputs"
            raise SpecError(f"A notice would replace {path}, which is {what}. Choose another -o.")


def _require_no_stale(folder: Path, unwritten: set[str]) -> None:
    """An earlier refusal of someone who gets none now would be sent out with the rest."""
    stale = sorted(name for name in unwritten if (folder / name).exists())
    if stale:
        raise SpecError(
            f"{folder / stale[0]} is from an earlier run, and that row gets no notice now "
            f"({len(stale):,} such files). Move them away, or choose another -o."
        )


def _note_leftovers(folder: Path, files: set[str], writers: dict[str, NoticeWriter]) -> None:
    others = (path.name for path in folder.iterdir() if path.suffix[1:] in writers)
    left = sorted(set(others) - files)
    if left:
        note(f"{folder} also has files that this run did not write, such as {left[0]}.")
