"""Share groups."""

from floodmark.protocol.batch import build_batch
from floodmark.protocol.messages import (
    ALTER_SHARE_GROUP_OFFSETS,
    DELETE_GROUPS,
    DELETE_SHARE_GROUP_OFFSETS,
    DESCRIBE_SHARE_GROUP_OFFSETS,
    PRODUCE,
    SHARE_ACKNOWLEDGE,
    SHARE_FETCH,
    SHARE_GROUP_DESCRIBE,
    SHARE_GROUP_HEARTBEAT,
)
from floodmark.protocol.shares import Acknowledgement
from tests.support.dialogues import classic, offsets
from tests.support.dialogues.dialogue import script
from tests.support.dialogues.replies import NOW

MEMBER, OTHER = "bWVtYmVyLW9uZS0tLS0tLQ", "bWVtYmVyLXR3by0tLS0tLQ"
ACCEPT, RELEASE, REJECT = Acknowledgement.ACCEPT, Acknowledgement.RELEASE, Acknowledgement.REJECT


class Queue:
    """A group that starts at the first of a partition's four records."""

    def __init__(self, talk):
        talk.until_coordinators_load()
        self.talk, self.name, self.topic = talk, talk.name("queue"), talk.topic(partitions=1)
        data = [{"index": 0, "records": bytes(build_batch([b"a", b"b", b"c", b"d"], NOW))}]
        talk.quietly(
            PRODUCE, acks=-1, timeout_ms=9000, topic_data=[self.topic | {"partition_data": data}]
        )
        talk.until(
            lambda reply: not (reply.error_code or reply.responses[0].partitions[0].error_code),
            ALTER_SHARE_GROUP_OFFSETS,
            **self.moved(0),
        )

    def moved(self, offset, topic=None, index=0):
        partitions = [{"partition_index": index, "start_offset": offset}]
        topics = [{"topic_name": topic or self.topic["name"], "partitions": partitions}]
        return {"group_id": self.name, "topics": topics}

    def beat(self, label, epoch, member=MEMBER, **fields):
        fields = {"group_id": self.name, "member_id": member, "member_epoch": epoch} | fields
        return self.talk.ask(label, SHARE_GROUP_HEARTBEAT, keep=without_epochs, **fields)

    def join(self):
        wishes = {
            "group_id": self.name,
            "member_id": MEMBER,
            "subscribed_topic_names": [self.topic["name"]],
        }
        return self.talk.until(
            lambda reply: reply.assignment and reply.assignment.topic_partitions,
            SHARE_GROUP_HEARTBEAT,
            **wishes,
        ).member_epoch

    def session(self, epoch, *batches, member=MEMBER):
        acknowledged = [
            {"first_offset": first, "last_offset": last, "acknowledge_types": kinds}
            for first, last, *kinds in batches
        ]
        partitions = [{"partition_index": 0, "acknowledgement_batches": acknowledged}]
        return {
            "group_id": self.name,
            "member_id": member,
            "share_session_epoch": epoch,
            "topics": [{"topic_id": self.topic["topic_id"], "partitions": partitions}],
        }

    def fetch(self, label, epoch, *batches, wait=9000, **names):
        limits = {"max_wait_ms": wait, "max_bytes": 10**6, "max_records": 100, "batch_size": 100}
        self.talk.ask(label, SHARE_FETCH, **self.session(epoch, *batches, **names), **limits)

    def acknowledge(self, label, epoch, *batches, **names):
        self.talk.ask(label, SHARE_ACKNOWLEDGE, **self.session(epoch, *batches, **names))

    def offsets(self, label, topics=None, group=None):
        asked = [{"group_id": group or self.name, "topics": topics}]
        self.talk.ask(label, DESCRIBE_SHARE_GROUP_OFFSETS, groups=asked)


def without_epochs(reply):
    """Kafka takes a further epoch to set up each new partition."""
    if hasattr(reply, "member_epoch"):
        reply.member_epoch = min(reply.member_epoch, 1)
    for group in getattr(reply, "groups", ()):
        group.group_epoch = group.assignment_epoch = 0
        for member in group.members:
            member.member_epoch = 0


