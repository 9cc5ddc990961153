"""Q9 and Q15: metadata snapshots, and the metadata version."""

import pytest

from floodmark.controller import controller
from floodmark.metadata import records
from floodmark.protocol import messages
from floodmark.protocol.errors import ErrorCode
from floodmark.protocol.messages.api_versions import ApiVersionsRequest
from floodmark.protocol.messages.delete_topics import DeleteTopicsRequest, DeleteTopicState
from floodmark.protocol.messages.update_features import FeatureUpdateKey, UpdateFeaturesRequest
from floodmark.raft import snapshot_transfer
from tests.support.operating import configure

METADATA = "/data/__cluster_metadata-0"


@pytest.fixture
def sim(simulate):
    return simulate(
        voters=(7, 8, 9),
        metadata_log_max_record_bytes_between_snapshots=1000,
        metadata_log_segment_bytes=1024,
    )


def churn(sim):
    """Write metadata until every running node has deleted the log as it is now."""
    end, number = sim.image.end_offset, 0
    running = [each for each, machine in sim.machines.items() if machine.ready]
    while any(sim.quorum(each).log.segments[0].base_offset <= end for each in running):
        number += 1
        assert not configure(sim, log_retention_bytes=10**9 + number)
    return str(10**9 + number)


def snapshot_files(sim, node_id):
    entries = sim.machines[node_id].drive.find(METADATA).entries
    return [content for name, content in entries.items() if name.endswith(".snapshot")]


def test_q9_the_log_does_not_grow_and_a_cluster_restarts_from_snapshots(sim, orders):
    orders.commit(b"kept")
    assert not configure(sim, broker=2, log_retention_ms=10**9)
    for _ in range(3):
        last = churn(sim)
    sim.run_for(1)
    assert all(len(snapshot_files(sim, each)) == 1 for each in sim.machines)
    assert all(sim.quorum(each).log.size < 4000 for each in sim.machines)

    for machine in sim.machines.values():
        machine.kill()
    sim.restart(*sim.machines)
    assert orders.await_agreement() == [b"kept"]
    config = orders.replica(2).log.config
    assert (config.retention_bytes, config.retention_ms) == (int(last), 10**9)


def test_q9_a_snapshot_is_taken_after_the_interval_if_anything_happened(simulate):
    sim = simulate(metadata_log_max_snapshot_interval_ms=10_000)
    sim.run_for(9)
    assert sim.quorum(1).snapshots.latest is None
    sim.run_for(2)
    assert sim.quorum(1).snapshots.latest.end_offset == sim.image.end_offset


@pytest.mark.parametrize("wiped", [False, True])
def test_q9_q12_a_voter_behind_the_log_start_fetches_a_snapshot_and_can_lead(
    sim, orders, monkeypatch, wiped
):
    monkeypatch.setattr(snapshot_transfer, "CHUNK_BYTES", 100)
    leader = sim.controller()
    behind, other = (each for each in sim.voters if each != leader)
    sim.machines[behind].wipe() if wiped else sim.machines[behind].kill()
    churn(sim)
    sim.restart(behind)
    sim.run_until(lambda: sim.quorum(behind).view.image.end_offset == sim.image.end_offset)
    assert sim.said(f"node {behind}: catching up from a snapshot")

    sim.hold(other, api=messages.VOTE, requests=True)
    sim.machines[leader].kill()
    sim.run_until(lambda: sim.controller() == behind)
    sim.crash(1)
    assert orders.commit(b"next") == 0


def test_q9_q11_a_running_broker_jumps_over_a_topic_that_was_replaced(sim, orders):
    orders.commit(b"old")
    stale = sim.hold_metadata(3)
    sim.machines[3].node.ready = False
    sim.ask(messages.DELETE_TOPICS, DeleteTopicsRequest(topics=[DeleteTopicState(name="orders")]))
    again = sim.create_partition(replicas=(1, 2))
    sim.create_partition(name="other", replicas=(1, 2))
    churn(sim)
    sim.lose(stale)
    sim.run_until(lambda: sim.quorum(3).view.image.end_offset == sim.image.end_offset)
    sim.run_for(0.1)
    assert sim.said("node 3: catching up from a snapshot")
    assert sim.machines[3].drive.find("/data/orders-0") is None
    assert again.commit(b"new") == 0


@pytest.mark.parametrize("damage", ["flipped", "cut"])
def test_q9_a_damaged_snapshot_stops_the_node_and_is_named(sim, damage):
    churn(sim)
    sim.stop(1)
    [content] = snapshot_files(sim, 1)
    if damage == "flipped":
        content.data[100] ^= 1
    else:
        del content.data[12 + int.from_bytes(content.data[8:12]) :]
    sim.machines[1].start()
    sim.run_until(lambda: sim.machines[1].failure)
    assert ".snapshot is corrupt" in str(sim.machines[1].failure)


def raise_version(sim, level, feature=records.METADATA_VERSION_FEATURE, **options):
    update = FeatureUpdateKey(feature=feature, max_version_level=level)
    return sim.ask(
        messages.UPDATE_FEATURES, UpdateFeaturesRequest(feature_updates=[update], **options)
    )


def finalized_version(sim):
    response = sim.ask(
        messages.API_VERSIONS,
        ApiVersionsRequest(client_software_name="test", client_software_version="1"),
    )
    levels = {each.name: each.max_version_level for each in response.finalized_features}
    return levels[records.METADATA_VERSION_FEATURE]


def test_q15_the_version_rises_only_once_every_node_speaks_it(sim, monkeypatch):
    assert controller.METADATA_VERSIONS[-1] == finalized_version(sim) == 2
    assert "speaks up to 2" in raise_version(sim, 3).error_message

    monkeypatch.setattr(records, "METADATA_VERSIONS", range(1, 4))
    for broker in sim.brokers:
        assert "speaks up to 2" in raise_version(sim, 3).error_message
        sim.stop(broker), sim.restart(broker)
    absent = next(each for each in sim.voters if each != sim.controller())
    sim.stop(absent)
    assert f"node {absent} does not answer" in raise_version(sim, 3).error_message
    sim.restart(absent)
    assert not raise_version(sim, 3, validate_only=True).error_code
    assert finalized_version(sim) == 2
    assert not raise_version(sim, 3).error_code
    assert finalized_version(sim) == 3
    assert raise_version(sim, 2).error_code == ErrorCode.INVALID_UPDATE_VERSION
    assert raise_version(sim, 7, "metadata.version").error_code == ErrorCode.INVALID_UPDATE_VERSION

    sim.stop(1)
    monkeypatch.undo()
    sim.machines[1].start()
    sim.run_until(lambda: sim.machines[1].failure)
    assert "metadata version 3" in str(sim.machines[1].failure)
