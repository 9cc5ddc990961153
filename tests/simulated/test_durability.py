"""No one power cut loses a committed record."""

from dataclasses import replace

import pytest

from floodmark.metadata.records import Broker, Partition
from floodmark.replication.durability import must_sync
from tests.support.operating import configure


@pytest.mark.parametrize(
    ("racks", "minimum", "expected"),
    [
        ("abc", 2, False),
        ("abc", 1, True),
        ("aab", 2, True),
        ("aab", 3, False),
        ("ab", 3, False),
        ("a", 2, True),
        ([None, None, "a"], 2, True),
    ],
)
def test_h6_replicas_sync_unless_every_possible_isr_spans_two_racks(racks, minimum, expected):
    brokers = {
        each: Broker(each, b"", epoch=0, endpoints={}, metadata_versions=(1, 1), rack=rack)
        for each, rack in enumerate(racks)
    }
    partition = Partition(tuple(brokers), 0, tuple(brokers), leader_epoch=0, partition_epoch=0)
    assert must_sync(partition, minimum, brokers) is expected
    assert must_sync(partition, minimum, {})


@pytest.fixture
def sim(simulate):
    return simulate(log_sync_before_commit="true")


def test_h6_writes_that_come_during_a_sync_share_the_next(sim, orders, monkeypatch):
    orders.commit(b"first")
    disk, syncs = sim.machines[1].node.world.disk, []
    original = disk.sync
    monkeypatch.setattr(
        disk, "sync", lambda paths, **how: syncs.append(paths) or original(paths, **how)
    )
    sim.machines[1].drive.longest_sync = 0.5
    writes = [orders.send(b"%d" % number) for number in range(50)]
    sim.run_until(lambda: all(each.done() for each in writes))
    assert all(orders.replica(each).log.flushed_offset == 51 for each in (1, 2, 3))
    assert 0 < sum(any(orders.directory in path for path in paths) for paths in syncs) < 10


def test_h6_a_write_for_the_leader_alone_waits_for_its_disk(sim, orders):
    sim.machines[1].drive.longest_sync = 0.5
    orders.write(b"x", acks=1)
    assert orders.replica(1).log.flushed_offset == 1


def test_h6_a_lower_minimum_syncs_what_was_committed_before(sim):
    for node_id in sim.brokers:
        sim.stop(node_id)
        machine = sim.machines[node_id]
        machine.config = replace(machine.config, broker_rack=f"rack{node_id}")
        sim.restart(node_id)
    orders = sim.create_partition()
    orders.commit(b"x")
    sim.run_for(1)
    assert [orders.replica(each).log.flushed_offset for each in sim.brokers] == [0, 0, 0]
    assert not configure(sim, "orders", min_insync_replicas=1)
    sim.run_for(1)
    assert [orders.replica(each).log.flushed_offset for each in sim.brokers] == [1, 1, 1]
