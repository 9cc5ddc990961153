"""The requests of share groups. Each sample's group is named like its topic."""

from floodmark.protocol import messages
from floodmark.protocol.errors import ErrorCode
from floodmark.protocol.shares import Acknowledgement
from tests.support.messages import build
from tests.support.samples.scene import GROUP, sample


def move(scene, group, offset):
    topics = [{"topic_name": scene.topic, "partitions": [{"start_offset": offset}]}]
    reply = group.ask(messages.ALTER_SHARE_GROUP_OFFSETS, group_id=scene.topic, topics=topics)
    assert (reply.error_code, reply.responses[0].partitions[0].error_code) == (0, 0)


def at(scene, offset):
    group = scene.coordinator(GROUP)
    scene.wait_until_known_everywhere()
    move(scene, group, offset)
    return group


def starts(scene, group):
    asked = [{"group_id": scene.topic, "topics": None}]
    [found] = group.ask(messages.DESCRIBE_SHARE_GROUP_OFFSETS, groups=asked).groups
    return [each.start_offset for topic in found.topics for each in topic.partitions]


def join(scene):
    group = at(scene, 0)
    return group, group.ask(
        messages.SHARE_GROUP_HEARTBEAT,
        group_id=scene.topic,
        member_id="member",
        subscribed_topic_names=[scene.topic],
    )


def at_the_leader(scene, api, epoch, partition, **fields):
    request = build(
        api.request,
        group_id=scene.topic,
        member_id="member",
        share_session_epoch=epoch,
        topics=[{"topic_id": scene.topic_id, "partitions": [partition]}],
        **fields,
    )
    reply = scene.ask(request) if api is scene.api else scene.leader.ask(api, request)
    return reply.responses[0].partitions[0]


def acquire(scene):
    return at_the_leader(scene, messages.SHARE_FETCH, 0, {}, max_wait_ms=20_000, max_records=9)


@sample(messages.SHARE_GROUP_HEARTBEAT)
def assigns_the_partition(scene):
    [assigned] = join(scene)[1].assignment.topic_partitions
    assert (assigned.topic_id, list(assigned.partitions)) == (scene.topic_id, [0])


@sample(messages.SHARE_GROUP_DESCRIBE)
def shows_the_member(scene):
    [found] = join(scene)[0].ask(messages.SHARE_GROUP_DESCRIBE, group_ids=[scene.topic]).groups
    assert (found.group_state, [each.member_id for each in found.members]) == ("Stable", ["member"])


@sample(messages.SHARE_FETCH)
def locks_the_records(scene):
    join(scene)
    [span] = acquire(scene).acquired_records
    assert (span.first_offset, span.last_offset, span.delivery_count) == (0, 1, 1)


@sample(messages.SHARE_ACKNOWLEDGE)
def accepts_a_record_once(scene):
    group, _ = join(scene)
    acquire(scene)
    errors = []
    for epoch, offset in enumerate((1, 1, 0), 1):
        batch = {
            "first_offset": offset,
            "last_offset": offset,
            "acknowledge_types": [Acknowledgement.ACCEPT],
        }
        sent = {"acknowledgement_batches": [batch]}
        errors.append(at_the_leader(scene, scene.api, epoch, sent).error_code)
    assert (errors, starts(scene, group)) == ([0, ErrorCode.INVALID_RECORD_STATE, 0], [2])


@sample(messages.ALTER_SHARE_GROUP_OFFSETS)
@sample(messages.DESCRIBE_SHARE_GROUP_OFFSETS)
def keeps_the_start(scene):
    assert starts(scene, at(scene, 1)) == [1]


@sample(messages.DELETE_SHARE_GROUP_OFFSETS)
def forgets_the_start(scene):
    group = at(scene, 1)
    reply = group.ask(scene.api, group_id=scene.topic, topics=[{"topic_name": scene.topic}])
    assert (reply.error_code, reply.responses[0].error_code, starts(scene, group)) == (0, 0, [])
