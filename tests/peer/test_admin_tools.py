"""Apache Kafka's own tools operate a Floodmark cluster."""

import json
import re

import pytest

from benchmarks.apache_kafka import run_tool
from floodmark.protocol.messages import DESCRIBE_CLUSTER
from tests.support.operator import Operator
from tests.support.secured import Authority, sasl_ssl_client, sasl_ssl_nodes, written
from tests.support.wire import batch, to_leader
from tools.rig import Rig, active_controller, wait_for

pytestmark = pytest.mark.full


def stopped(rig, held, *node_ids):
    held.callback(rig.wait_until_in_sync)
    for node_id in node_ids:
        rig.stop(node_id)
        held.callback(rig.start, node_id)


def test_topics_are_created_listed_described_widened_and_deleted(rig, tool):
    def topics(*arguments, **options):
        return tool("TopicCommand", *arguments, **options)

    create = ("--create", "--topic", "orders", "--partitions", 2, "--config", "retention.ms=7000")
    assert topics(*create) == "Created topic orders.\n"
    assert "already exists" in topics(*create, succeeds=False)
    assert "orders" in topics("--list").split()

    topics("--alter", "--topic", "orders", "--partitions", 3)
    described = topics("--describe", "--topic", "orders")
    assert re.search(r"PartitionCount: 3\s+ReplicationFactor: 3.*retention\.ms=7000", described)
    assert len(re.findall(r"Leader: \d\s+Replicas: \d,\d,\d\s+Isr: \d,\d,\d", described)) == 3

    topics("--delete", "--topic", "orders")
    wait_for(lambda: rig.admin.describe_topic("orders") is None, "the topic to go")


def test_a_replica_that_leaves_too_small_an_isr_is_shown_as_eligible(rig, tool, held):
    tool("TopicCommand", "--create", "--topic", "pair", "--replica-assignment", "1:2")
    stopped(rig, held, 2)
    described = tool("TopicCommand", "--describe", "--topic", "pair")
    assert re.search(r"Leader: 1\s+Replicas: 1,2\s+Isr: 1\s+Elr: 2\s+LastKnownElr:", described)


@pytest.mark.parametrize(
    ("entity", "setting"),
    [
        ("--entity-type topics --entity-name {topic}", "segment.bytes=2000000"),
        ("--entity-type brokers --entity-name 2", "leader.replication.throttled.rate=5000"),
        ("--entity-type brokers --entity-default", "log.retention.ms=86400000"),
    ],
    ids=["topic", "broker", "broker defaults"],
)
def test_a_setting_is_added_described_and_deleted(tool, topic, entity, setting):
    def configs(*arguments):
        return tool("ConfigCommand", *entity.format(topic=topic).split(), *arguments)

    configs("--alter", "--add-config", setting)
    assert f"  {setting} sensitive=false" in configs("--describe")
    configs("--alter", "--delete-config", setting.partition("=")[0])
    assert setting not in configs("--describe")


def test_an_impossible_setting_is_refused_by_name(tool, topic):
    change = ("--topic", topic, "--alter", "--add-config", "min.insync.replicas=0")
    refusal = tool("ConfigCommand", *change, succeeds=False)
    assert re.search(r"InvalidConfigurationException.*min\.insync\.replicas", refusal)


def test_records_are_deleted_up_to_an_offset(rig, tool, topic, tmp_path):
    with to_leader(rig, topic) as leader:
        leader.produce(topic, batch(b"a", b"b", b"c"))
    file = tmp_path / "offsets.json"
    wanted = {"version": 1, "partitions": [{"topic": topic, "partition": 0, "offset": 2}]}
    file.write_text(json.dumps(wanted))
    assert "low_watermark: 2" in tool("DeleteRecordsCommand", "--offset-json-file", file)
    assert rig.admin.offsets(topic) == [range(2, 3)]


def test_each_replicas_size_is_reported(rig, tool, topic):
    written = batch(b"a")
    with to_leader(rig, topic) as leader:
        leader.produce(topic, written)
    report = json.loads(
        tool("LogDirsCommand", "--describe", "--topic-list", topic).splitlines()[-1]
    )
    sizes = {
        broker["broker"]: [each["size"] for each in broker["logDirs"][0]["partitions"]]
        for broker in report["brokers"]
    }
    assert sizes == {node_id: [len(written)] for node_id in rig.addresses}


def test_the_preferred_leader_is_elected(rig, tool, topic):
    preferred = rig.leader(topic)
    rig.stop(preferred)
    rig.start(preferred)
    rig.wait_until_in_sync()
    assert rig.leader(topic) != preferred
    election = ("--election-type", "preferred", "--topic", topic, "--partition", 0)
    assert "Successfully completed leader election" in tool("LeaderElectionCommand", *election)
    wait_for(lambda: rig.leader(topic) == preferred, "the preferred leader")


def test_the_features_are_finalized(tool):
    described = tool("FeatureCommand", then=["describe"])
    assert re.search(r"Feature: metadata\.version\s.*FinalizedVersionLevel: \d+\.\d+", described)
    levels = dict(re.findall(r"Feature: (\S+)\s.*FinalizedVersionLevel: (\S+)", described))
    assert (levels["group.version"], levels["transaction.version"]) == ("1", "2")


def test_the_cluster_id_is_printed(rig, tool):
    cluster_id = rig.admin.request(DESCRIBE_CLUSTER, DESCRIBE_CLUSTER.request()).cluster_id
    assert tool("ClusterTool", "cluster-id") == f"Cluster ID: {cluster_id}\n"


def test_the_quorum_is_described(rig, tool):
    status = tool("MetadataQuorumCommand", then=["describe", "--status"])
    assert re.search(rf"LeaderId: +{active_controller(rig.admin)}\n", status)
    assert re.findall(r'"id": (\d)', status) == ["1", "2", "3"]
    replication = tool("MetadataQuorumCommand", then=["describe", "--replication"])
    roles = sorted(line.split()[-1] for line in replication.splitlines()[1:])
    assert roles == ["Follower", "Follower", "Leader"]


def test_kafkas_tools_manage_users_and_acls(tmp_path):
    authority = Authority(tmp_path)
    with Rig(1, 1, settings=sasl_ssl_nodes(authority)) as rig:
        file = written(tmp_path / "admin", sasl_ssl_client(authority, "admin"))

        def tool(name, *arguments):
            done = run_tool(
                name,
                "--bootstrap-server",
                rig.bootstrap_servers,
                "--command-config",
                file,
                *arguments,
            )
            assert done.returncode == 0, done.stdout + done.stderr
            return done.stdout

        configs, acls = "org.apache.kafka.tools.ConfigCommand", "org.apache.kafka.tools.AclCommand"
        tool(configs, "--alter", "--user", "ada", "--add-config", "SCRAM-SHA-256=[password=chosen]")
        tool(acls, "--add", "--allow-principal", "User:ada", "--producer", "--topic", "orders")
        assert "operation=WRITE" in tool(acls, "--list")
        own = written(tmp_path / "ada", sasl_ssl_client(authority, "ada", password="chosen"))
        ada = Operator(rig.bootstrap_servers, "--command-config", own)
        ada("topics", "create", "orders")
        ada("produce", "orders", given="x\n")
        tool(acls, "--remove", "--force", "--topic", "orders")
        ada("produce", "orders", given="x\n", status=1)
        tool(configs, "--alter", "--user", "ada", "--delete-config", "SCRAM-SHA-256")
        assert "SASL_AUTHENTICATION_FAILED" in ada("topics", "list", status=1)
