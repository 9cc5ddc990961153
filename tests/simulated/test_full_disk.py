"""A full disk refuses writes, and stops neither a node nor the means to make room."""

import pytest

from floodmark.protocol import messages
from floodmark.protocol.errors import ErrorCode
from tests.support.operating import configure, delete_records
from tests.support.wire_requests import creating

LARGE = b"x" * 5000


def fill(sim, *node_ids, room=0):
    for node_id in node_ids or sim.machines:
        sim.machines[node_id].drive.bytes_left = room


def write_until_refused(partition):
    acknowledged = []
    while (written := partition.write(value := b"%5000d" % len(acknowledged))).acknowledged:
        acknowledged.append(value)
    assert written.error == ErrorCode.KAFKA_STORAGE_ERROR
    return acknowledged


def write_until_taken(partition, value):
    for _ in range(100):
        if partition.write(value).acknowledged:
            return
        partition.sim.run_for(0.1)
    pytest.fail("the write was never taken")


@pytest.mark.parametrize("replicas", [(1,), (1, 2, 3)])
@pytest.mark.parametrize("way_out", ["DeleteRecords", "retention", "DeleteTopics"])
def test_d5_full_disks_refuse_writes_serve_reads_and_resume_once_there_is_room(
    sim, replicas, way_out
):
    orders = sim.create_partition(replicas, segment_bytes=20_000)
    [other] = sim.create_topic("other", replicas)
    fill(sim, room=200_000)
    acknowledged = write_until_refused(orders)
    assert len(acknowledged) > 30
    sim.run_for(60)
    assert orders.write(b"x").error == other.write(b"x").error == ErrorCode.KAFKA_STORAGE_ERROR
    assert orders.await_agreement() == orders.consume_all() == acknowledged

    for broker in replicas:
        sim.crash(broker)
    sim.restart(*replicas)
    orders.await_agreement(), orders.await_leader()
    if way_out == "DeleteRecords":
        assert delete_records(orders, len(acknowledged)) == (0, len(acknowledged))
    elif way_out == "retention":
        assert not configure(sim, "orders", retention_ms=1)
        sim.run_for(300)
    else:
        sim.delete_topic("orders")
    write_until_taken(other, b"again")


@pytest.mark.parametrize("full", [1, 2], ids=["leader", "follower"])
def test_d6_one_full_broker_gives_up_its_place_and_writes_go_on(sim, orders, full):
    fill(sim, full)
    began = sim.now
    for _ in range(40):
        write_until_taken(orders, LARGE)
    assert sim.now - began < 10
    assert set(orders.state.isr) == {1, 2, 3} - {full} and sim.machines[full].ready
    fill(sim, full, room=None)
    assert orders.await_agreement() == [LARGE] * 40


def test_a_batch_that_the_reserve_cannot_take_leaves_no_part_of_itself(sim):
    alone = sim.create_partition(replicas=(1,))
    alone.commit(b"before")
    fill(sim, 1, room=1000)
    assert alone.write(b"x" * 500_000).error == ErrorCode.KAFKA_STORAGE_ERROR
    [segment] = alone.replica(1).log.segments
    assert segment.file.size() == segment.size
    fill(sim, 1, room=None)
    write_until_taken(alone, b"after")
    assert alone.await_agreement() == [b"before", b"after"]


def test_a_controller_with_a_full_disk_goes_on_from_its_reserve(simulate):
    sim = simulate(voters=(7, 8, 9))
    full = sim.controller()
    fill(sim, 7, 8, 9)
    assert not sim.ask(messages.CREATE_TOPICS, creating("orders")).topics[0].error_code
    sim.delete_topic("orders")
    assert sim.controller() == full


def test_b7_a_node_whose_reserve_is_used_up_stops_and_leaves_no_marker(sim, orders):
    orders.commit(b"kept")
    machine = sim.machines[3]
    broker = machine.node.broker
    machine.stop()
    sim.run_until(lambda: broker.halted)
    fill(sim, 3)
    machine.node.world.disk.on_full = lambda *_: False
    sim.run_until(lambda: machine.failure)
    assert "No space left on device" in str(machine.failure)
    assert "clean-shutdown" not in sim.files(3)
    fill(sim, 3, room=None)
    sim.restart(3)
    assert orders.await_agreement() == [b"kept"]


def test_a_new_producers_second_batch_does_not_pass_a_first_that_found_the_disk_full(sim):
    alone = sim.create_partition(replicas=(1,))
    fill(sim, 1)
    write_until_refused(alone)
    assert alone.write(b"first", producer=7, sequence=0).error == ErrorCode.KAFKA_STORAGE_ERROR
    fill(sim, 1, room=None)
    write_until_taken(alone, b"room")
    assert not alone.write(b"second", producer=7, sequence=1).acknowledged
    assert alone.write(b"first", producer=7, sequence=0).acknowledged
