"""Ctrl-C ends a long search, and leaves nothing running."""

import signal
import subprocess
import sys

import pytest

SCRIPT = """
import sys, numpy as np, recopt as ro
from sklearn.ensemble import RandomForestClassifier
rng = np.random.default_rng(0)
X = rng.integers(0, 50, (3000, 30))
model = RandomForestClassifier(100, max_depth=6, random_state=0).fit(X, rng.random(3000) < 0.5)
problem = ro.Problem(model, X, target=ro.Probability(True, at_least=0.65), cost=ro.L1())
ro.solve(problem, X[:1], backend=sys.argv[1], budget=1e-6)
try:
    print("started", flush=True)
    ro.solve(problem, X[:500], backend=sys.argv[1], time_limit=3600, n_jobs=2)
except KeyboardInterrupt:
    print("interrupted", flush=True)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot send Ctrl-C to one process")
@pytest.mark.parametrize("backend", ["search", "ortools"])
def test_ctrl_c_raises_keyboard_interrupt_and_the_process_ends(backend):
    def listen():
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # a background shell would ignore it

    command = [sys.executable, "-c", SCRIPT, backend]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, preexec_fn=listen) as process:
        try:
            assert process.stdout.readline() == "started\n"
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(1)
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=120)[0] == "interrupted\n"
            assert process.returncode == 0
        finally:
            process.kill()
