"""Transactions. The second protocol is that of the newest versions, the first of older ones."""

from floodmark.protocol.batch import TRANSACTIONAL
from floodmark.protocol.messages import (
    ADD_OFFSETS_TO_TXN,
    ADD_PARTITIONS_TO_TXN,
    DESCRIBE_TRANSACTIONS,
    END_TXN,
    INIT_PRODUCER_ID,
    LIST_TRANSACTIONS,
    TXN_OFFSET_COMMIT,
    WRITE_TXN_MARKERS,
)
from tests.support.dialogues import classic, consumer
from tests.support.dialogues.data import (
    UNKNOWN_TOPIC,
    describe_producers,
    fetch,
    list_offsets,
    produce,
    records,
)
from tests.support.dialogues.dialogue import script
from tests.support.dialogues.offsets import fetch_offsets


class Producer:
    def __init__(self, talk):
        talk.until_coordinators_load()
        self.talk, self.name, self.topic = talk, talk.name("producer"), talk.topic()
        self.group = talk.name("group")
        self.id, self.epoch, self.sequence = 10**9, 0, 0

    def identity(self, **changes):
        return {
            "transactional_id": self.name,
            "producer_id": self.id,
            "producer_epoch": self.epoch,
        } | changes

    def initialise(self, label, **fields):
        wishes = {"transactional_id": self.name, "transaction_timeout_ms": 60_000}
        self._adopt(self.talk.ask(label, INIT_PRODUCER_ID, **wishes | fields))

    def add(self, label, *indexes, topic=None, verify_only=False, **changes):
        topics = [{"name": (topic or self.topic)["name"], "partitions": indexes}]
        wanted = self.identity(topics=topics, **changes)
        older = {f"v3and_below_{name}": value for name, value in wanted.items()}
        self.talk.ask(
            label,
            ADD_PARTITIONS_TO_TXN,
            transactions=[wanted | {"verify_only": verify_only}],
            **older,
        )

    def write(self, label, index=0, attributes=TRANSACTIONAL, **changes):
        producer = self.identity(base_sequence=0 if index else self.sequence) | changes
        name = producer.pop("transactional_id")
        batch = records(b"a", attributes=attributes, **producer)
        reply = produce(self.talk, label, self.topic, batch, index, transactional_id=name)
        if reply and not (index or changes or reply.responses[0].partition_responses[0].error_code):
            self.sequence += 1

    def add_offsets(self, label, **changes):
        self.talk.ask(label, ADD_OFFSETS_TO_TXN, **self.identity(group_id=self.group) | changes)

    def commit_offset(self, label, offset=1, topic=None, **changes):
        partitions = [
            {"committed_offset": offset, "committed_leader_epoch": 0, "committed_metadata": "m"},
            {"partition_index": 9},
        ]
        topics = [(topic or self.topic) | {"partitions": partitions}]
        self.talk.ask(
            label, TXN_OFFSET_COMMIT, **self.identity(group_id=self.group, topics=topics) | changes
        )

    def end(self, label, committed, **changes):
        self._adopt(self.talk.ask(label, END_TXN, **self.identity(committed=committed, **changes)))

    def describe(self, label):
        def keep(reply):
            # Which partition of the offsets topic holds the group depends on its name.
            for topic in reply.transaction_states[0].topics:
                if topic.topic == "__consumer_offsets":
                    topic.partitions = [len(topic.partitions)]

        self.talk.ask(label, DESCRIBE_TRANSACTIONS, transactional_ids=[self.name], keep=keep)

    def list(self, label, **filters):
        def keep(reply):
            reply.transaction_states = [
                each for each in reply.transaction_states if each.transactional_id == self.name
            ]

        self.talk.ask(label, LIST_TRANSACTIONS, keep=keep, **filters)

    def probe(self, state):
        self.describe(f"{state}: describe")
        describe_producers(self.talk, f"{state}: producers", self.topic, 0)
        fetch(self.talk, f"{state}: read committed", self.topic, isolation_level=1)
        list_offsets(
            self.talk, f"{state}: stable offset", self.topic, {"timestamp": -1}, isolation_level=1
        )

    def impostors(self, state):
        for who, changes in {
            "unknown name": {"transactional_id": "unknown"},
            "no name": {"transactional_id": ""},
            "wrong id": {"producer_id": self.id + 10**6},
            "later epoch": {"producer_epoch": self.epoch + 2},
            "older epoch": {"producer_epoch": 0},
        }.items():
            self.add(f"{state}: add with {who}", 1, **changes)
            self.add_offsets(f"{state}: add offsets with {who}", **changes)
            self.write(f"{state}: write with {who}", 1, **changes)
            self.commit_offset(f"{state}: offset with {who}", **changes)
            self.end(f"{state}: end with {who}", True, **changes)

    def _adopt(self, reply):
        granted = reply.producer_id, reply.producer_epoch
        if not reply.error_code and reply.producer_id >= 0 and granted != (self.id, self.epoch):
            self.id, self.epoch, self.sequence = *granted, 0
        self.talk.until(
            lambda reply: not reply.transaction_states[0].transaction_state.startswith("Prepare"),
            DESCRIBE_TRANSACTIONS,
            transactional_ids=[self.name],
        )


