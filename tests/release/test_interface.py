"""A program or a script written against an earlier release still runs."""

import pytest

from tests.release import surface
from tests.release.stored import RELEASES

each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.version)

# No page of the manual had it, and docs/upgrading.md names it.
WITHDRAWN = {"recopt.readers.TreeModel": "stated_offset"}


def promised_names(release):
    names = release.json("names")
    for owner, field in WITHDRAWN.items():
        if owner in names:
            del names[f"{owner}.{field}"]
            takes = names[f"{owner}.__init__"]
            names[f"{owner}.__init__"] = [each for each in takes if each[0] != field]
    return names


@each_release
def test_names_and_signatures_only_grow(release):
    before, now = promised_names(release), surface.names()
    assert [name for name in before if name not in now] == []
    broken = {name: surface.breaks(takes, now[name]) for name, takes in before.items()}
    assert {name: why for name, why in broken.items() if why} == {}


@each_release
def test_flags_only_grow(release):
    before, now = release.json("flags"), surface.flags()
    assert [flag for flag in before if flag not in now] == []
    for flag, new in now.items():
        if (old := before.get(flag)) is not None:
            assert new["required"] <= old["required"], flag
            assert set(new["choices"]) >= set(old["choices"]), flag
            assert all(new[key] == old[key] for key in ("flag", "type", "default", "repeats")), flag
        elif new is not None and flag.split()[0] in before:
            assert not new["required"], flag


@pytest.mark.parametrize(
    ("changed", "is_compatible"),
    [
        (lambda a, b=1, d=0, *, c=2, e=0: 0, True),
        (lambda a=0, b=1, c=2: 0, True),
        (lambda a, d=0, b=1, *, c=2: 0, False),
        (lambda a, *, b=1, c=2: 0, False),
        (lambda a, b, *, c=2: 0, False),
        (lambda a, b=1, *, c=3: 0, False),
        (lambda a, b=1, *, c=2, d: 0, False),
        (lambda x, b=1, *, c=2: 0, False),
    ],
)
def test_only_compatible_changes_pass(changed, is_compatible):
    before = surface.parameters(lambda a, b=1, *, c=2: 0)
    assert (surface.breaks(before, surface.parameters(changed)) == []) == is_compatible
