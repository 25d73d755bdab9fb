"""The command names the line of an unusual value, and says it once."""

from click.testing import CliRunner

from recopt.cli.main import main

SPEC = """
import numpy as np, pandas as pd, recopt as ro

data = pd.DataFrame({"score": np.arange(95), "home": np.resize(["own", "rent"], 95)})
problem = ro.Problem(lambda X: (X.score > 50) * 1.0, data, target=1)
"""


def test_a_new_level_and_a_far_value_are_each_noted_once(tmp_path):
    (tmp_path / "spec.py").write_text(SPEC)
    (tmp_path / "rows.csv").write_text("score,home\n20,own\n720,own\n30,owner\n")
    paths = [str(tmp_path / name) for name in ("spec.py", "rows.csv")]
    result = CliRunner().invoke(main, ["solve", *paths])
    assert result.exit_code == 0, result.output
    assert result.output.count("far outside") == result.output.count("data lacks") == 1
    assert "line 3: column 'score' holds 720" in result.output
    assert "line 4: column 'home' holds 'owner'" in result.output