@script(INIT_PRODUCER_ID, ADD_PARTITIONS_TO_TXN, END_TXN, LIST_TRANSACTIONS, DESCRIBE_TRANSACTIONS)
def transactions(talk):
    producer = Producer(talk)
    producer.describe("describe an unknown id")
    talk.ask("describe an empty id", DESCRIBE_TRANSACTIONS, transactional_ids=[""])
    producer.initialise("empty id", transactional_id="")
    for timeout in (0, -1, 900_001):
        producer.initialise(f"timeout {timeout}", transaction_timeout_ms=timeout)
    for label in ("first", "second", "third"):
        producer.initialise(f"{label} start")
    producer.probe("empty")
    producer.impostors("empty")
    producer.end("commit nothing", True)
    producer.end("abort nothing", False)
    producer.describe("after aborting nothing")
    producer.add("add unknown partition", 0, 9)
    producer.add("add unknown topic", 0, topic=UNKNOWN_TOPIC)
    producer.add("verify what was not added", 0, verify_only=True)
    producer.write("write without adding")
    producer.add("add", 0)
    producer.add("add twice", 0, 0)
    producer.add("add nothing")
    producer.write("write")
    producer.write("retry", base_sequence=producer.sequence - 1)
    producer.write("gap", base_sequence=9)
    producer.write("write without a name", transactional_id=None)
    producer.write("write outside the transaction", attributes=0)
    producer.probe("open")
    producer.impostors("open")
    producer.list("list")
    producer.list("list by state", state_filters=["Ongoing", "Dead", "ongoing", "nonsense"])
    producer.list("list by an unknown state", state_filters=["nonsense"])
    producer.list("list by producer", producer_id_filters=[producer.id + 1])
    producer.list("list by duration", duration_filter=10**7)
    for label, pattern in {
        "all": ".*producer",
        "part": "producer",
        "empty": "",
        "bad": "(",
    }.items():
        producer.list(f"list by pattern: {label}", transactional_id_pattern=pattern)
    before = {"producer_epoch": producer.epoch}
    producer.end("commit", True)
    producer.probe("committed")
    producer.end("commit retried", True, **before)
    producer.end("abort after the commit", False, **before)
    producer.end("commit nothing after a commit", True)
    producer.add("add again", 0)
    producer.write("write again")
    before = {"producer_epoch": producer.epoch}
    producer.end("abort", False)
    producer.probe("aborted")
    fetch(talk, "read uncommitted", producer.topic)
    producer.end("abort retried", False, **before)
    producer.end("commit after the abort", True, **before)
    producer.end("abort nothing after an abort", False)
    producer.write("late write", base_sequence=producer.sequence, **before)


