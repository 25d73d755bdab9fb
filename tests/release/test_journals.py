"""`--resume` on the journal of an earlier release ends with the rows of an unbroken run."""

import shutil

import pandas as pd
import pytest

from tests.release import scene
from tests.release.stored import FIRST, JOURNAL, RELEASES, solve_command


@pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.version)
def test_resuming_gives_the_rows_of_an_unbroken_run(release, tmp_path):
    shutil.copy(release.files / JOURNAL, tmp_path)
    result = solve_command(tmp_path, "--resume")
    assert result.exit_code == 0, result.output
    assert scene.answers(pd.read_csv(tmp_path / "out.csv")) == FIRST.json("values")["journal"]
