"""A full disk stops that node, and nothing that was acknowledged is lost."""

import pytest

from floodmark.protocol import messages
from tests.support.wire_requests import creating


def await_failure(sim, node_id):
    sim.run_until(lambda: sim.machines[node_id].failure)
    assert "No space left on device" in str(sim.machines[node_id].failure)
    assert "clean-shutdown" not in sim.files(node_id)


def make_room_and_restart(sim, node_id):
    sim.machines[node_id].drive.bytes_left = None
    sim.restart(node_id)


@pytest.mark.parametrize("full", [1, 2], ids=["leader", "follower"])
@pytest.mark.parametrize("room", [0, 30, 70], ids=["none", "half a header", "half a record"])
def test_b7_a_full_disk_stops_the_broker_without_a_marker(sim, orders, full, room):
    orders.commit(b"before")
    sim.machines[full].drive.bytes_left = room
    written = orders.write(b"x" * 100)
    await_failure(sim, full)
    assert written.acknowledged == (full != 1)
    orders.await_isr(*{1, 2, 3} - {full})
    orders.commit(b"after")

    make_room_and_restart(sim, full)
    assert orders.await_agreement() == [b"before", *[b"x" * 100] * written.acknowledged, b"after"]


def test_the_only_replica_keeps_every_acknowledged_record_through_a_full_disk(sim):
    alone = sim.create_partition(replicas=(1,), segment_bytes=1024)
    sim.machines[1].drive.bytes_left = 5000
    acknowledged = []
    while alone.write(value := b"%100d" % len(acknowledged), to=1).acknowledged:
        acknowledged.append(value)
    await_failure(sim, 1)
    make_room_and_restart(sim, 1)
    assert len(acknowledged) > 10
    assert alone.await_agreement()[: len(acknowledged)] == acknowledged


def test_b7_a_disk_that_fills_during_a_clean_stop_leaves_no_marker(sim, orders):
    orders.commit(b"kept")
    machine = sim.machines[3]
    broker = machine.node.broker
    machine.stop()
    sim.run_until(lambda: broker.halted)
    machine.drive.bytes_left = 0
    await_failure(sim, 3)


def test_b7_a_restart_on_a_disk_that_is_still_full_leaves_no_marker(sim, orders):
    orders.commit(b"kept")
    sim.crash(3)
    sim.machines[3].drive.bytes_left = 0
    sim.machines[3].start()
    await_failure(sim, 3)
    make_room_and_restart(sim, 3)
    assert orders.await_agreement() == [b"kept"]


def test_a_controller_with_a_full_disk_gives_way_to_another(simulate):
    sim = simulate(voters=(7, 8, 9))
    full = sim.controller()
    sim.machines[full].drive.bytes_left = 10
    [created] = sim.ask(messages.CREATE_TOPICS, creating("orders")).topics
    await_failure(sim, full)
    assert not created.error_code
    make_room_and_restart(sim, full)
    sim.run_until(lambda: "orders" in sim.quorum(full).view.image.topics_by_name)
