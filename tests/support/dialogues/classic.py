"""Groups under the classic protocol."""

import struct

from floodmark.protocol.errors import ErrorCode
from floodmark.protocol.messages import (
    CONSUMER_GROUP_DESCRIBE,
    DELETE_GROUPS,
    DESCRIBE_GROUPS,
    HEARTBEAT,
    JOIN_GROUP,
    LEAVE_GROUP,
    LIST_GROUPS,
    SYNC_GROUP,
)
from tests.support.dialogues.dialogue import script
from tests.support.dialogues.offsets import commit, delete_offsets


def list_groups(talk, label, **filters):
    def keep(reply):
        reply.groups = [each for each in reply.groups if each.group_id.startswith(talk.prefix)]

    talk.ask(label, LIST_GROUPS, keep=keep, **filters)


class Group:
    def __init__(self, talk, name="group"):
        talk.until_coordinators_load()
        self.talk, self.name, self.topic = talk, talk.name(name), talk.topic(name)
        name = self.topic["name"].encode()
        subscription = struct.pack(f">hih{len(name)}si", 0, 1, len(name), name, -1)
        self.joiner = {
            "group_id": self.name,
            "session_timeout_ms": 60_000,
            "rebalance_timeout_ms": 60_000,
            "protocol_type": "consumer",
            "protocols": [{"name": each, "metadata": subscription} for each in ("range", "sticky")],
        }

    def join(self, label, **fields):
        return self.talk.ask(label, JOIN_GROUP, **self.joiner | fields)

    def begin_join(self, label, **fields):
        if self.talk.version(JOIN_GROUP) >= 4 and not {"member_id", "group_instance_id"} & {
            *fields
        }:
            required = self.join(f"{label} asks for an id", **fields)
            assert required.error_code == ErrorCode.MEMBER_ID_REQUIRED
            fields["member_id"] = required.member_id
        finish = self.talk.begin(JOIN_GROUP, **self.joiner | fields)
        return lambda: finish(label).member_id

    def syncer(self, member_id, generation, *owners):
        return {
            "group_id": self.name,
            "member_id": member_id,
            "generation_id": generation,
            "protocol_type": "consumer",
            "protocol_name": "range",
            "assignments": [
                {"member_id": each, "assignment": b"share %d" % n} for n, each in enumerate(owners)
            ],
        }

    def sync(self, label, member_id, generation, *owners, **fields):
        self.talk.ask(label, SYNC_GROUP, **self.syncer(member_id, generation, *owners) | fields)

    def beat(self, label, member_id, generation, **fields):
        member = {"group_id": self.name, "member_id": member_id, "generation_id": generation}
        self.talk.ask(label, HEARTBEAT, **member | fields)

    def commit(self, label, member_id, generation, **fields):
        commit(
            self.talk,
            label,
            self.name,
            self.topic,
            member_id=member_id,
            generation_id_or_member_epoch=generation,
            **fields,
        )

    def leave(self, label, *members, **fields):
        members = [{"member_id": each[0], "group_instance_id": each[1]} for each in members]
        first = members[0]["member_id"] if members else ""
        self.talk.ask(
            label,
            LEAVE_GROUP,
            **{"group_id": self.name, "member_id": first, "members": members} | fields,
        )

    def until(self, state):
        self.talk.until(
            lambda reply: reply.groups[0].group_state == state, DESCRIBE_GROUPS, groups=[self.name]
        )

    def probe(self, state, member_id, generation):
        """Ask all that changes no membership."""
        self.talk.ask(
            f"{state}: describe",
            DESCRIBE_GROUPS,
            groups=[self.name],
            include_authorized_operations=True,
        )
        list_groups(self.talk, f"{state}: list")
        callers = {
            "member": (member_id, generation),
            "stale member": (member_id, generation + 5),
            "member without a generation": (member_id, -1),
            "stranger": ("who", generation),
            "nobody": ("", -1),
        }
        for who, caller in callers.items():
            self.beat(f"{state}: heartbeat of {who}", *caller)
            self.commit(f"{state}: commit of {who}", *caller)
            if who != "member":
                self.sync(f"{state}: sync of {who}", *caller)
        delete_offsets(self.talk, f"{state}: delete offsets", self.name, self.topic, 1)


