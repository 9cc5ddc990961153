"""The requests of consumer groups. Each sample's group is named like its topic."""

from floodmark.protocol import messages
from floodmark.protocol.errors import ErrorCode
from tests.support.samples.scene import GROUP, sample


def join(scene, group):
    def ask(member_id):
        return group.ask(
            messages.JOIN_GROUP,
            group_id=scene.topic,
            member_id=member_id,
            session_timeout_ms=120_000,
            rebalance_timeout_ms=120_000,
            protocol_type="sample",
            protocols=[{"name": "range", "metadata": b"wish"}],
        )

    first = ask("")
    return ask(first.member_id) if first.error_code == ErrorCode.MEMBER_ID_REQUIRED else first


def stable(scene):
    """Return the coordinator, and what names the group's one member."""
    group = scene.coordinator(GROUP)
    member_id = join(scene, group).member_id
    member = {"group_id": scene.topic, "member_id": member_id}
    shares = [{"member_id": member_id, "assignment": b"share"}]
    protocol = {"protocol_type": "sample", "protocol_name": "range"}
    synced = group.ask(
        messages.SYNC_GROUP, **member, **protocol, generation_id=1, assignments=shares
    )
    assert (synced.error_code, synced.assignment) == (0, b"share")
    return group, member


def offsets_to_commit(scene):
    partition = {"committed_offset": 1, "committed_metadata": "note"}
    return [{"name": scene.topic, "topic_id": scene.topic_id, "partitions": [partition]}]


def with_an_offset(scene):
    group = scene.coordinator(GROUP)
    scene.wait_until_known_everywhere()
    reply = group.ask(messages.OFFSET_COMMIT, group_id=scene.topic, topics=offsets_to_commit(scene))
    assert reply.topics[0].partitions[0].error_code == 0
    return group


def committed(scene, group):
    topics = [{"name": scene.topic, "partition_indexes": [0]}]
    asked = {"group_id": scene.topic, "topics": [topics[0] | {"topic_id": scene.topic_id}]}
    reply = group.ask(messages.OFFSET_FETCH, group_id=scene.topic, topics=topics, groups=[asked])
    [found] = (reply.groups or [reply])[0].topics[0].partitions
    return found.error_code, found.committed_offset, found.metadata


def subscribe(scene):
    group = scene.coordinator(GROUP)
    scene.wait_until_known_everywhere()
    return group, group.ask(
        messages.CONSUMER_GROUP_HEARTBEAT,
        group_id=scene.topic,
        member_id="member",
        rebalance_timeout_ms=60_000,
        subscribed_topic_names=[scene.topic],
        topic_partitions=[],
    )


@sample(messages.FIND_COORDINATOR)
def names_the_leader_of_the_groups_partition(scene):
    scene.coordinator(GROUP)
    # Java's hash of "a" is 97, and the topic has three partitions.
    response = scene.ask(messages.FIND_COORDINATOR.request(key="a", coordinator_keys=["a"]))
    [reply] = response.coordinators if scene.version >= 4 else [response]
    assert (reply.error_code, reply.node_id) == (0, scene.rig.leader("__consumer_offsets", 97 % 3))
    assert (reply.host, reply.port) == scene.rig.addresses[reply.node_id]


@sample(messages.JOIN_GROUP)
def makes_the_first_member_the_leader(scene):
    joined = join(scene, scene.coordinator(GROUP))
    assert (joined.error_code, joined.generation_id, joined.protocol_name) == (0, 1, "range")
    assert [(each.member_id, each.metadata) for each in joined.members] == [
        (joined.leader, b"wish")
    ]


@sample(messages.SYNC_GROUP)
def hands_out_the_assignment(scene):
    stable(scene)


@sample(messages.HEARTBEAT)
def knows_the_generation(scene):
    group, member = stable(scene)
    errors = [group.ask(messages.HEARTBEAT, **member, generation_id=n).error_code for n in (1, 2)]
    assert errors == [0, ErrorCode.ILLEGAL_GENERATION]


@sample(messages.LEAVE_GROUP)
def removes_the_member(scene):
    group, member = stable(scene)
    members = [{"member_id": member["member_id"]}]
    assert group.ask(messages.LEAVE_GROUP, **member, members=members).error_code == 0
    beat = group.ask(messages.HEARTBEAT, **member, generation_id=1)
    assert beat.error_code == ErrorCode.UNKNOWN_MEMBER_ID


@sample(messages.DESCRIBE_GROUPS)
def shows_the_member_and_its_assignment(scene):
    [found] = stable(scene)[0].ask(messages.DESCRIBE_GROUPS, groups=[scene.topic]).groups
    assert (found.error_code, found.group_state, found.protocol_data) == (0, "Stable", "range")
    assert [(each.client_id, each.member_assignment) for each in found.members] == [
        ("test", b"share")
    ]


@sample(messages.LIST_GROUPS)
def lists_the_group(scene):
    listed = stable(scene)[0].ask(messages.LIST_GROUPS, states_filter=["stable"]).groups
    assert (scene.topic, "sample") in [(each.group_id, each.protocol_type) for each in listed]


@sample(messages.OFFSET_COMMIT)
@sample(messages.OFFSET_FETCH)
def keeps_the_offset(scene):
    assert committed(scene, with_an_offset(scene)) == (0, 1, "note")


@sample(messages.OFFSET_DELETE)
def forgets_the_offset(scene):
    group, topics = with_an_offset(scene), [{"name": scene.topic, "partitions": [{}]}]
    assert group.ask(messages.OFFSET_DELETE, group_id=scene.topic, topics=topics).error_code == 0
    assert committed(scene, group) == (0, -1, "")


@sample(messages.DELETE_GROUPS)
def forgets_the_group_and_its_offsets(scene):
    group = with_an_offset(scene)
    assert group.ask(messages.DELETE_GROUPS, groups_names=[scene.topic]).results[0].error_code == 0
    assert committed(scene, group) == (0, -1, "")


@sample(messages.CONSUMER_GROUP_HEARTBEAT)
def assigns_the_partition(scene):
    _, reply = subscribe(scene)
    assert (reply.error_code, reply.member_id, reply.member_epoch) == (0, "member", 2)
    [assigned] = reply.assignment.topic_partitions
    assert (assigned.topic_id, list(assigned.partitions)) == (scene.topic_id, [0])


@sample(messages.CONSUMER_GROUP_DESCRIBE)
def shows_the_target(scene):
    group, _ = subscribe(scene)
    [found] = group.ask(messages.CONSUMER_GROUP_DESCRIBE, group_ids=[scene.topic]).groups
    assert (found.error_code, found.group_state, found.assignor_name) == (0, "Stable", "uniform")
    assert found.members[0].target_assignment.topic_partitions[0].topic_name == scene.topic
