"""Every request with the rights that it needs, to be tried on Floodmark and on Apache Kafka."""

from contextlib import contextmanager
from typing import NamedTuple

from msgspec import to_builtins

from floodmark.protocol import messages, private
from floodmark.protocol.acls import CLUSTER_NAME, Operation, Pattern, Permission, Resource
from floodmark.protocol.errors import ErrorCode
from tests.support.messages import build
from tests.support.secured import AUTHORIZER, SECRET, jaas
from tests.support.wire import Connection, batch, metadata_request
from tools.rig import wait_for

NAME, SPARE = "guarded", "spare"
"""A topic that exists, and one that need not. Groups and transactional ids are named alike."""
QUEUE = "queue"
DENIALS = {
    "topic": ErrorCode.TOPIC_AUTHORIZATION_FAILED,
    "group": ErrorCode.GROUP_AUTHORIZATION_FAILED,
    "cluster": ErrorCode.CLUSTER_AUTHORIZATION_FAILED,
    "transactional_id": ErrorCode.TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
}
USERS = ["admin", *(f"user{number}" for number in range(200))]
SETTINGS = AUTHORIZER | {
    "security.inter.broker.protocol": "SASL_PLAINTEXT",
    "sasl.enabled.mechanisms": "PLAIN",
    "sasl.mechanism.inter.broker.protocol": "PLAIN",
    "super.users": "User:admin",
    "group.initial.rebalance.delay.ms": "0",
    "offsets.topic.num.partitions": "1",
    "transaction.state.log.num.partitions": "1",
    "transaction.state.log.min.isr": "1",
    **{
        f"listener.name.{listener}.plain.sasl.jaas.config": jaas(
            "PLAIN", "admin", "pw", USERS
        ).replace(SECRET, "pw")
        for listener in ("sasl_plaintext", "controller")
    },
}
UNREFUSED = {messages.DESCRIBE_CLUSTER, messages.LIST_GROUPS, messages.LIST_TRANSACTIONS}
"""Anyone may ask these, and the reply is trimmed."""


class Case(NamedTuple):
    request: object
    api: object
    rights: list
    versions: range
    error: ErrorCode | None


