"""The commands."""

import sys
from contextlib import redirect_stdout
from pathlib import Path

import click
import numpy as np
from click.core import ParameterSource

from recopt import __version__
from recopt.audits.guarantees import percent
from recopt.cli.arguments import (
    NotesRepeatedBy,
    current_job,
    job_arguments,
    margin_option,
    row_arguments,
    weights_option,
)
from recopt.cli.audit_report import comparison_arguments, is_for_reading, write_audit
from recopt.cli.demo import demo_planner, run_demo
from recopt.cli.diff import diff
from recopt.cli.guard import CHECK_FAILED, GuardedGroup
from recopt.cli.levers import levers
from recopt.cli.notices import notices
from recopt.cli.proofs import check, require_room_for_proofs, write_and_check
from recopt.cli.serve import host_option, port_option, run_planner, serve
from recopt.cli.spec_file import load_problem
from recopt.cli.warm import run_warm
from recopt.cli.writing import write_tables
from recopt.comparison import compare as compare_backends
from recopt.report.audit_names import LabelledNames
from recopt.report.audit_summary import summary_text
from recopt.report.findings import findings_of
from recopt.results.answers import Status
from recopt.solving.solve import solve_with
from recopt.suggest import suggest_rules

_GROUP_COLUMNS = ["rows", "infeasible", "unknown", "ratio_low", "interval_low", "interval_high"]


def _split_at_commas(values: tuple[str, ...]) -> tuple[str, ...]:
    """The names in an option that may be repeated, and may list several each time."""
    return tuple(name.strip() for each in values for name in each.split(",") if name.strip())


@click.group(cls=GuardedGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="recopt")
def main() -> None:
    """Algorithmic recourse with proofs.

    SPEC.py is your own Python file that defines `problem`, a recopt.Problem; it is run.
    TABLE is a CSV, TSV, xlsx or parquet file with a row for each person.
    """


@main.command()
@job_arguments
@click.option("--backend", default="auto", show_default=True, help="The method.")
@margin_option
@row_arguments
def solve(backend: str) -> None:
    """Find each row's cheapest action. Without -o, print the advice."""
    job = current_job()
    with job.running(backend) as options:
        solutions = solve_with(job.problem, job.table.X, backend, options)
        if job.outputs:
            table = job.labelled(solutions.to_frame())
            for output in job.outputs:
                write_tables({"solutions": table}, output)
    if not job.outputs:
        names = job.table.ids.astype(object).itertuples(name=None)
        for (row, *ids), solution in zip(names, solutions, strict=True):
            click.echo(f"Row {row}{''.join(f', {each}' for each in ids)}. {solution}")
    click.echo(repr(solutions))


@main.command(cls=NotesRepeatedBy)
@job_arguments
@click.option("--backend", default="exact", show_default=True, help="The method.")
@click.option("--by", metavar="COLUMNS", help="Columns to report groups by, separated by commas.")
@weights_option
@click.option("--confidence", default=0.95, show_default=True, help="The intervals' level.")
@click.option("--costs", is_flag=True, help="Find each cheapest action, not just any.")
@click.option("--held-out/--not-held-out", default=None, help="Were the rows kept out of fitting?")
@click.option("--reference", metavar="GROUP", help="The group to compare with.  [default: largest]")
@click.option(
    "--control",
    "controls",
    metavar="COLUMNS",
    multiple=True,
    help="Compare groups among people who are alike in these columns, separated by commas.",
)
@click.option(
    "--explain/--no-explain",
    default=True,
    help="Solve again to tell what blocks people.  [default: unless each -o is a data file]",
)
@click.option(
    "--fail-under",
    type=click.FloatRange(0, 1),
    help="Exit 1 if the share proved to be accepted or to have recourse is below this.",
)
@click.option(
    "--proofs",
    metavar="FOLDER",
    type=click.Path(path_type=Path),
    help="Write proofs that anyone can check to this folder, and check them.",
)
@row_arguments
def audit(
    backend: str,
    by: str | None,
    confidence: float,
    costs: bool,
    held_out: bool | None,
    reference: str | None,
    controls: tuple[str, ...],
    explain: bool,
    fail_under: float | None,
    proofs: Path | None,
) -> None:
    """Find out who has no recourse, why, and whether groups differ."""
    if fail_under is not None and np.isnan(fail_under):
        raise click.BadParameter("give a share from 0 to 1.", param_hint="--fail-under")
    job = current_job(by=by, others=_split_at_commas(controls), first_witness=not costs)
    if click.get_current_context().get_parameter_source("explain") is ParameterSource.DEFAULT:
        explain = is_for_reading(job.outputs)
    if proofs is not None:
        require_room_for_proofs(proofs, job.outputs)
    comparison = comparison_arguments(job, reference)
    with job.running(backend) as options:
        result = job.audit(backend, options, confidence=confidence, held_out=held_out)
        checked = None if proofs is None else write_and_check(result, proofs)
        findings = findings_of(result, explain=explain, **comparison)
        write_audit(job, result, findings, checked)
    click.echo(summary_text(result, findings, LabelledNames(result)))
    if result.counts[Status.INFEASIBLE]:
        click.echo("To see whom a looser cut-off or a dropped knock-out helps, run recopt levers.")
    if checked is None:
        click.echo("Rows with a checked proof: none. --proofs FOLDER writes them.")
    else:
        click.echo(f"Rows with a checked proof: {checked:,} of {len(result.X):,}, in {proofs}.")
    if by is not None:
        shown = list(_GROUP_COLUMNS)
        if costs:
            shown += ["median_cost", "burden_high"]
        click.echo(result.groups[shown].round(3).to_string(max_rows=60))
    if fail_under is not None and result.ratio.low < fail_under:
        click.echo(f"Failed: {percent(result.ratio.low)} is below {fail_under * 100:g}%.", err=True)
        click.get_current_context().exit(CHECK_FAILED)


@main.command()
@job_arguments
@click.option(
    "--backend",
    "--backends",
    "backends",
    multiple=True,
    required=True,
    help="The methods: repeat the option, or separate them with commas.",
)
@margin_option
def compare(backends: tuple[str, ...]) -> None:
    """Run several methods on the same rows, and tabulate how they did."""
    job = current_job()
    with job.running(None) as options:
        table = compare_backends(
            job.problem,
            job.table.X,
            _split_at_commas(backends),
            budget=options.budget,
            margin=options.margin,
            time_limit=options.time_limit,
            n_jobs=options.n_jobs,
            random_state=options.random_state,
        ).table.rename_axis("backend")
    for output in job.outputs:
        write_tables({"comparison": table.reset_index()}, output)
    click.echo(table.round(3).to_string())


main.add_command(check)
main.add_command(diff)
main.add_command(levers)
main.add_command(notices)
main.add_command(serve)


@main.command()
@click.argument("spec", metavar="SPEC.py", type=click.Path(True, dir_okay=False, path_type=Path))
def suggest(spec: Path) -> None:
    """Print the rules that the reference rows and the model imply, as Python to review."""
    with redirect_stdout(sys.stderr):  # what the spec prints would spoil the Python
        suggested = suggest_rules(load_problem(spec))
    click.echo(suggested)


@main.command()
@click.option("--serve", "is_served", is_flag=True, help="Serve the planner's page instead.")
@port_option
@host_option
def demo(is_served: bool, host: str, port: int) -> None:
    """Train a model on German Credit, and write a refused applicant's notice and an audit."""
    if is_served:
        run_planner(demo_planner, host, port)
    else:
        run_demo()


@main.command()
def warm() -> None:
    """Compile ahead, as when building an image, so that no first request has to wait."""
    run_warm()
