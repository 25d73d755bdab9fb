"""Run the user's own Python file, and take its `problem`."""

import runpy
import sys
import traceback
from pathlib import Path

from recopt.errors import SpecError
from recopt.problem.problem import Problem


def load_problem(path: Path) -> Problem:
    """The file may import its neighbours. It is not run as ``__main__``."""
    sys.path.insert(0, str(path.resolve().parent))
    try:
        names = runpy.run_path(str(path), run_name="recopt_spec")
    except (Exception, SystemExit) as error:
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == str(path)]
        where = f"{path}, line {frames[-1].lineno}" if frames else str(path)
        raise SpecError(f"{where}: {type(error).__name__}: {error}") from error
    if not isinstance(names.get("problem"), Problem):
        found = f", not {type(names['problem']).__name__}" if "problem" in names else ""
        raise SpecError(f"{path} must define `problem = recopt.Problem(...)`{found}.")
    return names["problem"]