def cases(topic_id):
    def case(api, rights, since=0, until=99, error=None, **fields):
        versions = range(max(api.oldest, since), min(api.newest, until) + 1)
        return Case(
            build(api.request, **fields),
            api,
            [each.split(":") for each in rights.split()],
            versions,
            error,
        )

    m, named, zero = messages, {"name": NAME}, [{"partition_index": 0}]
    both = named | {"topic_id": topic_id}
    group = {"group_id": NAME}
    owner = {"transactional_id": NAME}
    written = [both | {"partition_data": [{"index": 0, "records": batch(b"x")}]}]
    in_transaction = batch(b"x", attributes=0x10, producer_id=7, producer_epoch=0, base_sequence=0)
    fetched = [{"topic": NAME, "topic_id": topic_id, "partitions": [{"partition": 0}]}]
    rule = {
        "resource_type": 2,
        "resource_name": "other",
        "principal": "User:other",
        "host": "*",
        "operation": 3,
        "permission_type": 3,
    }
    rules = {
        "resource_type_filter": 2,
        "resource_name_filter": "other",
        "principal_filter": None,
        "host_filter": None,
        "operation": 1,
        "permission_type": 1,
    }
    offsets = [named | {"topic_id": topic_id, "partition_indexes": [0]}]
    plain_offsets = [named | {"partition_indexes": [0]}]
    on_topic = {"resource_type": 2, "resource_name": NAME}
    on_brokers = {"resource_type": 4, "resource_name": ""}
    on_group = {"resource_type": 32, "resource_name": NAME}
    sharing = {"group_id": SPARE, "member_id": "bWVtYmVyLW9uZS0tLS0tLQ"}
    topic_denied = DENIALS["topic"]
    return [
        case(m.PRODUCE, "topic:write", acks=1, topic_data=written),
        case(
            m.PRODUCE,
            "topic:write transactional_id:write",
            acks=-1,
            timeout_ms=100,
            **owner,
            topic_data=[both | {"partition_data": [{"index": 0, "records": in_transaction}]}],
        ),
        case(m.FETCH, "topic:read", topics=fetched),
        case(
            m.FETCH,
            "cluster:cluster_action",
            until=14,
            error=topic_denied,
            replica_id=2,
            topics=fetched,
        ),
        case(
            m.FETCH,
            "cluster:cluster_action",
            since=15,
            error=topic_denied,
            replica_state={"replica_id": 2},
            topics=fetched,
        ),
        case(
            m.LIST_OFFSETS, "topic:describe", replica_id=-1, topics=[named | {"partitions": zero}]
        ),
        case(m.METADATA, "topic:describe", topics=[named]),
        case(m.METADATA, "topic:describe", since=12, topics=[{"name": None, "topic_id": topic_id}]),
        case(m.METADATA, "topic:describe topic:create", topics=[{"name": SPARE + "-made"}]),
        case(m.DESCRIBE_TOPIC_PARTITIONS, "topic:describe", topics=[named]),
        case(
            m.OFFSET_FOR_LEADER_EPOCH,
            "topic:describe",
            topics=[{"topic": NAME, "partitions": [{"partition": 0}]}],
        ),
        case(m.DELETE_RECORDS, "topic:delete", topics=[named | {"partitions": zero}]),
        case(m.DESCRIBE_PRODUCERS, "topic:read", topics=plain_offsets),
        case(
            m.CREATE_TOPICS,
            "topic:create",
            topics=[{"name": SPARE, "num_partitions": 1, "replication_factor": 1}],
        ),
        case(
            m.CREATE_PARTITIONS,
            "topic:alter",
            timeout_ms=9000,
            topics=[named | {"count": 2, "assignments": None}],
        ),
        case(
            m.DELETE_TOPICS,
            "topic:delete",
            timeout_ms=9000,
            topic_names=[SPARE],
            topics=[{"name": SPARE}],
        ),
        case(m.DESCRIBE_CONFIGS, "topic:describe_configs", resources=[on_topic]),
        case(m.DESCRIBE_CONFIGS, "cluster:describe_configs", resources=[on_brokers]),
        case(
            m.ALTER_CONFIGS,
            "topic:alter_configs",
            resources=[on_topic | {"configs": [{"name": "retention.ms", "value": "-1"}]}],
        ),
        case(m.INCREMENTAL_ALTER_CONFIGS, "topic:alter_configs", resources=[on_topic]),
        case(m.INCREMENTAL_ALTER_CONFIGS, "cluster:alter_configs", resources=[on_brokers]),
        case(m.LIST_CONFIG_RESOURCES, "cluster:describe_configs"),
        case(m.FIND_COORDINATOR, "group:describe", key=NAME, coordinator_keys=[NAME]),
        case(
            m.FIND_COORDINATOR,
            "transactional_id:describe",
            since=1,
            key_type=1,
            key=NAME,
            coordinator_keys=[NAME],
        ),
        case(m.JOIN_GROUP, "group:read", **group, member_id="gone", session_timeout_ms=9000),
        case(m.SYNC_GROUP, "group:read", **group, protocol_type="consumer", protocol_name="range"),
        case(m.HEARTBEAT, "group:read", **group),
        case(m.LEAVE_GROUP, "group:read", **group, members=[{"member_id": "gone"}]),
        case(
            m.CONSUMER_GROUP_HEARTBEAT,
            "group:read topic:describe",
            **group,
            member_id="gone",
            member_epoch=3,
            subscribed_topic_names=[NAME],
        ),
        case(m.CONSUMER_GROUP_DESCRIBE, "group:describe", group_ids=[NAME]),
        case(m.DESCRIBE_GROUPS, "group:describe", groups=[NAME]),
        case(m.DELETE_GROUPS, "group:delete", groups_names=[SPARE]),
        case(
            m.OFFSET_COMMIT, "group:read topic:read", **group, topics=[both | {"partitions": zero}]
        ),
        case(
            m.OFFSET_FETCH,
            "group:describe topic:describe",
            **group,
            topics=plain_offsets,
            groups=[group | {"topics": offsets}],
        ),
        case(
            m.OFFSET_DELETE,
            "group:delete topic:read",
            **group,
            topics=[named | {"partitions": zero}],
        ),
        case(m.INIT_PRODUCER_ID, "cluster:idempotent_write", transactional_id=None),
        case(m.INIT_PRODUCER_ID, "topic:write", error=DENIALS["cluster"], transactional_id=None),
        case(m.INIT_PRODUCER_ID, "transactional_id:write", **owner, transaction_timeout_ms=9000),
        case(
            m.ADD_PARTITIONS_TO_TXN,
            "transactional_id:write topic:write",
            until=3,
            v3and_below_transactional_id=NAME,
            v3and_below_topics=[named | {"partitions": [0]}],
        ),
        case(
            m.ADD_PARTITIONS_TO_TXN,
            "cluster:cluster_action",
            since=4,
            transactions=[owner | {"verify_only": True, "topics": [named | {"partitions": [0]}]}],
        ),
        case(m.ADD_OFFSETS_TO_TXN, "transactional_id:write group:read", **owner, **group),
        case(
            m.TXN_OFFSET_COMMIT,
            "transactional_id:write group:read topic:read",
            **owner,
            **group,
            topics=[both | {"partitions": zero}],
        ),
        case(m.END_TXN, "transactional_id:write", **owner),
        case(m.DESCRIBE_TRANSACTIONS, "transactional_id:describe", transactional_ids=[NAME]),
        case(
            m.WRITE_TXN_MARKERS,
            "cluster:alter",
            markers=[{"producer_id": 9, "topics": plain_offsets}],
        ),
        case(
            m.DESCRIBE_QUORUM,
            "cluster:describe",
            topics=[{"topic_name": "__cluster_metadata", "partitions": zero}],
        ),
        case(m.DESCRIBE_LOG_DIRS, "cluster:describe", since=3, topics=None),
        case(
            m.ELECT_LEADERS, "cluster:alter", topic_partitions=[{"topic": NAME, "partitions": [0]}]
        ),
        case(
            m.ALTER_PARTITION_REASSIGNMENTS, "cluster:alter", topics=[named | {"partitions": zero}]
        ),
        case(m.LIST_PARTITION_REASSIGNMENTS, "cluster:describe", topics=None),
        case(
            m.UPDATE_FEATURES,
            "cluster:alter",
            feature_updates=[{"feature": "unknown", "max_version_level": 1}],
        ),
        case(m.UNREGISTER_BROKER, "cluster:alter", broker_id=77),
        case(m.CREATE_ACLS, "cluster:alter", creations=[rule]),
        case(m.DESCRIBE_ACLS, "cluster:describe", **rules),
        case(m.DELETE_ACLS, "cluster:alter", filters=[rules]),
        case(
            m.ALTER_USER_SCRAM_CREDENTIALS,
            "cluster:alter",
            upsertions=[
                {
                    "name": "new",
                    "mechanism": 1,
                    "iterations": 4096,
                    "salt": b"s",
                    "salted_password": bytes(32),
                }
            ],
        ),
        case(m.DESCRIBE_USER_SCRAM_CREDENTIALS, "cluster:describe", users=[{"name": "new"}]),
        case(
            m.SHARE_GROUP_HEARTBEAT,
            "group:read topic:describe",
            **sharing,
            member_epoch=3,
            subscribed_topic_names=[NAME],
        ),
        case(m.SHARE_GROUP_DESCRIBE, "group:describe", group_ids=[SPARE]),
        case(
            m.SHARE_FETCH,
            "group:read topic:read",
            **sharing,
            max_records=1,
            topics=[{"topic_id": topic_id, "partitions": zero}],
        ),
        case(m.SHARE_ACKNOWLEDGE, "group:read", **sharing, share_session_epoch=9),
        case(
            m.DESCRIBE_SHARE_GROUP_OFFSETS,
            "group:describe topic:describe",
            groups=[{"group_id": SPARE, "topics": [{"topic_name": NAME, "partitions": [0]}]}],
        ),
        case(
            m.ALTER_SHARE_GROUP_OFFSETS,
            "group:read topic:read",
            group_id=SPARE,
            topics=[{"topic_name": NAME, "partitions": zero}],
        ),
        case(
            m.DELETE_SHARE_GROUP_OFFSETS,
            "group:delete topic:read",
            group_id=QUEUE,
            topics=[{"topic_name": NAME}],
        ),
        case(m.DESCRIBE_CONFIGS, "group:describe_configs", resources=[on_group]),
        case(m.INCREMENTAL_ALTER_CONFIGS, "group:alter_configs", resources=[on_group]),
        case(m.DESCRIBE_CLIENT_QUOTAS, "cluster:describe_configs"),
        case(
            m.ALTER_CLIENT_QUOTAS,
            "cluster:alter_configs",
            entries=[{"entity": [{"entity_type": "user", "entity_name": "other"}]}],
        ),
        case(m.ADD_RAFT_VOTER, "cluster:alter", cluster_id="other", timeout_ms=9000),
        case(m.REMOVE_RAFT_VOTER, "cluster:alter", cluster_id="other"),
        case(private.SHARE_PROGRESS, "cluster:cluster_action"),
        case(private.INSPECT, "cluster:describe"),
        case(private.PROBE, "cluster:cluster_action"),
        case(private.ENLIST, "cluster:cluster_action", **owner),
        case(private.WRITE_MARKERS, "cluster:cluster_action"),
        case(private.CHECK_LOG, "cluster:cluster_action"),
    ]


