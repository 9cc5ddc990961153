"""Random runs notice when groups, transactions or compaction go wrong."""

from itertools import count, islice
from unittest.mock import patch

import pytest

from floodmark.groups.consumer import group as consumer_group
from floodmark.groups.coordinator import GroupShard
from floodmark.groups.share import window
from floodmark.groups.share.group import ShareGroup
from floodmark.replication import fetch_operation
from floodmark.replication.replica import Replica
from floodmark.sim.plan import make_plan
from floodmark.sim.run import run_seed
from floodmark.storage.compaction.record_filter import RecordFilter
from floodmark.transactions import coordinator
from floodmark.transactions.coordinator import TransactionShard
from floodmark.transactions.markers import send_markers

MAX_SEEDS = 40


def aborts_reach_the_last_partition(peers, image, tasks, marker, serial, partitions):
    async def send():
        await send_markers(peers, image, tasks, marker, serial, partitions[:-1])
        aborted = marker._replace(committed=False)
        await send_markers(peers, image, tasks, aborted, serial, partitions[-1:])

    return send()


def owners_are_not_tracked(group, member, put=consumer_group.ConsumerGroup._put):
    old = group.members.get(member.member_id)
    group._owners.update(dict(old.assigned + old.revoking) if old else {})
    put(group, member)
    group._owners.clear()


FLAWS = {
    "one partition aborts": ("S9", coordinator, "send_markers", aborts_reach_the_last_partition),
    "aborts are not listed": ("S10", fetch_operation, "has_aborts", lambda *_: False),
    "open transactions show": (
        "S10",
        Replica,
        "stable_offset",
        property(lambda replica: replica.high_watermark),
    ),
    "offsets are not loaded": ("S11", GroupShard, "replay", lambda *_: None),
    "owners are not awaited": ("S12", consumer_group.ConsumerGroup, "_put", owners_are_not_tracked),
    "last values are dropped": ("S13", RecordFilter, "keeps_record", lambda *_: False),
    "acceptances are not stored": ("S17", ShareGroup, "save", lambda *_: None),
    "released records are dropped": (
        "S17",
        window,
        "_release",
        lambda span, _: window._leave(span, window.State.DONE),
    ),
    "nothing times out": ("L5", TransactionShard, "_abort_if_late", lambda *_: None),
}


@pytest.mark.parametrize("flaw", FLAWS)
def test_random_runs_catch_a_flaw(flaw):
    invariant, *replacement = FLAWS[flaw]
    seeds = islice((each for each in count() if make_plan(each).coordinated), MAX_SEEDS)
    with patch.object(*replacement):
        failures = (run.failure.invariant for run in map(run_seed, seeds) if run.failure)
        assert invariant in failures
