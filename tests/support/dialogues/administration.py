"""Describing the cluster, and changing topics and settings."""

from floodmark.protocol.messages import (
    ALTER_CONFIGS,
    ALTER_PARTITION_REASSIGNMENTS,
    API_VERSIONS,
    CREATE_PARTITIONS,
    CREATE_TOPICS,
    DELETE_TOPICS,
    DESCRIBE_CLUSTER,
    DESCRIBE_CONFIGS,
    DESCRIBE_QUORUM,
    DESCRIBE_TOPIC_PARTITIONS,
    ELECT_LEADERS,
    INCREMENTAL_ALTER_CONFIGS,
    LIST_CONFIG_RESOURCES,
    LIST_PARTITION_REASSIGNMENTS,
    METADATA,
    UNREGISTER_BROKER,
    UPDATE_FEATURES,
)
from tests.support.dialogues.dialogue import script
from tests.support.dialogues.replies import UNKNOWN_ID

TOPIC, BROKER, GROUP = 2, 4, 32
SET, DELETE, APPEND, SUBTRACT = range(4)
PATIENT = {"timeout_ms": 9000}


@script(API_VERSIONS, DESCRIBE_CLUSTER, DESCRIBE_QUORUM, UPDATE_FEATURES, UNREGISTER_BROKER)
def cluster(talk):
    software = {"client_software_name": "a", "client_software_version": "1"}
    talk.ask("versions", API_VERSIONS, **software)
    if talk.version(API_VERSIONS) >= 3:
        talk.ask("bad software name", API_VERSIONS, **software | {"client_software_name": "a b"})
    if talk.version(API_VERSIONS) >= 5:
        talk.ask("another cluster", API_VERSIONS, **software, cluster_id="other", node_id=1)
        talk.ask("a node without a cluster", API_VERSIONS, **software, node_id=1)
    for kind in (1, 2, 9):
        talk.ask(
            f"endpoints of type {kind}",
            DESCRIBE_CLUSTER,
            endpoint_type=kind,
            include_cluster_authorized_operations=True,
        )

    def keep(reply):
        for topic in reply.topics:
            for each in topic.partitions:
                each.high_watermark = min(each.high_watermark, 1)
                each.leader_epoch = min(each.leader_epoch, 1)

    for name, index in (("__cluster_metadata", 0), ("__cluster_metadata", 1), ("unknown", 0)):
        topics = [{"topic_name": name, "partitions": [{"partition_index": index}]}]
        talk.ask(f"quorum of {name}-{index}", DESCRIBE_QUORUM, topics=topics, keep=keep)
    talk.ask("unregister an unknown broker", UNREGISTER_BROKER, broker_id=99)
    for feature, level in (
        ("unknown", 1),
        ("group.version", 1),
        ("group.version", 9),
        ("transaction.version", 1),
        ("group.version", -1),
    ):
        updates = [{"feature": feature, "max_version_level": level}]
        talk.ask(f"{feature} to {level}", UPDATE_FEATURES, feature_updates=updates)


@script(METADATA)
def first_use(talk):
    topics = [{"name": talk.name("new")}]
    talk.ask("unknown topic", METADATA, topics=topics, allow_auto_topic_creation=True)
    talk.until_led(talk.name("new"), 1)
    talk.ask("created", METADATA, topics=topics)


@script(METADATA, DESCRIBE_TOPIC_PARTITIONS)
def metadata(talk):
    topic, other = talk.topic(), talk.topic("other", 1)

    def keep(reply):
        reply.topics = [each for each in reply.topics if talk.prefix in (each.name or "")]

    def ask(label, *topics, **fields):
        talk.ask(label, METADATA, **{"topics": topics, "allow_auto_topic_creation": False} | fields)

    ask(
        "named twice",
        *[{"name": topic["name"]}] * 2,
        include_topic_authorized_operations=True,
        include_cluster_authorized_operations=True,
    )
    ask("empty list", keep=keep)
    ask(
        "invalid names",
        *({"name": name} for name in ("", ".", "a b", "a" * 250)),
        include_topic_authorized_operations=True,
    )
    ask("invalid name to create", {"name": "a b"}, allow_auto_topic_creation=True)
    if talk.version(METADATA) >= 4:
        talk.until_coordinators_load()
        ask("unknown", {"name": "unknown"}, include_topic_authorized_operations=True)
        ask("internal", {"name": "__consumer_offsets"}, {"name": "__cluster_metadata"})
        ask("null list", topics=None, keep=keep)
    if talk.version(METADATA) >= 12:
        ask(
            "by id",
            {"name": None, "topic_id": topic["topic_id"]},
            {"name": None, "topic_id": UNKNOWN_ID},
        )
        ask("by id and by name", topic, {"name": other["name"]})
    names = [{"name": name} for name in (topic["name"], other["name"], "unknown", "a b")]
    talk.ask("partitions", DESCRIBE_TOPIC_PARTITIONS, topics=names)
    for limit in (0, 1, 2):
        talk.ask(
            f"page of {limit}",
            DESCRIBE_TOPIC_PARTITIONS,
            topics=names[:2],
            response_partition_limit=limit,
        )
    for label, name, index in (
        ("within", topic["name"], 1),
        ("beyond", topic["name"], 5),
        ("negative", topic["name"], -1),
        ("elsewhere", "unknown", 0),
    ):
        cursor = {"topic_name": name, "partition_index": index}
        talk.ask(f"cursor {label}", DESCRIBE_TOPIC_PARTITIONS, topics=names[:2], cursor=cursor)


