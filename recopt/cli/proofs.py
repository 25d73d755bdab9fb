"""`recopt check`, and the proofs of `recopt audit --proofs`."""

from collections.abc import Iterable
from pathlib import Path

import click

from recopt.audits.audit import Audit
from recopt.cli.guard import CHECK_FAILED, UNDECIDED
from recopt.errors import SpecError
from recopt.problem.query import read_query
from recopt.proofs import check as checker
from recopt.proofs.folder import checked_folder
from recopt.proofs.prove import write_proofs


@click.command()
@click.argument("folder", type=click.Path(path_type=Path))
@click.option(
    "--decide",
    metavar="TABLE.csv",
    type=click.Path(path_type=Path),
    help="Print the statement's verdict on each row of this table instead.",
)
def check(folder: Path, decide: Path | None) -> None:
    """Check a folder of proofs, with recopt's own copy of the checker.

    Exits 0 if every claim holds, 1 if one fails, and 4 if none fails but some have no proof.
    """
    arguments = [] if decide is None else [f"--decide={decide}"]
    click.get_current_context().exit(checker.main([*arguments, "--", str(folder)]))


def require_room_for_proofs(folder: Path, outputs: Iterable[Path]) -> None:
    """Raise now, before any solving, if the proofs cannot be written to `folder`."""
    target = checked_folder(folder)
    for output in outputs:
        if output.expanduser().resolve().is_relative_to(target):
            raise SpecError(f"-o {output} is in the folder for proofs, which holds nothing else.")


def write_and_check(result: Audit, folder: Path) -> int:
    """Write the proofs of an audit's answers, and return for how many rows the checker passes."""
    query = read_query(result.problem.compiled, result.X, strict=False)
    table = write_proofs(query, result.solutions.answers, result.options, folder)
    status = checker.main(["--", str(folder.expanduser())])
    if status not in (0, UNDECIDED):
        click.echo("The checker refuses these proofs. That is a fault in recopt.", err=True)
        click.get_current_context().exit(CHECK_FAILED)
    return int(table["checkable"].sum())
