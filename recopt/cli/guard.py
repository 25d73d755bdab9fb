"""Turn errors into one line and an exit status that a nightly job can act on."""

import errno
import io
import os
import sqlite3
import sys
import traceback
import warnings
from typing import Any

import click

from recopt.errors import RecoptError

# Exit statuses.
CHECK_FAILED = 1  # --fail-under or --max-lost
BAD_INPUT = 2
CRASHED = 3
UNDECIDED = 4
INTERRUPTED = 130  # 128 + SIGINT, as a shell reports it
BROKEN_PIPE = 141  # 128 + SIGPIPE
_MAKE_ROOM = "Make room on the disk, or write to another."


class GuardedGroup(click.Group):
    """Catches every error. Left alone, one would end with status 1, which means a failed check."""

    def invoke(self, ctx: click.Context) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        try:
            with warnings.catch_warnings():
                warnings.showwarning = _show_warning  # type: ignore[assignment]
                # The table's own note names the line.
                warnings.filterwarnings("ignore", "X has (no value in|a value unlike)")
                return super().invoke(ctx)
        except (click.ClickException, click.exceptions.Exit):
            raise
        except BrokenPipeError:  # the reader, such as `head`, has seen enough
            _drop_output()
            ctx.exit(BROKEN_PIPE)
        except RecoptError as error:
            click.echo(f"Error: {error}", err=True)
            ctx.exit(BAD_INPUT)
        except (OSError, sqlite3.OperationalError) as error:
            click.echo(f"Error: {_trouble_with_files(error)}", err=True)
            sys.unraisablehook = lambda _: None  # writers that were cut short fail again at exit
            _flush_output()
            ctx.exit(BAD_INPUT)
        except KeyboardInterrupt:
            click.echo("Interrupted.", err=True)
            ctx.exit(INTERRUPTED)
        except Exception:
            traceback.print_exc()
            ctx.exit(CRASHED)


def _trouble_with_files(error: OSError | sqlite3.OperationalError) -> str:
    if isinstance(error, sqlite3.OperationalError):
        return f"The journal beside the output cannot be written ({error}). {_MAKE_ROOM}"
    if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return (
            f"{error.filename or 'The output'} cannot be written ({error.strerror}). {_MAKE_ROOM}"
        )
    return str(error)


def _flush_output() -> None:
    """Standard output may be on the full disk too, and Python would complain of it at exit."""
    try:
        sys.stdout.flush()
    except OSError:
        _drop_output()


def _drop_output() -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _show_warning(message: Warning | str, *where: Any) -> None:
    click.echo(f"Warning: {message}", err=True)