@script(
    CREATE_TOPICS,
    CREATE_PARTITIONS,
    DELETE_TOPICS,
    ELECT_LEADERS,
    ALTER_PARTITION_REASSIGNMENTS,
    LIST_PARTITION_REASSIGNMENTS,
)
def topics(talk):
    topic = talk.topic("a.b")
    name = topic["name"]

    def keep(reply):
        for each in reply.topics:
            each.configs = each.configs and [
                one for one in each.configs if one.name.startswith("retention")
            ]

    def create(label, times=1, validate_only=False, **fields):
        wanted = {
            "name": talk.name(label.replace(" ", "-")),
            "num_partitions": -1,
            "replication_factor": -1,
        }
        talk.ask(
            f"create {label}",
            CREATE_TOPICS,
            topics=[wanted | fields] * times,
            validate_only=validate_only,
            keep=keep,
            **PATIENT,
        )

    def placed(*brokers, first=0):
        return [
            {"partition_index": index, "broker_ids": each}
            for index, each in enumerate(brokers, first)
        ]

    create("with defaults", configs=[{"name": "retention.ms", "value": "5000"}])
    create("only to validate", validate_only=True)
    create("twice", 2)
    for label, taken in {
        "existing": name,
        "colliding": talk.name("a_b"),
        "invalid": "a b",
        "unnamed": "",
        "the metadata log": "__cluster_metadata",
    }.items():
        create(label, name=taken)
    for count in (0, -2):
        create(f"{count} partitions", num_partitions=count)
    for count in (0, -2, 2):
        create(f"{count} replicas", replication_factor=count)
    create("placed", assignments=placed([1], [1]))
    create("placed and counted", assignments=placed([1]), num_partitions=1)
    create("placed from 1", assignments=placed([1], first=1))
    for label, brokers in {"nowhere": [], "on a stranger": [9], "doubly": [1, 1]}.items():
        create(f"placed {label}", assignments=placed(brokers))
    for label, (key, value) in {
        "unknown": ("unknown", "1"),
        "bad": ("retention.ms", "x"),
        "null": ("retention.ms", None),
    }.items():
        create(f"with {label} setting", configs=[{"name": key, "value": value}])

    def widen(label, times=1, validate_only=False, **fields):
        wanted = {"name": name, "count": 3, "assignments": None} | fields
        talk.ask(
            f"widen {label}",
            CREATE_PARTITIONS,
            topics=[wanted] * times,
            validate_only=validate_only,
            **PATIENT,
        )

    widen("unknown", name="unknown")
    widen("to the same", count=2)
    widen("to fewer", count=1)
    widen("twice", 2)
    for label, brokers in {
        "none": [],
        "too many": [[1], [1]],
        "a stranger": [[9]],
        "doubly": [[1, 1]],
    }.items():
        widen(f"placing {label}", assignments=[{"broker_ids": each} for each in brokers])
    widen("only to validate", validate_only=True)
    widen("by one")

    for kind in (0, 1):
        wanted = [{"topic": each, "partitions": [0, 9]} for each in (name, "unknown")]
        talk.ask(f"election {kind}", ELECT_LEADERS, election_type=kind, topic_partitions=wanted)
    talk.ask("election of none", ELECT_LEADERS, topic_partitions=[])
    for replicas in ([1], None, [], [9], [1, 1], [-1]):
        partitions = [{"partition_index": index, "replicas": replicas} for index in (0, 9)]
        wanted = [{"name": each, "partitions": partitions} for each in (name, "unknown")]
        talk.ask(f"move to {replicas}", ALTER_PARTITION_REASSIGNMENTS, topics=wanted)
    wanted = [{"name": each, "partition_indexes": [0, 9]} for each in (name, "unknown")]
    talk.ask("some moves", LIST_PARTITION_REASSIGNMENTS, topics=wanted)
    talk.ask("all moves", LIST_PARTITION_REASSIGNMENTS, topics=None)

    def delete(label, *topics):
        names = [each.get("name") or "" for each in topics]
        talk.ask(f"delete {label}", DELETE_TOPICS, topics=topics, topic_names=names, **PATIENT)

    delete("odd names", {"name": "unknown"}, {"name": ""}, {"name": "a b"})
    delete("twice", {"name": name}, {"name": name})
    if talk.version(DELETE_TOPICS) >= 6:
        delete("by name and id", topic)
        delete("by neither", {"name": None})
        delete("an unknown id", {"name": None, "topic_id": UNKNOWN_ID})
        delete("by id", {"name": None, "topic_id": talk.topic()["topic_id"]})
    delete("by name", {"name": name})


