"""Groups and their members in scripted scenarios, after `Scenario.place_coordinators`."""

import struct

from floodmark.protocol import messages
from floodmark.protocol.errors import ErrorCode
from floodmark.protocol.messages import (
    consumer_group_describe,
    consumer_group_heartbeat,
    describe_groups,
    heartbeat,
    join_group,
    leave_group,
    list_groups,
    offset_commit,
    offset_fetch,
    sync_group,
)

GROUP = "readers"
SESSION, REBALANCE = 10, 30
"""A member's timeouts, in seconds."""
JOINING, LEAVING, AWAY = 0, -1, -2


def subscription(*topics, owned=b""):
    names = b"".join(struct.pack(">H", len(each)) + each.encode() for each in topics)
    return struct.pack(">hi", 0, len(topics)) + names + owned


def commit(partition, offset, member_id="", generation=-1, *, version=None, retention=-1, **fields):
    """Return the error code. Without a member, this is a consumer that assigns itself."""
    wanted = offset_commit.OffsetCommitRequestPartition(
        partition_index=partition.key[1], committed_offset=offset, **fields
    )
    topic = offset_commit.OffsetCommitRequestTopic(
        name=partition.name, topic_id=partition.key[0], partitions=[wanted]
    )
    request = offset_commit.OffsetCommitRequest(
        group_id=GROUP,
        member_id=member_id,
        generation_id_or_member_epoch=generation,
        retention_time_ms=retention,
        topics=[topic],
    )
    reply = partition.sim.offsets.ask(messages.OFFSET_COMMIT, request, version)
    return reply.topics[0].partitions[0].error_code


def fetch_offsets(sim, partition=None, *, stable=False, broker=None):
    """Return the group's answer for one partition, or else for all."""
    topics = partition and [
        offset_fetch.OffsetFetchRequestTopics(
            name=partition.name, partition_indexes=[partition.key[1]]
        )
    ]
    asked = offset_fetch.OffsetFetchRequestGroup(group_id=GROUP, topics=topics)
    request = offset_fetch.OffsetFetchRequest(groups=[asked], require_stable=stable)
    return sim.ask(messages.OFFSET_FETCH, request, broker or sim.offsets.state.leader, 9).groups[0]


def committed(partition, *, stable=False):
    """Return the committed offset, or the name of the error."""
    group = fetch_offsets(partition.sim, partition, stable=stable)
    answer = group if group.error_code else group.topics[0].partitions[0]
    return ErrorCode(answer.error_code).name if answer.error_code else answer.committed_offset


def listed(sim):
    reply = sim.offsets.ask(messages.LIST_GROUPS, list_groups.ListGroupsRequest())
    assert not reply.error_code
    return [(each.group_type, each.group_state) for each in reply.groups]


def describe_classic(sim):
    request = describe_groups.DescribeGroupsRequest(groups=[GROUP])
    return sim.offsets.ask(messages.DESCRIBE_GROUPS, request).groups[0]


def describe_consumers(sim):
    request = consumer_group_describe.ConsumerGroupDescribeRequest(group_ids=[GROUP])
    return sim.offsets.ask(messages.CONSUMER_GROUP_DESCRIBE, request).groups[0]


