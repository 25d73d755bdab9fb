"""New pickles name only `recopt.Stored`, so that the inside may change without breaking them."""

import io
import pickle
import subprocess
import sys

import pytest

import recopt as ro
from recopt.storage import names, pickling
from tests.release.stored import RELEASES

PICKLES = [(release, path) for release in RELEASES for path in release.files.glob("*.pickle")]


class Steeper(ro.L1):
    """A user's own subclass."""


def classes_named(thing):
    found = set()

    class Listing(pickle.Unpickler):
        def find_class(self, module, name):
            found.add(f"{module}.{name}")
            return super().find_class(module, name)

    Listing(io.BytesIO(pickle.dumps(thing))).load()
    return {name for name in found if name.startswith("recopt")}


@pytest.mark.parametrize(("release", "path"), PICKLES, ids=lambda each: getattr(each, "stem", ""))
def test_what_a_release_stored_is_stored_again_without_internal_names(release, path):
    if path.stem == "torch":
        pytest.importorskip("torch")
    assert classes_named(release.unpickled(path.stem)) == {"recopt.Stored"}


def test_each_lasting_name_leads_to_its_class():
    pytest.importorskip("torch")
    for name in names.INTERNAL:
        assert names.lasting_name(names.stored_class(name)) == name


def test_a_users_subclass_keeps_its_class(monkeypatch):
    monkeypatch.setitem(sys.modules, Steeper.__module__, sys.modules[__name__])
    loaded = pickle.loads(pickle.dumps(Steeper(scale="std")))
    assert type(loaded) is Steeper and loaded == Steeper(scale="std")


def test_a_later_version_is_refused(monkeypatch):
    with monkeypatch.context() as later:
        later.setattr(pickling, "VERSION", pickling.VERSION + 1)
        written = pickle.dumps(ro.L1())
    with pytest.raises(ro.DataError, match="later recopt"):
        pickle.loads(written)


def test_a_released_pickle_opens_before_recopt_is_imported():
    path = RELEASES[0].files / "specification.pickle"
    code = f"import pickle; print(pickle.load(open({str(path)!r}, 'rb'))['expression'])"
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert printed.strip() == repr(2 * ro.new("income") - ro.old("debt"))