@contextmanager
def logged_in(address, user):
    with Connection(address) as connection:
        assert not connection.ask(
            messages.SASL_HANDSHAKE, messages.SASL_HANDSHAKE.request(mechanism="PLAIN")
        ).error_code
        token = messages.SASL_AUTHENTICATE.request(auth_bytes=f"\0{user}\0pw".encode())
        assert not connection.ask(messages.SASL_AUTHENTICATE, token).error_code
        yield connection


def grant(admin, rights_by_user, name=None, permission=Permission.ALLOW):
    """Without a name, the rights are on every name."""
    creations = [
        {
            "resource_type": Resource[resource.upper()],
            "resource_name": CLUSTER_NAME if resource == "cluster" else name or "*",
            "resource_pattern_type": Pattern.LITERAL,
            "principal": f"User:{user}",
            "host": "*",
            "operation": Operation[operation.upper()],
            "permission_type": permission,
        }
        for user, rights in rights_by_user.items()
        for resource, operation in rights
    ]
    reply = admin.ask(
        messages.CREATE_ACLS, build(messages.CREATE_ACLS.request, creations=creations)
    )
    assert not any(each.error_code for each in reply.results)
    last = build(
        messages.DESCRIBE_ACLS.request,
        resource_type_filter=1,
        resource_name_filter=None,
        principal_filter=creations[-1]["principal"],
        host_filter=None,
        operation=1,
        permission_type=permission,
    )
    wait_for(lambda: admin.ask(messages.DESCRIBE_ACLS, last).resources, "the ACLs")


