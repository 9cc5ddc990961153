"""Committed offsets of groups without members."""

from floodmark.protocol.messages import (
    DELETE_GROUPS,
    DELETE_TOPICS,
    DESCRIBE_GROUPS,
    FIND_COORDINATOR,
    METADATA,
    OFFSET_COMMIT,
    OFFSET_DELETE,
    OFFSET_FETCH,
)
from tests.support.dialogues.data import UNKNOWN_TOPIC
from tests.support.dialogues.dialogue import script


def commit(talk, label, group, topic, *partitions, **fields):
    topics = [topic | {"partitions": partitions or [{"committed_offset": 1}]}]
    return talk.ask(label, OFFSET_COMMIT, group_id=group, topics=topics, **fields)


def fetch_offsets(talk, label, group, topic, member=None, **fields):
    """Without a topic, ask for all."""
    if topic is None and talk.version(OFFSET_FETCH) < 2:
        return
    indexes = {"partition_indexes": [0, 1, 9]}
    groups = [{"group_id": group, "topics": topic and [topic | indexes]} | (member or {})]
    topics = topic and [{"name": topic["name"]} | indexes]
    talk.ask(label, OFFSET_FETCH, group_id=group, topics=topics, groups=groups, **fields)


def delete_offsets(talk, label, group, topic, *indexes):
    partitions = [{"partition_index": index} for index in indexes]
    topics = [{"name": topic["name"], "partitions": partitions}]
    talk.ask(label, OFFSET_DELETE, group_id=group, topics=topics)


@script(FIND_COORDINATOR)
def coordinators(talk):
    talk.until_coordinators_load()
    for kind in (0, 1, 2, 9):
        for key in ("a", ""):
            talk.ask(
                f"type {kind}, key '{key}'",
                FIND_COORDINATOR,
                key_type=kind,
                key=key,
                coordinator_keys=[key],
            )
    talk.ask("no keys", FIND_COORDINATOR)
    talk.ask("a key twice", FIND_COORDINATOR, coordinator_keys=["a", "a"])


@script(OFFSET_COMMIT, OFFSET_FETCH, OFFSET_DELETE, DELETE_GROUPS)
def offsets(talk):
    talk.until_coordinators_load()
    topic, group = talk.topic(), talk.name("group")
    fetch_offsets(talk, "unknown group", group, topic)
    fetch_offsets(talk, "all of an unknown group", group, None)
    delete_offsets(talk, "delete in an unknown group", group, topic, 0, 9)
    commit(talk, "generation of an unknown group", group, topic, generation_id_or_member_epoch=1)
    commit(talk, "unknown topic", group, UNKNOWN_TOPIC)
    commit(talk, "unnamed topic", group, {})
    talk.ask("no topics", OFFSET_COMMIT, group_id=group)
    talk.ask("nothing stored yet", DESCRIBE_GROUPS, groups=[group])
    first = {"committed_offset": 7, "committed_leader_epoch": 3, "committed_metadata": "é"}
    commit(talk, "first", group, topic, first, {"partition_index": 9}, {"partition_index": -1})
    fetch_offsets(talk, "named", group, topic)
    fetch_offsets(talk, "all", group, None)
    fetch_offsets(talk, "of an unknown topic", group, UNKNOWN_TOPIC)
    fetch_offsets(talk, "as a stranger", group, topic, {"member_id": "who", "member_epoch": 3})
    talk.ask(
        "none", OFFSET_FETCH, group_id=group, topics=[], groups=[{"group_id": group, "topics": []}]
    )
    talk.ask("a group twice", OFFSET_FETCH, groups=[{"group_id": group, "topics": None}] * 2)
    talk.ask("only offsets", DESCRIBE_GROUPS, groups=[group])
    cases = {
        "null metadata": [{"committed_metadata": None}],
        "longest metadata": [{"committed_metadata": "m" * 4096}],
        "long metadata": [{"committed_metadata": "m" * 4097}, {"partition_index": 1}],
        "long metadata in bytes only": [{"committed_metadata": "é" * 4096}],
        "negative offset": [{"committed_offset": -5, "committed_leader_epoch": -7}],
        "a partition twice": [{"committed_offset": 9}, {"committed_offset": 8}],
    }
    for label, partitions in cases.items():
        commit(talk, label, group, topic, *partitions)
        fetch_offsets(talk, f"after {label}", group, topic)
    commit(talk, "a member id alone", group, topic, member_id="who")
    commit(talk, "a generation alone", group, topic, generation_id_or_member_epoch=0)
    commit(talk, "a retention", group, topic, retention_time_ms=10**6)
    commit(talk, "empty group id", "", topic)
    fetch_offsets(talk, "of the empty group id", "", topic)
    delete_offsets(talk, "delete in the empty group id", "", topic, 0)
    talk.ask("delete the empty group id", DELETE_GROUPS, groups_names=[""])
    delete_offsets(talk, "delete", group, topic, 0, 9)
    delete_offsets(talk, "delete again", group, topic, 0)
    delete_offsets(talk, "delete of an unknown topic", group, UNKNOWN_TOPIC, 0)
    fetch_offsets(talk, "after deleting", group, None)
    talk.ask("delete groups", DELETE_GROUPS, groups_names=[group, group, "unknown"])
    fetch_offsets(talk, "after the group", group, topic)

    commit(talk, "before the topic goes", group, topic)
    talk.quietly(DELETE_TOPICS, topics=[{"name": topic["name"]}], timeout_ms=9000)
    talk.until(
        lambda reply: reply.topics[0].error_code,
        METADATA,
        topics=[{"name": topic["name"]}],
        allow_auto_topic_creation=False,
    )
    talk.until(
        lambda reply: not reply.groups[0].topics,
        OFFSET_FETCH,
        9,
        groups=[{"group_id": group, "topics": None}],
    )
    fetch_offsets(talk, "after the topic", group, topic)
