"""Apache Kafka's tools change the voters, and work through a controller's listener."""

import pytest

from benchmarks.apache_kafka import run_tool
from tests.support.java import jdk
from tests.support.nodes import Nodes
from tools.rig import wait_for

pytestmark = pytest.mark.full


def tool(name, *arguments):
    jdk()
    done = run_tool(f"org.apache.kafka.tools.{name}", *arguments)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_kafka_metadata_quorum_adds_and_removes_and_others_bootstrap_from_a_controller(tmp_path):
    with Nodes(tmp_path) as nodes:
        nodes.start(1, "broker,controller", [1]), nodes.start(2, "controller", [1])
        nodes.wait_for_brokers()
        wait_for((tmp_path / "data-2/meta.properties").exists, "the new controller")
        by_broker = ("--bootstrap-server", nodes.servers)
        by_controller = ("--bootstrap-controller", nodes.controller(2))
        tool(
            "MetadataQuorumCommand", *by_broker, "--command-config", nodes.file(2), "add-controller"
        )
        printed = tool("MetadataQuorumCommand", *by_controller, "describe", "--replication")
        rows = {row[0]: row for row in map(str.split, printed.splitlines()[1:])}
        assert [row[-1] for row in rows.values()] == ["Leader", "Follower"]
        tool(
            "MetadataQuorumCommand",
            *by_controller,
            "remove-controller",
            "-i",
            1,
            "-d",
            rows["1"][1],
        )
        assert "Voters: 2." in nodes.operator("status")

        assert "floodmark.metadata.version" in tool("FeatureCommand", *by_controller, "describe")
        assert nodes.operator.json("status")["cluster_id"] in tool(
            "ClusterTool", "cluster-id", *by_controller
        )
        defaults = (
            "ConfigCommand",
            *by_controller,
            "--entity-type",
            "brokers",
            "--entity-default",
        )
        tool(*defaults, "--alter", "--add-config", "log.retention.ms=1234567")
        assert "log.retention.ms=1234567" in tool(*defaults, "--describe")
