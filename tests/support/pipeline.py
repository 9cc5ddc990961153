"""Another client's view of the topics that the pipeline reads and writes."""

import json
from contextlib import closing, contextmanager

from confluent_kafka import Consumer, KafkaError, Producer, TopicPartition
from confluent_kafka.admin import AdminClient

from floodmark.pipeline.progress import Progress


def produce(servers, topic, values, partition=0):
    """Values that are not bytes or None go as JSON."""
    producer = Producer({"bootstrap.servers": servers, "enable.idempotence": False})
    for value in values:
        encoded = value if value is None or isinstance(value, bytes) else json.dumps(value)
        producer.produce(topic, encoded, partition=partition)
    assert producer.flush(30) == 0


@contextmanager
def open_transaction(servers, topic, value):
    """The transaction is aborted when the block ends."""
    producer = Producer({"bootstrap.servers": servers, "transactional.id": f"slow-{topic}"})
    producer.init_transactions(30)
    producer.begin_transaction()
    producer.produce(topic, json.dumps(value), partition=0)
    assert producer.flush(30) == 0
    yield
    producer.abort_transaction(30)


def consumer(servers, group="-", isolation="read_committed"):
    settings = {
        "bootstrap.servers": servers,
        "group.id": group,
        "enable.auto.commit": False,
        "enable.partition.eof": True,
        "fetch.wait.max.ms": 10,
        "fetch.queue.backoff.ms": 10,
        "auto.offset.reset": "earliest",
        "check.crcs": True,
        "isolation.level": isolation,
    }
    return closing(Consumer(settings))


def each_message(servers, topic, isolation="read_committed"):
    with consumer(servers, isolation=isolation) as reader:
        unfinished = set(reader.list_topics(topic, 30).topics[topic].partitions)
        reader.assign([TopicPartition(topic, index, -2) for index in unfinished])
        while unfinished:
            for message in reader.consume(10_000, 0.02):
                if message.error() is None:
                    yield message
                else:
                    assert message.error().code() == KafkaError._PARTITION_EOF
                    unfinished.discard(message.partition())


def messages(servers, topic, isolation="read_committed"):
    return list(each_message(servers, topic, isolation))


def objects(servers, topic):
    return [json.loads(message.value()) for message in each_message(servers, topic)]


def column(servers, topic, name):
    return sorted(row[name] for row in objects(servers, topic))


def lag(servers, group, topic):
    with consumer(servers, group) as reader:
        indexes = reader.list_topics(topic, 30).topics[topic].partitions
        committed = reader.committed([TopicPartition(topic, index) for index in indexes], 30)
        assert all(each.offset >= 0 for each in committed)
        return sum(reader.get_watermark_offsets(each, 30)[1] - each.offset for each in committed)


def administer(servers, method, *arguments):
    client = AdminClient({"bootstrap.servers": servers})
    for future in getattr(client, method)(*arguments).values():
        future.result(30)


def delete_before(servers, topic, offset):
    administer(servers, "delete_records", [TopicPartition(topic, 0, offset)])


def run_job(job, spark):
    progress = Progress()
    job.run(spark, progress)
    return progress


class Crash(BaseException):
    """Stands for the driver's death, so nothing may catch it and go on."""


def fail_once(monkeypatch, owner, method, error, *, after=True):
    """Make the next call raise, before or after it has done its work."""
    original = getattr(owner, method)

    def failing(*arguments, **keywords):
        monkeypatch.setattr(owner, method, original)
        if after:
            original(*arguments, **keywords)
        raise error

    monkeypatch.setattr(owner, method, failing)