@script(SHARE_GROUP_HEARTBEAT, SHARE_GROUP_DESCRIBE)
def share_members(talk):
    queue = Queue(talk)
    names = [queue.topic["name"]]
    queue.beat("no group", 0, group_id="", subscribed_topic_names=names)
    queue.beat("no member", 0, "", subscribed_topic_names=names)
    queue.beat("no subscription", 0)
    queue.beat("unknown group", 1, group_id=talk.name("unknown"))
    queue.beat("unknown member", 1)
    epoch = queue.join()
    queue.beat("nothing new", epoch)
    queue.beat("from the future", epoch + 9)
    groups = [queue.name, talk.name("unknown")]
    talk.ask(
        "describe",
        SHARE_GROUP_DESCRIBE,
        keep=without_epochs,
        group_ids=groups,
        include_authorized_operations=True,
    )
    classic.list_groups(talk, "list")
    talk.ask("delete with members", DELETE_GROUPS, groups_names=[queue.name])
    offsets.commit(talk, "commit", queue.name, queue.topic)
    queue.beat("leave", -1)
    talk.ask("delete", DELETE_GROUPS, groups_names=[queue.name])
    talk.ask("describe when deleted", SHARE_GROUP_DESCRIBE, group_ids=[queue.name])


@script(SHARE_FETCH, SHARE_ACKNOWLEDGE)
def share_records(talk):
    queue = Queue(talk)
    queue.join()
    queue.fetch("no session", 1)
    queue.acknowledge("acknowledge without a session", 1, (0, 0, ACCEPT))
    queue.acknowledge("acknowledge to open", 0)
    queue.fetch("acknowledge while opening", 0, (0, 0, ACCEPT))
    queue.fetch("first", 0)
    queue.fetch("wrong epoch", 7)
    queue.fetch("all are locked", 0, member=OTHER, wait=50)
    queue.acknowledge("another's records", 1, (0, 0, ACCEPT), member=OTHER)
    queue.acknowledge("overlapping", 1, (0, 2, ACCEPT), (1, 2, ACCEPT))
    queue.acknowledge("unknown type", 2, (0, 0, 9))
    queue.acknowledge("never delivered", 3, (7, 7, ACCEPT))
    queue.acknowledge("each its own", 4, (0, 2, ACCEPT, RELEASE, REJECT))
    queue.acknowledge("twice", 5, (2, 2, ACCEPT))
    queue.acknowledge("twice, behind the start", 6, (0, 0, ACCEPT))
    queue.fetch("the released one", 7)
    queue.acknowledge("close", -1, (1, 1, ACCEPT))


@script(DESCRIBE_SHARE_GROUP_OFFSETS, ALTER_SHARE_GROUP_OFFSETS, DELETE_SHARE_GROUP_OFFSETS)
def share_offsets(talk):
    queue, unknown = Queue(talk), talk.name("unknown")
    name = queue.topic["name"]
    talk.ask("move", ALTER_SHARE_GROUP_OFFSETS, **queue.moved(2))
    queue.offsets("all")
    queue.offsets(
        "some",
        [{"topic_name": name, "partitions": [0]}, {"topic_name": unknown, "partitions": [0]}],
    )
    queue.offsets("of an unknown group", group=unknown)
    talk.ask("move in an unknown topic", ALTER_SHARE_GROUP_OFFSETS, **queue.moved(2, unknown))
    talk.ask("move in an unknown partition", ALTER_SHARE_GROUP_OFFSETS, **queue.moved(2, index=5))
    topics = [{"topic_name": name}]
    queue.join()
    talk.ask("move with members", ALTER_SHARE_GROUP_OFFSETS, **queue.moved(1))
    talk.ask("delete with members", DELETE_SHARE_GROUP_OFFSETS, group_id=queue.name, topics=topics)
    queue.beat("leave", -1)
    talk.ask(
        "delete in an unknown group", DELETE_SHARE_GROUP_OFFSETS, group_id=unknown, topics=topics
    )
    talk.ask(
        "delete",
        DELETE_SHARE_GROUP_OFFSETS,
        group_id=queue.name,
        topics=[*topics, {"topic_name": unknown}],
    )
    queue.offsets("after deleting")