@script(JOIN_GROUP, SYNC_GROUP, HEARTBEAT, LEAVE_GROUP, DESCRIBE_GROUPS, LIST_GROUPS)
def classic(talk):
    group = Group(talk)
    group.beat("heartbeat in an unknown group", "who", 1)
    group.sync("sync in an unknown group", "who", 1)
    group.leave("leave an unknown group", ("who", None))
    group.join("stranger joins an unknown group", member_id="who")
    talk.ask(
        "describe odd groups",
        DESCRIBE_GROUPS,
        groups=[group.name, group.name],
        include_authorized_operations=True,
    )
    group.join("join without a group", group_id="")
    group.beat("heartbeat without a group", "who", 1, group_id="")
    group.sync("sync without a group", "who", 1, group_id="")
    group.leave("leave without a group", ("who", None), group_id="")
    group.join("short session", session_timeout_ms=1)
    group.join("long session", session_timeout_ms=2**31 - 1)
    group.join("no protocols", protocols=[])
    group.join("no protocol type", protocol_type="")

    first = group.begin_join("first joins")()
    group.probe("completing", first, 1)
    group.join("join again before the sync", member_id=first)
    group.sync("sync of another protocol", first, 1, first, protocol_name="other")
    group.sync("sync of another type", first, 1, first, protocol_type="other")
    group.sync("sync without a protocol", first, 1, first, protocol_name=None, protocol_type=None)
    group.sync("first syncs", first, 1, first, "who")
    group.probe("stable", first, 1)
    group.join("another type", protocol_type="connect")
    group.join("no common protocol", protocols=[{"name": "other"}])
    group.join("stranger joins", member_id="who")
    talk.ask("delete a live group", DELETE_GROUPS, groups_names=[group.name])
    talk.ask("describe as a consumer group", CONSUMER_GROUP_DESCRIBE, group_ids=[group.name])
    for states in (["stable"], [" STABLE "], ["Empty"], ["nonsense"]):
        list_groups(talk, f"list {states}", states_filter=states)
    for types in (["Classic"], ["consumer"], ["nonsense"]):
        list_groups(talk, f"list types {types}", types_filter=types)

    joining = group.begin_join("second joins")
    group.until("PreparingRebalance")
    group.probe("preparing", first, 1)
    group.sync("sync while preparing", first, 1)
    group.join("first joins again", member_id=first)
    second = joining()
    syncing = talk.begin(SYNC_GROUP, **group.syncer(second, 2))
    group.sync("leader leaves one out", first, 2, first)
    syncing("follower syncs")
    group.join("follower joins unchanged", member_id=second)
    group.beat("no rebalance for that", first, 2)
    group.leave("nobody leaves")
    group.leave("stranger leaves", ("who", None))
    group.leave("leader leaves twice", (first, None), (first, None))
    group.beat("heartbeat after the leader left", second, 2)
    group.join("second leads", member_id=second)
    group.leave("last leaves", (second, None))
    group.until("Empty")
    group.probe("empty", second, 4)
    group.begin_join("another type in the empty group", protocol_type="connect")()
    delete_offsets(talk, "delete offsets of another type", group.name, group.topic, 0)


@script(JOIN_GROUP)
def static_members(talk):
    if talk.version(JOIN_GROUP) < 5:
        return
    group, one, two = Group(talk), {"group_instance_id": "one"}, {"group_instance_id": "two"}
    old = group.join("joins", **one).member_id
    group.sync("syncs", old, 1, old, **one)
    new = group.join("restarts", **one).member_id
    group.sync("syncs after the restart", new, 1, **one)
    group.probe("restarted", new, 1)
    for who, member_id, instance in (("old", old, one), ("new", new, one), ("other", new, two)):
        group.beat(f"heartbeat of {who}", member_id, 1, **instance)
        group.commit(f"commit of {who}", member_id, 1, **instance)
        group.sync(f"sync of {who}", member_id, 1, **instance)
    group.join("old joins", member_id=old, **one)
    group.join("joins as another instance", member_id=new, **two)
    if talk.version(LEAVE_GROUP) < 3:
        return
    joining = group.begin_join("second joins", **two)
    group.until("PreparingRebalance")
    group.join("leader joins again", member_id=new, **one)
    second = joining()
    group.sync("leader assigns", new, 2, new, second, **one)
    second = group.join("follower restarts", **two).member_id
    group.sync("follower keeps its share", second, 2, **two)
    group.leave("wrong leavers", (old, "one"), ("", "three"), ("", None), (new, "two"))
    group.leave("removed by instance", ("", "two"))
    group.join("restarts while preparing", **one)
    group.join("restarts while completing", **one)
    group.leave("last removed", ("", "one"))
    group.until("Empty")
    talk.ask("delete", DELETE_GROUPS, groups_names=[group.name])
