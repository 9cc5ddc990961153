"""What members and producers are told after their time has run out."""

from floodmark.protocol.messages import (
    ADD_OFFSETS_TO_TXN,
    DESCRIBE_GROUPS,
    DESCRIBE_TRANSACTIONS,
    END_TXN,
    HEARTBEAT,
)
from tests.support.dialogues import classic
from tests.support.dialogues.dialogue import script
from tests.support.dialogues.transactions import Producer


@script(HEARTBEAT)
def late_members(talk):
    group = classic.Group(talk)
    # A static member joins in one step, so its short session cannot end in between.
    static = {"group_instance_id": "one"}
    silent = group.join("silent joins", session_timeout_ms=100, **static).member_id
    group.until("Empty")
    group.beat("heartbeat after the session", silent, 1, **static)
    group.commit("commit after the session", silent, 1)
    group.join("join after the session", member_id=silent, **static)
    idle = group.begin_join("idle leader joins", rebalance_timeout_ms=100)()
    group.until("Empty")
    group.sync("sync after the timeout", idle, 3, idle)
    talk.ask("describe", DESCRIBE_GROUPS, groups=[group.name])


@script(END_TXN)
def late_transactions(talk):
    producer = Producer(talk)

    def run_out(label):
        producer.initialise(label, transaction_timeout_ms=1)
        talk.quietly(ADD_OFFSETS_TO_TXN, **producer.identity(group_id=producer.group))
        talk.until(
            lambda reply: reply.transaction_states[0].transaction_state == "CompleteAbort",
            DESCRIBE_TRANSACTIONS,
            transactional_ids=[producer.name],
        )

    run_out("start")
    late = producer.identity()
    producer.describe("describe")
    producer.add("late add", 0)
    producer.write("late write")
    producer.commit_offset("late offset")
    producer.end("late commit", True)
    producer.initialise("recover", **late)
    producer.describe("recovered")
    run_out("start again")
    producer.end("late abort", False)
