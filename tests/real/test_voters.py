"""Nodes that start from bootstrap servers alone, and voters that change."""

import pytest

from tests.support.nodes import Nodes
from tests.support.operator import writing
from tools.releases import release_python
from tools.rig import wait_for
from tools.soak.clients import client_settings


@pytest.fixture
def nodes(tmp_path):
    with Nodes(tmp_path) as running:
        yield running


def voters(nodes):
    return [
        each["id"] for each in nodes.operator.json("quorum", "list") if each["role"] != "observer"
    ]


def test_a_controller_and_a_broker_start_apart_and_one_voter_becomes_two(nodes):
    (
        nodes.start(1, "controller", [1]),
        nodes.start(2, "broker", [1]),
        nodes.start(3, "controller", [1]),
    )
    nodes.wait_for_brokers()
    printed = nodes.operator("quorum", "add", 3, nodes.controller(3))
    assert f"bootstrap.servers={nodes.controller(1)},{nodes.controller(3)}\n" in printed
    assert "is not node 4" in nodes.operator("quorum", "add", 4, nodes.controller(3), status=1)
    assert "Voters: 3." in nodes.operator("quorum", "remove", 1, "--yes")
    nodes.kill(1)
    nodes.operator("topics", "create", "orders")


@pytest.mark.full
def test_all_three_voters_are_replaced_under_load_and_nothing_is_lost(nodes):
    present = [1, 2, 3]
    for each in present:
        nodes.start(each, "controller", present)
    for each in (11, 12, 13):
        nodes.start(each, "broker", present)
    nodes.wait_for_brokers()
    nodes.operator(
        "topics", "create", "orders", "--replication-factor", 3, "--set", "min.insync.replicas=2"
    )
    with writing(client_settings(nodes.servers) | {"enable.idempotence": True}, "orders") as (
        sent,
        errors,
    ):
        for old, new, broker in ((1, 4, 11), (2, 5, 12), (3, 6, 13)):
            before = len(sent)
            nodes.kill(old)
            nodes.start(new, "controller", present)
            nodes.operator("quorum", "add", new, nodes.controller(new))
            nodes.operator("quorum", "remove", old, "--yes")
            present = [*present[1:], new]
            # A failover needs the quorum, and the broker's settings still name the first voters.
            nodes.kill(broker), nodes.restart(broker)
            wait_for(lambda: not nodes.operator.run("status").returncode, "a healthy cluster")
            wait_for(lambda before=before: len(sent) > before + 50, "writes")
    assert (voters(nodes), errors) == ([4, 5, 6], [])
    assert nodes.operator("consume", "orders").splitlines() == [
        each.value().decode() for each in sent
    ]


@pytest.mark.full
def test_a_cluster_of_the_release_upgrades_one_node_at_a_time_and_then_changes_its_voters(
    nodes, tmp_path
):
    release = (*release_python(1, tmp_path / "release"), "-m", "floodmark")
    listed = {
        "controller.quorum.voters": ",".join(
            f"{each}@{nodes.controller(each)}" for each in (1, 2, 3)
        )
    }
    for each in (1, 2, 3):
        nodes.start(each, "broker,controller", [], listed, program=release)
    nodes.wait_for_brokers()
    nodes.operator(
        "topics", "create", "orders", "--replication-factor", 3, "--set", "min.insync.replicas=2"
    )
    with writing(client_settings(nodes.servers) | {"enable.idempotence": True}, "orders") as (
        sent,
        errors,
    ):
        for each in (1, 2, 3):
            assert "speaks up to 1" in nodes.operator("upgrade", "--yes", status=1)
            nodes.stop(each), nodes.restart(each)
            wait_for(lambda: not nodes.operator.run("status").returncode, "a healthy cluster")
        nodes.start(4, "controller", [1, 2, 3])
        assert "floodmark upgrade" in nodes.operator(
            "quorum", "add", 4, nodes.controller(4), status=1
        )
        assert "is 2, and was 1" in nodes.operator("upgrade", "--yes")
        nodes.operator("quorum", "add", 4, nodes.controller(4))
        nodes.operator("quorum", "remove", 1, "--yes")
        nodes.stop(1), nodes.start(1, "broker", [2, 3, 4])
        wait_for(lambda: not nodes.operator.run("status").returncode, "a healthy cluster")
    assert (voters(nodes), errors) == ([2, 3, 4], [])
    assert nodes.operator("consume", "orders").splitlines() == [
        each.value().decode() for each in sent
    ]
