"""`--resume` on the journal of an earlier release solves its rows again: they may be wrong."""

import shutil

import pandas as pd
import pytest

from tests.release import scene
from tests.release.stored import FIRST, JOURNAL, RELEASES, solve_command


@pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.version)
def test_the_rows_are_solved_again(release, tmp_path):
    shutil.copy(release.files / JOURNAL, tmp_path)
    result = solve_command(tmp_path, "--resume")
    assert result.exit_code == 0, result.output
    assert f"again, since the version of recopt was {release.version}" in result.stderr
    assert "going on from" not in result.stderr
    assert scene.answers(pd.read_csv(tmp_path / "out.csv")) == FIRST.json("values")["journal"]
