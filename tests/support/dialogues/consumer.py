"""Groups under the consumer protocol."""

from floodmark.protocol.messages import (
    CONSUMER_GROUP_DESCRIBE,
    CONSUMER_GROUP_HEARTBEAT,
    CREATE_PARTITIONS,
    DELETE_GROUPS,
    DESCRIBE_GROUPS,
    OFFSET_COMMIT,
    OFFSET_FETCH,
)
from tests.support.dialogues import classic
from tests.support.dialogues.dialogue import script
from tests.support.dialogues.offsets import delete_offsets, fetch_offsets
from tools.rig import wait_for


class Group(classic.Group):
    def heartbeat(self, label, member_id, epoch, owned=None, **fields):
        member = {"group_id": self.name, "member_id": member_id, "member_epoch": epoch}
        if owned is not None:
            member["topic_partitions"] = [{"topic_id": self.topic["topic_id"], "partitions": owned}]
        return self.talk.ask(label, CONSUMER_GROUP_HEARTBEAT, **member | fields)

    def enter(self, label, member_id, **fields):
        wishes = {
            "rebalance_timeout_ms": 60_000,
            "subscribed_topic_names": [self.topic["name"]],
            "topic_partitions": [],
            "server_assignor": "range",
        }
        return self.heartbeat(label, member_id, 0, **wishes | fields)

    def describe(self, label):
        self.talk.ask(
            label,
            CONSUMER_GROUP_DESCRIBE,
            group_ids=[self.name],
            include_authorized_operations=True,
        )
        classic.list_groups(self.talk, f"{label}: list")


@script(CONSUMER_GROUP_HEARTBEAT, CONSUMER_GROUP_DESCRIBE, OFFSET_COMMIT)
def consumer(talk):
    if talk.version(OFFSET_COMMIT) < 8:
        return
    group = Group(talk)
    group.describe("unknown group")
    talk.ask("describe without a group", CONSUMER_GROUP_DESCRIBE, group_ids=[""])
    group.heartbeat("heartbeat in an unknown group", "a", 1)
    group.heartbeat("leave an unknown group", "a", -1)
    flaws = {
        "no group": {"group_id": ""},
        "blank group": {"group_id": " "},
        "no timeout": {"rebalance_timeout_ms": -1},
        "no subscription": {"subscribed_topic_names": None},
        "null partitions": {"topic_partitions": None},
        "partitions": {
            "topic_partitions": [{"topic_id": group.topic["topic_id"], "partitions": [0]}]
        },
        "empty instance": {"instance_id": ""},
        "empty rack": {"rack_id": ""},
        "unknown assignor": {"server_assignor": "other"},
        "epoch -2": {"member_epoch": -2},
        "epoch -3": {"member_epoch": -3},
    }
    for label, flaw in flaws.items():
        group.enter(f"join with {label}", "a", **flaw)
    group.enter("join without a member id", "", group_id=talk.name("anonymous"))
    group.enter("join with no topics", "a", group_id=talk.name("idle"), subscribed_topic_names=[])
    group.enter(
        "join with an unknown topic",
        "a",
        group_id=talk.name("early"),
        subscribed_topic_names=["unknown"],
    )

    epoch = group.enter("first joins", "a", rack_id="rack").member_epoch
    group.heartbeat("first confirms", "a", epoch, [0, 1])
    group.describe("one member")
    group.heartbeat("nothing new", "a", epoch)
    group.heartbeat("later epoch", "a", epoch + 1)
    group.heartbeat("stranger", "who", epoch)
    group.heartbeat("stranger leaves", "who", -1)
    group.enter("everything again", "a", member_epoch=epoch, topic_partitions=None)
    group.enter("second joins", "b")
    group.describe("before revoking")
    group.heartbeat("first is told to revoke", "a", epoch)
    group.describe("revoking")
    group.heartbeat("second waits", "b", epoch + 1, [])
    group.heartbeat("first still owns", "a", epoch, [0, 1])
    group.heartbeat("first has revoked", "a", epoch, [0])
    group.heartbeat("lost answer", "a", epoch, [0])
    group.heartbeat("old epoch with too much", "a", epoch, [0, 1])
    group.heartbeat("old epoch without partitions", "a", epoch)
    group.heartbeat("second gets its share", "b", epoch + 1)
    group.describe("two members")
    callers = {
        "member": ("a", epoch + 1),
        "earlier epoch": ("a", epoch),
        "epoch 0": ("a", 0),
        "later epoch": ("a", epoch + 2),
        "another's earlier epoch": ("b", epoch),
        "stranger": ("who", epoch),
        "nobody": ("", -1),
    }
    for who, (member_id, claimed) in callers.items():
        group.commit(f"commit of {who}", member_id, claimed)
        if talk.version(OFFSET_FETCH) >= 9:
            member = {"member_id": member_id, "member_epoch": claimed}
            fetch_offsets(talk, f"fetch of {who}", group.name, group.topic, member)
    fetch_offsets(talk, "fetch of an operator", group.name, None)
    delete_offsets(talk, "delete offsets in use", group.name, group.topic, 0)
    talk.ask("delete a live group", DELETE_GROUPS, groups_names=[group.name])
    talk.ask("describe as a classic group", DESCRIBE_GROUPS, groups=[group.name])
    group.beat("classic heartbeat", "a", epoch + 1)
    group.sync("classic sync", "a", epoch + 1)
    group.enter("first joins again", "a")
    group.heartbeat("second leaves", "b", -1)
    group.describe("after leaving")
    group.heartbeat("first takes all", "a", epoch + 1)
    group.heartbeat("first unsubscribes", "a", epoch + 2, subscribed_topic_names=[])
    group.leave("removed by an operator", ("a", None), ("who", None))
    group.describe("empty")
    group.commit("commit in the empty group", "", -1)
    talk.ask("delete", DELETE_GROUPS, groups_names=[group.name])


