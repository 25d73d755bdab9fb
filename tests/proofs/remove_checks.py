"""Remove each `require` and each `raise` from the checker in turn; a test must fail every time.

Run it as ``python -m tests.proofs.remove_checks``. It exits with 1 if a check is not missed.
"""

import ast
import io
import sys
from contextlib import redirect_stdout
from pathlib import Path

import pytest

from recopt.proofs import check

TESTS = [str(Path(__file__).with_name(name)) for name in ("test_checker.py", "test_folders.py")]
SOURCE = Path(check.__file__).read_text(encoding="utf-8")


def is_check(node):
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
        return ast.unparse(node.value.func) == "require"
    return isinstance(node, ast.Raise)


class Remover(ast.NodeTransformer):
    def __init__(self, line):
        self.line = line

    def visit(self, node):
        if is_check(node) and node.lineno == self.line:
            return ast.copy_location(ast.Pass(), node)
        return self.generic_visit(node)


def status_without(line):
    """That of pytest. The tests reach the checker through its module, so they meet the new code."""
    changed = Remover(line).visit(ast.parse(SOURCE))
    exec(compile(changed, check.__file__, "exec"), vars(check))
    with redirect_stdout(io.StringIO()):
        return pytest.main(["-qx", "--tb=no", "--noconftest", "-p", "no:cacheprovider", *TESTS])


def main():
    lines = sorted(node.lineno for node in ast.walk(ast.parse(SOURCE)) if is_check(node))
    unmissed = [line for line in lines if status_without(line) != pytest.ExitCode.TESTS_FAILED]
    # This comes last, so that it also shows that no run has spoilt the later ones.
    if status_without(None) != pytest.ExitCode.OK:
        sys.exit("The tests fail with every check in place.")
    for line in unmissed:
        print(f"No test fails without line {line}: {SOURCE.splitlines()[line - 1].strip()}")
    print(f"A test fails without {len(lines) - len(unmissed)} of the {len(lines)} checks.")
    return 1 if unmissed else 0


if __name__ == "__main__":
    sys.exit(main())