def prepare(admin):
    """Make the topic and the coordinators, and return the topic's id."""
    wait_for(
        lambda: (
            not admin.ask(messages.METADATA, metadata_request(NAME, create=True))
            .topics[0]
            .error_code
        ),
        "the topic",
    )
    for kind in (0, 1):
        request = messages.FIND_COORDINATOR.request(key=NAME, key_type=kind)
        wait_for(
            lambda request=request: not admin.ask(messages.FIND_COORDINATOR, request, 3).error_code,
            "a coordinator",
        )
    topics = [{"name": NAME, "partitions": [{"partition_index": 0}]}]
    commit = build(messages.OFFSET_COMMIT.request, group_id=NAME, topics=topics)
    wait_for(lambda: not codes_in(admin.ask(messages.OFFSET_COMMIT, commit, 8)), "a commit")
    return admin.describe(NAME).topic_id


def make_the_queue(admin):
    """Of a share group that is missing, Kafka says only that, and not which topics are denied."""
    for epoch in (0, -1):
        member = {"member_id": "member", "member_epoch": epoch, "subscribed_topic_names": ["none"]}
        beat = build(messages.SHARE_GROUP_HEARTBEAT.request, group_id=QUEUE, **member)
        assert not admin.ask(messages.SHARE_GROUP_HEARTBEAT, beat).error_code


def codes_in(value):
    value = to_builtins(value, builtin_types=(bytes, memoryview))
    if isinstance(value, dict):
        codes = {
            each for name, each in value.items() if name in ("error_code", "partition_error_code")
        }
        return (codes | codes_in(list(value.values()))) - {0}
    return set().union(*map(codes_in, value)) if isinstance(value, list | tuple) else set()


def try_rights(address, chosen, between=lambda: None):
    """Return what went wrong: first with each right missing, then with all of them."""
    lacking, whole, users = [], [], iter(USERS[1:])
    for case in chosen:
        whole.append((case, next(users), case.rights, None))
        for missing in case.rights:
            others = [each for each in case.rights if each != missing]
            lacking.append((case, next(users), others, case.error or DENIALS[missing[0]]))
    with logged_in(address, "admin") as admin:
        grant(admin, {user: rights for _, user, rights, _ in (*lacking, *whole)})
    wrong = []
    for trials in (lacking, whole):
        between()
        for case, user, rights, expected in trials:
            with logged_in(address, user) as connection:
                for version in case.versions:
                    try:
                        codes = codes_in(connection.ask(case.api, case.request, version))
                    except (AssertionError, ConnectionError):
                        # These have no place for an error.
                        codes = {DENIALS["cluster"]} if case.api in private_apis() else {"closed"}
                    if codes & {*DENIALS.values(), "closed"} != {expected} - {None}:
                        wrong.append((case.api.name, version, rights, expected, codes))
    return wrong


def private_apis():
    return (
        private.PROBE,
        private.ENLIST,
        private.WRITE_MARKERS,
        private.CHECK_LOG,
        private.INSPECT,
        private.SHARE_PROGRESS,
    )
