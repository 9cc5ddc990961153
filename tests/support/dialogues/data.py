"""Writing and reading records."""

from floodmark.protocol.batch import (
    CONTROL,
    HEADER_BYTES,
    LOG_APPEND_TIME,
    build_batch,
    read_header,
    with_records,
)
from floodmark.protocol.compression import Codec
from floodmark.protocol.messages import (
    DELETE_RECORDS,
    DESCRIBE_LOG_DIRS,
    DESCRIBE_PRODUCERS,
    FETCH,
    INIT_PRODUCER_ID,
    LIST_OFFSETS,
    OFFSET_FOR_LEADER_EPOCH,
    PRODUCE,
)
from tests.support.dialogues.dialogue import script
from tests.support.dialogues.replies import NOW, UNKNOWN_ID

UNKNOWN_TOPIC = {"name": "unknown", "topic_id": UNKNOWN_ID}


def records(*values, timestamp=NOW, codec=Codec.NONE, **fields):
    plain = build_batch(values, timestamp, **fields)
    return bytes(with_records(read_header(plain), plain[HEADER_BYTES:], codec))


def produce(talk, label, topic, batch, index=0, **fields):
    data = [topic | {"partition_data": [{"index": index, "records": batch}]}]
    return talk.ask(label, PRODUCE, **{"acks": -1, "timeout_ms": 9000, "topic_data": data} | fields)


def fetch(talk, label, topic, wanted=None, **fields):
    partitions = [{"partition_max_bytes": 2**20} | (wanted or {})]
    topics = [{"topic": topic["name"], "topic_id": topic["topic_id"], "partitions": partitions}]
    return talk.ask(label, FETCH, **{"topics": topics} | fields)


def list_offsets(talk, label, topic, *wanted, **fields):
    topics = [{"name": topic["name"], "partitions": wanted}]
    return talk.ask(label, LIST_OFFSETS, replica_id=-1, topics=topics, **fields)


def describe_producers(talk, label, topic, *indexes):
    topics = [{"name": topic["name"], "partition_indexes": indexes}]
    return talk.ask(label, DESCRIBE_PRODUCERS, topics=topics)


@script(PRODUCE)
def writing(talk):
    topic, good = talk.topic(settings={"max.message.bytes": "1000"}), records(b"a", b"b")
    produce(talk, "plain", topic, good)
    produce(talk, "acks 1", topic, good, acks=1)
    produce(talk, "acks 2", topic, good, acks=2)
    produce(talk, "acks 2 to an unknown topic", UNKNOWN_TOPIC, good, acks=2)
    produce(talk, "acks 0 to an unknown topic", UNKNOWN_TOPIC, good, acks=0)
    produce(talk, "unknown topic", UNKNOWN_TOPIC, good)
    produce(talk, "unnamed topic", {}, good)
    produce(talk, "unknown partition", topic, good, 9)
    produce(talk, "negative partition", topic, good, -1)
    produce(talk, "no topics", topic, good, topic_data=[])
    produce(talk, "no bytes", topic, b"")
    produce(talk, "no records", topic, records())
    produce(talk, "two batches", topic, good + good)
    produce(talk, "cut short", topic, good[:-3])
    produce(talk, "wrong checksum", topic, good[:-2] + b"z\0")
    produce(talk, "too large", topic, records(bytes(2000)))
    produce(talk, "control batch", topic, records(b"a", attributes=CONTROL))
    produce(talk, "far future", topic, records(b"a", timestamp=NOW + 10**9))
    produce(talk, "no timestamp", topic, records(b"a", timestamp=-1))
    for codec in Codec:
        produce(talk, f"codec {codec.name}", topic, records(b"a", None, b"", codec=codec), 1)
    fetch(talk, "what was stored", topic)
    fetch(talk, "what was compressed", topic, {"partition": 1})
    produce(talk, "client claims append time", topic, records(b"a", attributes=LOG_APPEND_TIME))
    settings = {"cleanup.policy": "compact", "message.timestamp.type": "LogAppendTime"}
    compacted = talk.topic("compacted", 1, settings)
    produce(talk, "no key for a compacted topic", compacted, good)
    produce(talk, "append time", compacted, records(b"a", keys=[b""]))
    topics = [{"name": compacted["name"], "partitions": [{"offset": 1}]}]
    talk.ask("delete from a compacted topic", DELETE_RECORDS, topics=topics, timeout_ms=9000)