@script(CONSUMER_GROUP_HEARTBEAT)
def static_consumers(talk):
    group, one = Group(talk), {"instance_id": "one"}
    epoch = group.enter("joins", "a", **one).member_epoch
    group.enter("instance in use", "b", **one)
    group.heartbeat("wrong member", "b", epoch, **one)
    group.heartbeat("wrong instance", "a", epoch, instance_id="two")
    group.heartbeat("wrong member goes away", "b", -2, **one)
    group.heartbeat("goes away", "a", -2, **one)
    group.describe("away")
    group.heartbeat("heartbeat while away", "a", epoch, **one)
    epoch = group.enter("comes back", "b", **one).member_epoch
    group.describe("back")
    group.heartbeat("old member", "a", epoch, **one)
    group.enter("joins again", "b", **one)
    group.heartbeat("leaves for good", "b", -1, **one)
    group.describe("gone")


@script(CONSUMER_GROUP_HEARTBEAT)
def mixed_protocols(talk):
    group = Group(talk)
    # Kafka's range assignor orders only static members.
    group.enter("consumer joins", "a", instance_id="a")
    group.join("another kind joins", protocol_type="connect")
    member = group.begin_join("classic joins a live group")()
    group.sync("classic syncs", member, 3)
    group.beat("classic waits", member, 3)
    group.beat("classic of an old generation", member, 2)
    group.heartbeat("consumer is told to revoke", "a", 2, [0, 1])
    group.heartbeat("consumer has revoked", "a", 2, [0])
    group.beat("classic is told to join", member, 3)
    group.join("classic joins again", member_id=member)
    group.sync("classic gets its partition", member, 3)
    group.commit("classic commits", member, 3)
    group.describe("both")


@script(CONSUMER_GROUP_HEARTBEAT)
def changing_protocol(talk):
    group = Group(talk)
    group.commit("offsets first", "", -1)
    group.enter("consumer takes over", "a")
    group = Group(talk, "second")
    group.enter("consumer begins", "a")
    group.commit("consumer commits", "a", 2)
    group.heartbeat("consumer ends", "a", -1)
    member = group.begin_join("classic takes over")()
    fetch_offsets(talk, "offsets stay", group.name, None)
    group.leave("classic leaves", (member, None))
    group.until("Empty")
    group.enter("consumer takes over again", "a")
    if talk.version(CONSUMER_GROUP_HEARTBEAT):
        group.enter("bad pattern", "b", subscribed_topic_regex="(")
        group.enter("pattern beyond RE2", "b", subscribed_topic_regex="(?=a)")
        group.enter("empty pattern", "b", subscribed_topic_regex="", subscribed_topic_names=None)


@script(CONSUMER_GROUP_DESCRIBE)
def changing_topics(talk):
    if not talk.version(CONSUMER_GROUP_HEARTBEAT):
        return
    group = Group(talk)
    member = {"group_id": group.name, "member_id": "a"}
    wishes = {"rebalance_timeout_ms": 60_000, "subscribed_topic_regex": f"{talk.prefix}-gr.*"}
    epoch = talk.quietly(
        CONSUMER_GROUP_HEARTBEAT, **member, **wishes, topic_partitions=[]
    ).member_epoch

    def keep(reply):
        # Kafka resolves a pattern in the background, which may take it more epochs.
        [found] = reply.groups
        found.group_epoch = found.assignment_epoch = found.members[0].member_epoch = 0

    def settle(label, partitions):
        def has_all():
            nonlocal epoch
            epoch = talk.quietly(
                CONSUMER_GROUP_HEARTBEAT, **member, member_epoch=epoch
            ).member_epoch
            [found] = talk.quietly(CONSUMER_GROUP_DESCRIBE, group_ids=[group.name]).groups
            assigned = found.members[0].assignment.topic_partitions
            return (
                found.group_state == "Stable"
                and sum(len(each.partitions) for each in assigned) == partitions
            )

        wait_for(has_all, f"{partitions} partitions")
        talk.ask(label, CONSUMER_GROUP_DESCRIBE, group_ids=[group.name], keep=keep)

    settle("pattern", 2)
    delete_offsets(talk, "delete offsets that match", group.name, group.topic, 0)
    wider = {"name": group.topic["name"], "count": 3, "assignments": None}
    talk.quietly(CREATE_PARTITIONS, topics=[wider], timeout_ms=9000)
    settle("widened", 3)
