"""Turn errors into one line and an exit status that a nightly job can act on."""

import io
import os
import sys
import traceback
import warnings
from typing import Any

import click

from recopt.errors import RecoptError

BELOW_THE_BAR, BAD_INPUT, CRASHED, UNDECIDED, INTERRUPTED = 1, 2, 3, 4, 130


class GuardedGroup(click.Group):
    """Status 1 is kept for an audit or a diff that fails its bar, so no error may end with it."""

    def invoke(self, ctx: click.Context) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        try:
            with warnings.catch_warnings():
                warnings.showwarning = _show_warning  # type: ignore[assignment]
                # The table's own note names the line.
                warnings.filterwarnings("ignore", "X has no value in")
                return super().invoke(ctx)
        except (click.ClickException, click.exceptions.Exit):
            raise
        except BrokenPipeError:  # the reader, such as `head`, has seen enough
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            ctx.exit(128 + 13)
        except (RecoptError, OSError) as error:
            click.echo(f"Error: {error}", err=True)
            ctx.exit(BAD_INPUT)
        except KeyboardInterrupt:
            click.echo("Interrupted.", err=True)
            ctx.exit(INTERRUPTED)
        except Exception:
            traceback.print_exc()
            ctx.exit(CRASHED)


def _show_warning(message: Warning | str, *where: Any) -> None:
    click.echo(f"Warning: {message}", err=True)