@script(INIT_PRODUCER_ID, DESCRIBE_PRODUCERS)
def idempotence(talk):
    talk.until_coordinators_load()
    topic = talk.topic()
    producer_id = talk.ask("new id", INIT_PRODUCER_ID, transactional_id=None).producer_id

    def write(label, sequence, epoch=0, index=0, count=1):
        producer = {"producer_id": producer_id, "producer_epoch": epoch, "base_sequence": sequence}
        produce(talk, label, topic, records(*[b"a"] * count, **producer), index)

    for sequence in range(6):
        write(f"sequence {sequence}", sequence)
    write("retry of the last", 5)
    write("retry within the window", 1)
    write("retry beyond the window", 0)
    write("retry of another length", 5, count=2)
    write("gap", 8)
    write("negative sequence", -1)
    write("new epoch not from zero", 6, 1)
    write("new epoch", 0, 1)
    write("old epoch", 6)
    describe_producers(talk, "producers", topic, 0, 1, 9)
    describe_producers(talk, "producers of an unknown topic", UNKNOWN_TOPIC, 0)
    describe_producers(talk, "producers of an invalid topic", {"name": "a b"}, 0)
    write("unknown producer not from zero on an empty log", 7, index=1)
    again = {"transactional_id": None, "producer_id": producer_id}
    talk.ask("new id for an old one", INIT_PRODUCER_ID, **again, producer_epoch=0)
    talk.ask("id without an epoch", INIT_PRODUCER_ID, **again)


@script(FETCH, LIST_OFFSETS, OFFSET_FOR_LEADER_EPOCH, DELETE_RECORDS, DESCRIBE_LOG_DIRS)
def reading(talk):
    topic = talk.topic()
    for step in (0, 20, 10):
        produce(talk, f"write at {step}", topic, records(b"a", b"b", timestamp=NOW + step))
    for offset in (0, 3, 6, 7, -1):
        fetch(talk, f"from {offset}", topic, {"fetch_offset": offset})
    for index in (1, 9, -1):
        fetch(talk, f"partition {index}", topic, {"partition": index})
    for epoch in (0, 1, -2):
        fetch(talk, f"leader epoch {epoch}", topic, {"current_leader_epoch": epoch})
    fetch(talk, "diverged", topic, {"fetch_offset": 9, "last_fetched_epoch": 0})
    fetch(talk, "from a later epoch", topic, {"fetch_offset": 2, "last_fetched_epoch": 3})
    fetch(talk, "unknown topic", UNKNOWN_TOPIC)
    fetch(talk, "no topics", topic, topics=[])
    fetch(talk, "one byte a partition", topic, {"partition_max_bytes": 1})
    fetch(talk, "no bytes a partition", topic, {"partition_max_bytes": 0})
    fetch(talk, "one byte in all", topic, max_bytes=1)
    fetch(talk, "committed", topic, isolation_level=1)
    fetch(talk, "committed beyond the end", topic, {"fetch_offset": 7}, isolation_level=1)
    fetch(talk, "unknown session", topic, session_id=12345, session_epoch=1)
    session = {
        "session_id": fetch(
            talk, "new session", topic, {"fetch_offset": 6}, session_epoch=0
        ).session_id
    }
    fetch(talk, "nothing new", topic, topics=[], session_epoch=1, **session)
    fetch(talk, "wrong session epoch", topic, topics=[], session_epoch=7, **session)
    fetch(talk, "back in a session", topic, {"fetch_offset": 4}, session_epoch=2, **session)
    fetch(talk, "end of the session", topic, **session)

    for timestamp in (*range(-7, 1), NOW + 5, NOW + 21):
        label = f"time {timestamp - NOW:+} ms" if timestamp > 0 else f"time {timestamp}"
        wanted = [{"partition_index": index, "timestamp": timestamp} for index in (0, 1, 9)]
        list_offsets(talk, label, topic, *wanted)
    list_offsets(talk, "offsets asked twice", topic, {"timestamp": -1}, {"timestamp": -2})
    list_offsets(talk, "offsets in a later epoch", topic, {"current_leader_epoch": 1})
    list_offsets(talk, "offsets of an unknown topic", UNKNOWN_TOPIC, {})

    for epoch, current in ((0, -1), (-1, -1), (1, -1), (0, 1)):
        wanted = [
            {"partition": index, "leader_epoch": epoch, "current_leader_epoch": current}
            for index in (0, 1, 9)
        ]
        topics = [{"topic": name, "partitions": wanted} for name in (topic["name"], "unknown")]
        talk.ask(f"end of epoch {epoch} in {current}", OFFSET_FOR_LEADER_EPOCH, topics=topics)

    def keep(reply):
        for each in reply.results:
            each.topics = [one for one in each.topics if one.name == topic["name"]]

    asked = [{"topic": name, "partitions": [0, 9]} for name in (topic["name"], "unknown")]
    talk.ask("some sizes", DESCRIBE_LOG_DIRS, topics=asked)
    talk.ask("no sizes", DESCRIBE_LOG_DIRS, topics=[])
    talk.ask("all sizes", DESCRIBE_LOG_DIRS, topics=None, keep=keep)

    for offset in (3, 1, 7, -2, -1):
        wanted = [{"partition_index": index, "offset": offset} for index in (0, 9)]
        topics = [{"name": name, "partitions": wanted} for name in (topic["name"], "unknown")]
        talk.ask(f"delete before {offset}", DELETE_RECORDS, topics=topics, timeout_ms=9000)
        fetch(talk, f"read after deleting before {offset}", topic, {"fetch_offset": 2})
        list_offsets(talk, f"start after deleting before {offset}", topic, {"timestamp": -2})
        list_offsets(talk, f"time after deleting before {offset}", topic, {"timestamp": 0})
