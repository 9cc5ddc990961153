"""`floodmark.Cluster`, as a user's own tests would call it."""

import asyncio
import os
import tempfile

import pytest

from floodmark import Cluster, FloodmarkError
from floodmark.admin.admin_client import Admin
from tests.support.commands import living
from tests.support.wire import batch, to_leader
from tools.rig import Rig


@pytest.mark.parametrize(("brokers", "controllers"), [(1, 1), (2, 1), (1, 3), (4, 3)])
def test_any_shape_of_cluster_takes_replicated_writes(brokers, controllers):
    with Rig(brokers, controllers) as rig:
        assert len(rig.bootstrap_servers.split(",")) == brokers
        rig.create_topic("orders", partitions=2)
        replicas = [len(each.replicas) for each in rig.admin.describe_topic("orders")]
        assert replicas == [min(brokers, 3)] * 2
        with to_leader(rig, "orders") as leader:
            assert leader.produce("orders", batch(b"paid")).error_code == 0


def test_a_block_that_fails_leaves_no_process_and_no_file(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with pytest.raises(ZeroDivisionError), Rig() as rig:
        nodes = set(map(rig.process_id, rig.addresses))
        assert os.listdir(tmp_path)
        raise ZeroDivisionError
    assert not nodes & living("pid")
    assert os.listdir(tmp_path) == []


def test_a_named_directory_keeps_its_topics_for_the_next_cluster(tmp_path):
    with Cluster(data_dir=tmp_path, settings={"num.partitions": 4}) as cluster:
        with Admin(cluster.bootstrap_servers) as admin:
            admin.create_topic("orders")
        with pytest.raises(FloodmarkError, match="is locked"):
            Cluster(data_dir=tmp_path).__enter__()
    with Cluster(data_dir=tmp_path) as cluster:
        assert cluster.leader("orders", 3) in (1, 2, 3)


def test_a_cluster_works_inside_a_running_event_loop():
    async def use():
        with Cluster(1, 1) as cluster:
            cluster.create_topic("orders")
            return cluster.leader("orders")

    assert asyncio.run(use()) == 1


@pytest.mark.parametrize("fault", [Cluster.stop, Cluster.kill])
def test_leadership_leaves_a_node_that_ends_and_the_addresses_stay(rig, topic, fault):
    servers, first = rig.bootstrap_servers, rig.leader(topic)
    fault(rig, first)
    assert rig.leader(topic) != first
    with pytest.raises(ValueError, match=f"node {first} is not running"):
        fault(rig, first)
    rig.start(first)
    rig.wait_until_in_sync()
    assert rig.bootstrap_servers == servers


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda rig, topic: rig.create_topic(topic), "already exists"),
        (lambda rig, topic: rig.create_topic("a/b"), "'a/b' is invalid"),
        (lambda rig, topic: rig.create_topic("none", 0), "cannot have 0 partitions"),
        (lambda rig, topic: rig.leader("unknown"), "there is no topic unknown"),
        (lambda rig, topic: rig.leader(topic, 1), "has no partition 1"),
        (lambda rig, topic: rig.leader(topic, -1), "has no partition -1"),
        (lambda rig, topic: rig.kill(9), "there is no node 9"),
        (lambda rig, topic: rig.start(1), "node 1 is already running"),
        (lambda rig, topic: rig.__enter__(), "already running"),
        (lambda rig, topic: Cluster().bootstrap_servers, "the cluster is not running"),
        (lambda rig, topic: Cluster(brokers=0), "brokers must be from 1"),
        (lambda rig, topic: Cluster(controllers="3"), "controllers must be from 1"),
        (lambda rig, topic: Cluster(settings={"a.b": 1}).__enter__(), "a.b is not a setting"),
    ],
)
def test_a_wrong_call_names_its_cause(rig, topic, call, cause):
    with pytest.raises(FloodmarkError, match=cause):
        call(rig, topic)


def test_a_few_records_are_written_and_read_without_a_client_library(rig):
    rig.create_topic("few", 2, settings={"max.message.bytes": 100_000})
    rig.produce("few", ["Zoë", b"\xff", bytes(50_000)], key="k", partition=1)
    rig.produce("few", map(str, range(5000)), partition=0)
    found = [(each.partition, each.key, each.value) for each in rig.consume("few")]
    assert found[:5000] == [(0, None, b"%d" % each) for each in range(5000)]
    assert found[5000:] == [(1, b"k", each) for each in ("Zoë".encode(), b"\xff", bytes(50_000))]
    for wrong, message in (([bytes(200_000)], "TOO_LARGE"), ("text", "a list"), ([1], "not int")):
        with pytest.raises(FloodmarkError, match=message):
            rig.produce("few", wrong)
