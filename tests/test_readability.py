"""The habits that keep the source readable, as far as a program can check them."""

import ast
import re
import traceback
from collections import defaultdict
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.tree import DecisionTreeClassifier

import recopt as ro

PACKAGE = Path(ro.__file__).parent
LARGEST_TOLERANCE = 1e-3


@cache
def modules():
    paths = sorted(PACKAGE.rglob("*.py"))
    return {str(p.relative_to(PACKAGE)): ast.parse(p.read_text(encoding="utf-8")) for p in paths}


def assigned_names(node):
    if isinstance(node, ast.AnnAssign):
        return [node.target.id] if isinstance(node.target, ast.Name) else []
    targets = node.targets if isinstance(node, ast.Assign) else []
    return [n.id for target in targets for n in ast.walk(target) if isinstance(n, ast.Name)]


def repeated_names():
    """Classes and type aliases, with or without a leading underscore."""
    homes = defaultdict(list)
    for path, module in modules().items():
        if Path(path) == Path("proofs/check.py"):  # it stands alone, and shares nothing
            continue
        for node in module.body:
            names = [node.name] if isinstance(node, ast.ClassDef) else assigned_names(node)
            for name in names:
                is_type = re.fullmatch(r"_?[A-Z]\w*[a-z]\w*", name)
                if is_type and "TypeVar" not in ast.unparse(node).split("(")[0]:
                    homes[name.lstrip("_")].append(path)
    return [f"{name}: {' '.join(paths)}" for name, paths in homes.items() if len(paths) > 1]


def chooses(node):
    """Whether an expression holds a choice, outside the comprehensions in it."""
    if isinstance(node, ast.IfExp | ast.BoolOp):
        return True
    if isinstance(node, ast.ListComp | ast.GeneratorExp | ast.SetComp | ast.DictComp | ast.Lambda):
        return False
    return any(map(chooses, ast.iter_child_nodes(node)))


def hidden_conditions():
    """Loops that are told not to run by what they run over, or that run once for a first item."""
    found = []
    for path, module in modules().items():
        for node in ast.walk(module):
            if isinstance(node, ast.For | ast.comprehension):
                is_first_only = re.search(r"\[:1\](\.tolist\(\))?$", ast.unparse(node.iter))
                if chooses(node.iter) or is_first_only:
                    found.append(f"{path}:{node.iter.lineno}")
    return found


def files_with_tolerances():
    def is_tolerance(node):
        numbers = [n.value for n in ast.walk(node) if isinstance(n, ast.Constant)]
        return any(isinstance(n, float) and 0 < n <= LARGEST_TOLERANCE for n in numbers)

    return [
        path
        for path, module in modules().items()
        if any(assigned_names(node) and is_tolerance(node) for node in module.body)
    ]


def files_about_waits():
    words = re.compile(r"\b(Wait|Together|Waiting|Waited|Combined|Bundle|waits|bundles)\b")
    return [path for path, module in modules().items() if words.search(ast.unparse(module))]


def test_no_class_name_is_defined_twice():
    assert repeated_names() == []


def test_no_loop_hides_a_condition():
    assert hidden_conditions() == []


def test_few_files_define_a_tolerance():
    assert len(files_with_tolerances()) <= 15, files_with_tolerances()


def test_few_files_know_about_wait_or_together():
    assert len(files_about_waits()) <= 18, files_about_waits()


def test_a_row_reaches_the_branch_and_bound_in_few_frames(monkeypatch):
    """The kernels run on a thread, so the frames on both sides of the hand-over are added up."""
    from recopt.backends.search import calls
    from recopt.backends.threads import ThreadPool

    depths = []

    def counted(function):
        def counting(*arguments):
            stack = traceback.extract_stack()
            depths.append(sum(frame.filename.startswith(str(PACKAGE)) for frame in stack))
            return function(*arguments)

        return counting

    X = pd.DataFrame({"a": np.arange(20), "b": np.arange(20) % 3})
    problem = ro.Problem(DecisionTreeClassifier().fit(X, X.a > 9), X, target=True, cost=ro.L1())
    ro.solve(problem, X[:1])  # compiles
    monkeypatch.setattr(ThreadPool, "map", counted(ThreadPool.map))
    monkeypatch.setattr(calls, "solve_rows", counted(calls.solve_rows))
    assert ro.solve(problem, X[:1])[0].status == "optimal"
    compiled_frames = 3  # solve_rows, the row, and the branch and bound
    assert len(depths) == 2 and sum(depths) + compiled_frames <= 14, depths


if __name__ == "__main__":
    for check in (repeated_names, hidden_conditions, files_with_tolerances, files_about_waits):
        print(*(f"{check.__name__} {line}" for line in check()), sep="\n")
