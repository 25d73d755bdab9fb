"""The files that each release wrote: how they were written, and how the tests open them.

A release has a folder here, with its `files`, the `examples` that were new in it, and the
`write.py` that was run on it. None of the three changes afterwards.
"""

import json
import pickle
import tempfile
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import pandas as pd
import pytest
from click.testing import CliRunner

from recopt.cli import main
from recopt.results.journal import Journal
from tests.release import scene, surface

JOURNAL = "out.csv.partial"


@dataclass(frozen=True)
class Release:
    version: str

    @property
    def files(self):
        return Path(__file__).with_name(f"v{self.version.replace('.', '_')}") / "files"

    def json(self, name):
        return json.loads((self.files / f"{name}.json").read_text(encoding="utf-8"))

    def unpickled(self, name):
        written_by = self.json("values")["pandas"]
        if name != "specification" and pd.__version__.split(".")[0] < written_by.split(".")[0]:
            pytest.skip("pandas does not read the pickles of a later major version")
        return pickle.loads((self.files / f"{name}.pickle").read_bytes())

    def write_json(self, name, mapping):
        lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in mapping.items())
        (self.files / f"{name}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")

    def write_pickle(self, name, thing):
        (self.files / f"{name}.pickle").write_bytes(pickle.dumps(thing, protocol=4))

    def write_interface(self):
        self.write_json("names", surface.names())
        self.write_json("flags", surface.flags())

    def write_journal(self):
        """What `recopt solve` leaves behind when it is interrupted after five rows."""
        save = Journal.save

        def save_and_stop(journal, positions, settled):
            save(journal, positions, settled)
            if journal.rows >= 5:
                raise KeyboardInterrupt

        with (
            tempfile.TemporaryDirectory() as folder,
            mock.patch.object(Journal, "save", save_and_stop),
        ):
            stopped = solve_command(Path(folder))
            assert stopped.exit_code == 130, stopped.output
            (self.files / JOURNAL).write_bytes(Path(folder, JOURNAL).read_bytes())


def solve_command(folder, *flags):
    """Run `recopt solve` on the scene, with all of its files in `folder`."""
    spec, table, output = (folder / name for name in ("spec.py", "people.csv", "out.csv"))
    spec.write_text(scene.SPEC)
    scene.X.to_csv(table, index=False)
    return CliRunner().invoke(main, ["solve", str(spec), str(table), "-o", str(output), *flags])


FIRST, SECOND = RELEASES = Release("0.1.0"), Release("0.2.0")