class ClassicMember:
    def __init__(self, sim, instance=None, protocols=("range",), session=SESSION):
        self.sim, self.instance, self.protocols, self.session = sim, instance, protocols, session
        self.id, self.generation, self.metadata = "", -1, subscription("orders")

    def send_join(self, version=None):
        request = join_group.JoinGroupRequest(
            group_id=GROUP,
            session_timeout_ms=self.session * 1000,
            rebalance_timeout_ms=REBALANCE * 1000,
            member_id=self.id,
            group_instance_id=self.instance,
            protocol_type="consumer",
            protocols=[
                join_group.JoinGroupRequestProtocol(name=name, metadata=self.metadata)
                for name in self.protocols
            ],
        )
        self.joining = self.sim.offsets.request(messages.JOIN_GROUP, request, version)
        return self

    def joined(self):
        reply = self.sim.finish(self.joining)
        if reply.error_code in (ErrorCode.NONE, ErrorCode.MEMBER_ID_REQUIRED):
            self.id, self.generation = reply.member_id, reply.generation_id
        return reply

    def begin_join(self):
        """Get an id if need be, and leave a join with the coordinator."""
        if not self.id and not self.instance:
            assert self.send_join().joined().error_code == ErrorCode.MEMBER_ID_REQUIRED
        self.send_join()
        self.sim.run_for(0.1)
        return self

    def send_sync(self, assignments=None):
        request = sync_group.SyncGroupRequest(
            **self._identity(),
            protocol_type="consumer",
            protocol_name=self.joining.result().protocol_name,
            assignments=[
                sync_group.SyncGroupRequestAssignment(member_id=member.id, assignment=assignment)
                for member, assignment in (assignments or {}).items()
            ],
        )
        return self.sim.offsets.request(messages.SYNC_GROUP, request)

    def sync(self, assignments=None):
        return self.sim.finish(self.send_sync(assignments))

    def beat(self):
        request = heartbeat.HeartbeatRequest(**self._identity())
        return self.sim.offsets.ask(messages.HEARTBEAT, request).error_code

    def beat_for(self, seconds):
        """Return the answers that its heartbeats got."""
        answers = set()
        for _ in range(seconds):
            self.sim.run_for(1)
            answers.add(self.beat())
        return answers

    def leave(self):
        identity = leave_group.MemberIdentity(member_id=self.id, group_instance_id=self.instance)
        request = leave_group.LeaveGroupRequest(group_id=GROUP, members=[identity])
        return self.sim.offsets.ask(messages.LEAVE_GROUP, request).members[0].error_code

    def commit(self, partition, offset):
        return commit(partition, offset, self.id, self.generation)

    def _identity(self):
        return {
            "group_id": GROUP,
            "generation_id": self.generation,
            "member_id": self.id,
            "group_instance_id": self.instance,
        }


def join_all(*members):
    """Bring a classic group to where it waits for its assignment. The first member leads."""
    for member in members:
        if not member.id:
            member.begin_join()
            if member is members[0]:
                member.joined()
    for member in [each for each in members if each.joining.done()]:
        member.begin_join()
    for member in members:
        assert not member.joined().error_code
    return members


def form_group(*members):
    """Each member is assigned its own number."""
    assignments = {member: b"%d" % number for number, member in enumerate(join_all(*members))}
    for member in members:
        assert member.sync(assignments).assignment == assignments[member]
    return members


class Consumer:
    """A member under the consumer protocol. It lets go of a partition as soon as it is told to."""

    def __init__(self, sim, name, topics=("orders",), **fields):
        self.sim, self.id, self.epoch, self.owned = sim, name, JOINING, set()
        self.fields = {"subscribed_topic_names": topics, **fields}

    def beat(self, **changes):
        self.fields |= changes
        request = consumer_group_heartbeat.ConsumerGroupHeartbeatRequest(
            group_id=GROUP,
            member_id=self.id,
            member_epoch=self.epoch,
            rebalance_timeout_ms=REBALANCE * 1000,
            topic_partitions=[
                consumer_group_heartbeat.RequestTopicPartitions(topic_id=topic, partitions=[index])
                for topic, index in sorted(self.owned)
            ],
            **self.fields,
        )
        self.reply = reply = self.sim.offsets.ask(messages.CONSUMER_GROUP_HEARTBEAT, request)
        if not reply.error_code:
            self.epoch = reply.member_epoch
        if reply.assignment is not None:
            topics = reply.assignment.topic_partitions
            self.owned = {(each.topic_id, index) for each in topics for index in each.partitions}
        return reply.error_code

    def leave(self, epoch=LEAVING):
        self.epoch, self.owned = epoch, set()
        assert not self.beat()

    def commit(self, partition, offset, epoch=None):
        return commit(partition, offset, self.id, epoch or self.epoch)


def settle(*consumers):
    """Return how many partitions each ends up with. None ever has two owners."""
    for consumer in consumers * 3:
        assert not consumer.beat()
        owned = [key for each in consumers for key in each.owned]
        assert len(owned) == len(set(owned))
    assert describe_consumers(consumers[0].sim).group_state == "Stable"
    return [len(each.owned) for each in consumers]
