"""The commands."""

import click

from recopt.cli.demo import run_demo


@click.group()
@click.version_option(package_name="recopt")
def main() -> None:
    """Algorithmic recourse with proofs."""


@main.command()
def demo() -> None:
    """Train a model on German Credit, advise refused applicants, and audit it."""
    run_demo()
