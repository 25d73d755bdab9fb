"""Drawn problems on which recopt once failed, kept whole so that no generator can change them.

To keep one, run its check inside ``with recording("what went wrong"):``. The file is written only
if the check passes, so the stored answers are those that brute force agreed with.
"""

import lzma
import pickle
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import pandas as pd
import pytest
import sklearn

import recopt as ro

FILES = Path(__file__).with_name("files")


@contextmanager
def recording(name):
    calls, solve = [], ro.solve

    def solve_and_keep(problem, rows, **options):
        found = solve(problem, rows, **options)
        call = {
            "question": pickle.dumps((problem, rows, options)),  # now, as a test may edit the model
            "transform_output": sklearn.get_config()["transform_output"],
            "infer_string": pd.get_option("future.infer_string"),
            "status": [str(each) for each in found.status],
            "cost": found.cost.tolist(),
        }
        calls.append(call)
        return found

    with mock.patch.object(ro, "solve", solve_and_keep):
        yield
    assert calls, "the check solved nothing"
    kept = {"pandas": pd.__version__, "calls": calls}
    (FILES / f"{name.replace(' ', '_')}.xz").write_bytes(lzma.compress(pickle.dumps(kept)))


def loaded(path):
    kept = pickle.loads(lzma.decompress(path.read_bytes()))
    if pd.__version__.split(".")[0] < kept["pandas"].split(".")[0]:
        pytest.skip("pandas does not read the pickles of a later major version")
    return kept