@script(DESCRIBE_CONFIGS, ALTER_CONFIGS, INCREMENTAL_ALTER_CONFIGS, LIST_CONFIG_RESOURCES)
def settings(talk):
    name = talk.topic(settings={"segment.ms": "70000"})["name"]
    topic = {"resource_type": TOPIC, "resource_name": name}

    def describe(label, keys, **resource):
        resources = [topic | {"configuration_keys": keys} | resource]
        talk.ask(label, DESCRIBE_CONFIGS, resources=resources, include_synonyms=bool(keys))

    def alter(
        label, *changes, api=INCREMENTAL_ALTER_CONFIGS, times=1, validate_only=False, **resource
    ):
        configs = [
            dict(zip(("name", "value", "config_operation"), each, strict=False)) for each in changes
        ]
        resources = [topic | {"configs": configs} | resource] * times
        talk.ask(label, api, resources=resources, validate_only=validate_only)

    def until(key, value):
        resources = [topic | {"configuration_keys": [key]}]
        talk.until(
            lambda reply: reply.results[0].configs[0].value == value,
            DESCRIBE_CONFIGS,
            resources=resources,
        )

    some = ["segment.ms", "cleanup.policy", "max.message.bytes", "retention.ms", "unknown"]
    describe("all", None)
    describe("some", some)
    describe(
        "of the broker",
        ["node.id", "num.partitions", "log.retention.ms"],
        resource_type=BROKER,
        resource_name="1",
    )
    strange = {
        "an unknown topic": (TOPIC, "unknown"),
        "an invalid topic": (TOPIC, "a b"),
        "an unnamed topic": (TOPIC, ""),
        "another broker": (BROKER, "9"),
        "a broker by name": (BROKER, "one"),
        "an unknown type": (99, "a"),
    }
    for label, (kind, resource_name) in strange.items():
        describe(f"of {label}", some, resource_type=kind, resource_name=resource_name)
    describe("of a group", ["consumer.session.timeout.ms"], resource_type=GROUP)
    for api in (ALTER_CONFIGS, INCREMENTAL_ALTER_CONFIGS):
        good = ("retention.ms", "5000")
        for label, (kind, resource_name) in strange.items():
            alter(f"alter {label}", good, api=api, resource_type=kind, resource_name=resource_name)
        alter("unknown setting", ("unknown", "1"), api=api)
        alter("bad value", ("retention.ms", "x"), api=api)
        alter("value out of range", ("min.insync.replicas", "0"), api=api)
        alter("null value", ("retention.ms", None), api=api)
        alter("setting twice", good, good, api=api)
        alter(
            "lags that cross",
            ("min.compaction.lag.ms", "9"),
            ("max.compaction.lag.ms", "8"),
            api=api,
        )
        alter("only to validate", good, api=api, validate_only=True)
        alter("small segments", ("segment.bytes", "2000"), api=api, validate_only=True)
        alter(
            "fixed broker setting",
            ("node.id", "2"),
            api=api,
            resource_type=BROKER,
            resource_name="1",
        )
    alter("resource twice", ("retention.ms", "5000"), times=2)
    alter("append to a number", ("retention.ms", "1", APPEND))
    alter("unknown operation", ("retention.ms", "1", 9))
    alter("delete what is not set", ("retention.ms", None, DELETE))
    alter("delete an unknown setting", ("unknown", None, DELETE))
    alter("append", ("cleanup.policy", "compact", APPEND))
    until("cleanup.policy", "delete,compact")
    alter("subtract", ("cleanup.policy", "delete", SUBTRACT))
    until("cleanup.policy", "compact")
    alter("replace", ("retention.ms", "6000"), api=ALTER_CONFIGS)
    until("retention.ms", "6000")
    describe("after replacing", some)

    def keep(reply):
        reply.config_resources = [
            each for each in reply.config_resources if each.resource_name in (name, "1")
        ]

    for types in ([], [TOPIC], [BROKER], [99]):
        talk.ask(f"resources of {types}", LIST_CONFIG_RESOURCES, resource_types=types, keep=keep)
