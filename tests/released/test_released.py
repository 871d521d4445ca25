"""Today's code gives the replies that each release gave. `replay.py` describes the records."""

from functools import cache
from pathlib import Path

import pytest

from .replay import Case, Release, Replayer, differences

RELEASES = [Release(path.parent) for path in sorted(Path(__file__).parent.glob("*/bundles.json"))]


@pytest.fixture(scope="module")
def replayer_of(request):
    @cache
    def replayer_of(release):
        replayer = Replayer(release)
        request.addfinalizer(replayer.close)
        return replayer

    return replayer_of


@pytest.mark.parametrize(
    ("release", "case", "bundle"),
    [
        pytest.param(release, case, bundle, id=f"{release.folder.name}:{bundle}:{case.name}")
        for release in RELEASES
        for case in release.cases.values()
        for bundle in case.bundles
    ],
)
def test_the_reply_holds(replayer_of, release, case, bundle):
    found = list(differences(release.expected(case, bundle), replayer_of(release).reply(case, bundle), case))
    assert not found, "\n".join(found)


def test_every_recorded_reply_is_still_asked_for():
    assert RELEASES
    for release in RELEASES:
        cases = [case for topic in release.topics.values() for case in topic]
        assert sorted((case.name, bundle) for case in cases for bundle in case.bundles) == sorted(
            release.replies
        )


RECORDED = {"ms": 100.0, "fits": True, "batch": 1_000_000, "jobs": [{"id": "a"}], "lines": ["t4 15", "l4 22"]}


@pytest.mark.parametrize(
    ("change", "holds"),
    [
        ({"ms": 100.0005}, True),
        ({"watts": 70.0, "jobs": [{"id": "a", "watts": 70.0}]}, True),
        ({"lines": ["t4 70 15", "a2 60 15", "l4 72 22"]}, True),
        ({"ms": 100.002}, False),
        ({"ms": None}, False),
        ({"fits": 1}, False),
        ({"batch": 1_000_001}, False),
        ({"jobs": [{}]}, False),
        ({"jobs": [{"id": "a"}, {"id": "b"}]}, False),
        ({"lines": ["t4 16", "l4 22"]}, False),
        ({"lines": ["l4 22", "t4 15"]}, False),
    ],
)
def test_a_reply_may_grow_but_not_change(change, holds):
    assert (not list(differences(RECORDED, RECORDED | change, Case("any")))) == holds
