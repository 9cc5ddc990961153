import asyncio

import pytest

from floodmark.protocol import messages
from floodmark.protocol.batch import build_batch
from floodmark.protocol.codec import decoder
from floodmark.protocol.errors import ErrorCode
from floodmark.protocol.varint import write_unsigned
from floodmark.sim.clients import CONTROLLER_PORT
from tests.support.compacted_logs import DELETE_RETENTION, DIRECTORY, CompactedLog
from tests.support.groups import ClassicMember, form_group
from tests.support.hosts import SimulatedHost
from tests.support.wire_requests import creating


def test_b5_a_controller_that_was_paused_fences_no_one_for_its_own_silence(sim, orders):
    end, controller = sim.image.end_offset, sim.machines[9].loop
    controller.set_paused(True)
    sim.run_for(20)
    controller.set_paused(False)
    sim.run_for(20)
    assert sim.image.end_offset == end


def test_a_client_that_hangs_up_does_not_have_anothers_request_sent_twice(sim):
    replies = sim.hold(None, 1, messages.CREATE_TOPICS, CONTROLLER_PORT, requests=False)
    patient = sim.send(1, messages.CREATE_TOPICS, creating("mine", timeout_ms=30_000))
    sim.run_until(lambda: sim.fabric.held(replies))
    hasty = sim.send(1, messages.CREATE_TOPICS, creating("other", timeout_ms=30_000), timeout=0.05)
    assert sim.finish(hasty) is None
    sim.run_for(0.1)
    sim.release(replies)
    assert sim.finish(patient).topics[0].error_code == ErrorCode.NONE


def test_a_members_expiry_that_finds_no_room_is_stored_once_there_is_some(sim):
    sim.place_coordinators()
    form_group(ClassicMember(sim))
    broker = sim.offsets.state.leader
    machine, log = sim.machines[broker], sim.offsets.replica(broker).log
    end_offset, machine.drive.bytes_left = log.end_offset, 0
    disk, release = machine.node.world.disk, machine.node.world.disk.on_full
    disk.on_full = lambda path, size: "__consumer_offsets" not in path and release(path, size)
    sim.run_until(lambda: sim.offsets.state.leader != broker)
    assert log.end_offset == end_offset
    machine.drive.bytes_left = None
    sim.run_until(lambda: log.end_offset > end_offset)


def test_a_member_cannot_store_more_than_a_message_holds(sim):
    sim.place_coordinators()
    member = ClassicMember(sim)
    member.metadata = bytes(2_000_000)
    assert member.send_join().joined().error_code == ErrorCode.MESSAGE_TOO_LARGE


def test_records_without_timestamps_roll_and_expire_by_the_brokers_clock(simulate):
    sim = simulate(log_retention_check_interval_ms=1000)
    orders = sim.create_partition(segment_ms=1000, retention_ms=10_000)
    for _ in range(20):
        assert orders.write(batch=bytes(build_batch([b"timeless"], -1))).acknowledged
        sim.run_for(1.1)
    assert 8 <= orders.replica(1).log.start_offset <= 12


@pytest.mark.parametrize("loss", [None, "total"])
def test_k4_k6_a_crash_after_compaction_reopens_no_transaction(loss):
    """The first segment's checkpoint has the transaction open, and the second loses its own."""
    host = SimulatedHost()

    async def steps():
        stored = await CompactedLog(host, segment_bytes=1024).open()
        (
            stored.put("a=" + "x" * 700),
            stored.put("k=1", producer=7, transactional=True),
            stored.roll(),
        )
        stored.end(7, False), stored.put("b=" + "x" * 700), stored.roll()
        stored.forget_producers()
        await stored.compact()
        await asyncio.sleep(DELETE_RETENTION + 1)
        await host.disk.sync(
            [*(f"{DIRECTORY}/{each}" for each in host.disk.names(DIRECTORY)), DIRECTORY]
        )
        stored.put("c=1")
        await stored.log.flush()
        await stored.compact()
        host.disk.remove(stored.log.segments[1].checkpoint_path)
        await stored.reopen(loss)
        assert stored.stable_offset == stored.log.end_offset == 5

    host.run(steps())
    host.close()


@pytest.mark.parametrize("name", [b"x" * 32_768, b"\xff" * 11_000])
def test_a_string_that_older_versions_could_not_carry_is_malformed(name):
    body = bytearray()
    write_unsigned(body, len(name) + 1)
    request = memoryview(b"\x02" + body + name + b"\0")
    with pytest.raises(ValueError, match="too long"):
        decoder(messages.DELETE_GROUPS, 2, True)(request, 0)