@script(INIT_PRODUCER_ID, WRITE_TXN_MARKERS)
def fencing(talk):
    producer = Producer(talk)
    producer.initialise("unknown name with an id", producer_id=5, producer_epoch=5)
    first = producer.identity()
    producer.initialise("raise the epoch", **first)
    producer.initialise("raise retried", **first)
    producer.initialise("raise a later epoch", **producer.identity(producer_epoch=9))
    producer.initialise("raise another id", **producer.identity(producer_id=10**8))
    producer.add("add", 0)
    producer.write("write")
    fenced = producer.identity()
    producer.initialise("take over")
    producer.probe("taken over")
    producer.write("fenced write", base_sequence=1, **fenced)
    producer.add("fenced add", 0, **fenced)
    producer.end("fenced commit", True, **fenced)
    producer.end("fenced abort", False, **fenced)
    producer.initialise("fenced raise", **fenced)
    producer.add("add again", 0)
    producer.write("write again")

    def abort(label, topic=producer.topic, **changes):
        topics = [{"name": topic["name"], "partition_indexes": [0, 9]}]
        marker = {"producer_id": producer.id, "producer_epoch": producer.epoch, "topics": topics}
        talk.ask(label, WRITE_TXN_MARKERS, markers=[marker | changes])

    abort("marker for an unknown topic", UNKNOWN_TOPIC)
    abort("marker of an old epoch", producer_epoch=0)
    abort("marker of an old coordinator", coordinator_epoch=-1)
    abort("marker that should raise the epoch", transaction_version=2)
    abort("marker")
    producer.probe("aborted by an operator")
    producer.initialise("raise with a transaction open", **producer.identity())
    producer.describe("raised")


@script(ADD_OFFSETS_TO_TXN, TXN_OFFSET_COMMIT)
def offsets_in_transactions(talk):
    producer = Producer(talk)
    producer.initialise("start")

    def probe(state):
        fetch_offsets(talk, f"{state}: fetch", producer.group, producer.topic)
        fetch_offsets(talk, f"{state}: stable", producer.group, producer.topic, require_stable=True)
        fetch_offsets(talk, f"{state}: all stable", producer.group, None, require_stable=True)

    producer.commit_offset("without adding")
    for committed in (True, False):
        producer.add_offsets(f"add before {committed}")
        producer.commit_offset(f"offset before {committed}", 5 + committed)
        probe(f"before {committed}")
        producer.describe(f"describe before {committed}")
        producer.end(f"end {committed}", committed)
        probe(f"after {committed}")
    producer.add_offsets("add the empty group id", group_id="")
    producer.commit_offset("empty group id", group_id="")
    producer.add_offsets("add")
    producer.commit_offset("unknown topic", topic=UNKNOWN_TOPIC)
    unknown = {"group_id": talk.name("unknown")}
    producer.add_offsets("add an unknown group", **unknown)
    producer.commit_offset(
        "generation of an unknown group", **unknown, generation_id_or_member_epoch=1
    )

    old, new = classic.Group(talk, "classic"), consumer.Group(talk, "consumer")
    members = {
        "classic": (old.name, old.begin_join("classic joins")(), 1),
        "consumer": (new.name, "a", new.enter("consumer joins", "a").member_epoch),
    }
    for kind, (group, member_id, generation) in members.items():
        producer.add_offsets(f"add {kind}", group_id=group)
        for who, (claimed_id, claimed, instance) in {
            "member": (member_id, generation, None),
            "stale member": (member_id, generation + 1, None),
            "member without a generation": (member_id, -1, None),
            "generation alone": ("", generation, None),
            "wrong instance": (member_id, generation, "one"),
            "stranger": ("who", generation, None),
            "nobody": ("", -1, None),
        }.items():
            producer.commit_offset(
                f"{kind}: {who}",
                group_id=group,
                member_id=claimed_id,
                generation_id_or_member_epoch=claimed,
                group_instance_id=instance,
            )
    producer.end("end", False)
