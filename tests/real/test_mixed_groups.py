"""A fleet changes its group protocol by a rolling restart, there and back."""

import sys

import pytest

from floodmark.admin.groups import all_groups
from tests.support import workers

SETTINGS = workers.SETTINGS
WORKER = [sys.executable, workers.SOURCES / "with_confluent_kafka.py"]


@pytest.mark.parametrize(
    "classic", ["cooperative-sticky", pytest.param("range", marks=pytest.mark.full)]
)
def test_c9_members_of_both_protocols_share_the_partitions(rig, classic):
    with workers.Story(rig, f"mixed-{classic}", WORKER, classic) as story:
        everyone = [story.start("member"), story.start("member")]

        def check(kind):
            def is_shared():
                owned = [each.owned for each in story.workers]
                listed = rig.admin.run(all_groups(rig.admin.connections))
                kinds = [each.type.lower() for each in listed if each.group == story.name]
                return (
                    sorted(map(len, owned)) == [2, 2]
                    and len(set.union(*owned)) == 4
                    and kinds == [kind]
                )

            story.until(is_shared, f"a {kind} group with equal shares")
            story.write(8)
            story.until(
                lambda: {v for each in everyone for v in each.done} == {*story.written},
                "the commits",
            )

        check("classic")
        for variant, kind in (
            ("consumer", "consumer"),
            (classic, "consumer"),
            (classic, "classic"),
        ):
            everyone.append(story.start("member", variant))
            story.until(lambda: everyone[-1].owned, "the newcomer's share")
            story.kill(story.workers[0])
            check(kind)
        assert sorted(value for each in everyone for value in each.done) == sorted(story.written)
