"""The manual's code, the output that it shows for each block, and what each really prints.

A `python` block is run as it is, and a `console` block is one call of the command. An `output`
block directly after either holds all that it prints. Other blocks are only for reading.
"""

import io
import re
import shlex
import sys
import warnings
from contextlib import redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from click.testing import CliRunner

import recopt as ro
from recopt.cli import main

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]

_LINES = r"(?:(?!```).*\n)*"
_BLOCK = re.compile(
    rf"^(?P<fenced>```(?P<language>python|console)\n(?P<code>{_LINES})```\n)"
    rf"(?:\n```output\n(?P<shown>{_LINES})```\n)?",
    re.MULTILINE,
)


@dataclass(frozen=True)
class Block:
    line: int
    language: str
    code: str
    shown: str


def blocks(text):
    return [
        Block(text.count("\n", 0, at.start()) + 1, at["language"], at["code"], at["shown"] or "")
        for at in _BLOCK.finditer(text)
    ]


def run(text):
    """Run a page's blocks in order. Returns what each printed, and the names that they defined."""
    namespace, outputs = {"__name__": "__main__"}, []
    np.random.seed(0)
    for block in blocks(text):
        printed = _python(block, namespace) if block.language == "python" else _command(block)
        outputs.append("".join(f"{line.rstrip()}\n" for line in printed.rstrip().splitlines()))
    return outputs, namespace


def with_outputs(text, outputs):
    """The page with these outputs in place of those that it shows."""
    remaining = iter(outputs)

    def rewritten(found):
        output = next(remaining)
        return found["fenced"] + (output and f"\n```output\n{output}```\n")

    return _BLOCK.sub(rewritten, text)


def _python(block, namespace):
    """A reader sees recopt's warnings too, so they count as output."""
    printed = io.StringIO()
    # Otherwise pandas fits its tables to the terminal.
    layout = pd.option_context("display.width", 120, "display.max_columns", 20)
    with redirect_stdout(printed), layout, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        warnings.simplefilter("always", ro.RecoptWarning)
        warnings.showwarning = lambda message, *where: print(f"RecoptWarning: {message}")
        exec(compile(block.code, f"the block at line {block.line}", "exec"), namespace)
    return printed.getvalue()


def _command(block):
    _, *arguments = shlex.split(block.code)
    with patch.object(sys, "path", list(sys.path)):  # the command adds the spec's folder
        result = CliRunner().invoke(main, arguments)
    assert result.exit_code == 0, result.output
    return result.stdout
