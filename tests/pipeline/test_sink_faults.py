"""The sink when tasks, brokers and checkpoints fail it. `test_kills.py` kills the driver."""

import shutil
from dataclasses import dataclass

import pytest
from confluent_kafka.admin import NewPartitions
from pyspark.errors import StreamingQueryException

from floodmark import FloodmarkError, pipeline
from floodmark.admin.coordinators import Refused
from floodmark.pipeline.checkpoint.store import Checkpoint
from floodmark.pipeline.location import Location
from floodmark.pipeline.sinks.topic import sink as topic_sink
from floodmark.pipeline.sinks.topic.transaction import Transactions
from floodmark.pipeline.topic import Topic
from floodmark.protocol.errors import ErrorCode
from tests.support.pipeline import (
    administer,
    column,
    delete_before,
    fail_once,
    lag,
    messages,
    objects,
    produce,
)


def test_a_task_that_dies_after_sending_doubles_nothing(spark, servers, name, monkeypatch):
    real, made = topic_sink.Sender, []

    def dying(sender):
        def send(tables):
            list(sender(tables))
            raise OSError("the task's machine has failed")

        return send

    def first_one_dies(*arguments):
        made.append(real(*arguments))
        return dying(made[0]) if len(made) == 1 else made[-1]

    monkeypatch.setattr(topic_sink, "Sender", first_one_dies)
    assert pipeline.write(spark.range(1000), name, partitions=3) == 1000
    assert column(servers, name, "id") == list(range(1000))
    assert len(messages(servers, name, "read_uncommitted")) > 1000


@pytest.mark.parametrize("got_through", [True, False])
def test_a_commit_of_unknown_outcome_is_looked_up(spark, servers, name, monkeypatch, got_through):
    refusal = Refused("EndTxn", ErrorCode.UNKNOWN_SERVER_ERROR)
    fail_once(monkeypatch, Transactions, "commit", refusal, after=got_through)
    assert pipeline.write(spark.range(3), name) == 3
    assert column(servers, name, "id") == [0, 1, 2]
    assert len(messages(servers, name, "read_uncommitted")) == (3 if got_through else 6)


def test_a_run_that_is_taken_over_stops(spark, servers, name, monkeypatch):
    mark = Transactions.mark

    def after_a_rival(self, batch):
        Transactions(Topic.existing(servers, name), self.producer.transactional_id, "-").take_over()
        mark(self, batch)

    monkeypatch.setattr(Transactions, "mark", after_a_rival)
    with pytest.raises(FloodmarkError, match="another run of this job has taken over"):
        pipeline.write(spark.range(3), name)
    assert objects(servers, name) == []


@dataclass
class Counting:
    """A stateful query: how many records have each remainder."""

    spark: object
    servers: str
    source: str
    checkpoint: object

    def add(self, numbers, partition=0):
        produce(self.servers, self.source, [{"n": number} for number in numbers], partition)

    def run(self, **options):
        stream = pipeline.read_stream(self.spark, self.source, schema="n INT", options=options)
        counts = stream.selectExpr("n % 2 AS odd").groupBy("odd").count()
        pipeline.write_stream(
            counts,
            self.output,
            checkpoint=self.checkpoint,
            output_mode="update",
            available_now=True,
        ).awaitTermination()

    @property
    def output(self):
        return f"{self.source}-counts"

    def counts(self):
        return [row["count"] for row in objects(self.servers, self.output)]

    def expire_marker(self):
        facts = Checkpoint.find(Location.of(self.spark, self.checkpoint), {}, [])
        administer(self.servers, "delete_consumer_groups", [f"floodmark-sink-{facts.id}"])


@pytest.fixture
def job(spark, cluster, servers, name, tmp_path):
    cluster.create_topic(name)
    job = Counting(spark, servers, name, tmp_path / "checkpoint")
    job.add([0, 2])
    return job


def test_a_batch_that_arrived_advances_the_state_and_is_not_sent_again(job, monkeypatch):
    fail_once(monkeypatch, topic_sink.TopicSink, "write", OSError("the driver dies"))
    with pytest.raises(StreamingQueryException, match="the driver dies"):
        job.run()
    administer(job.servers, "create_partitions", [NewPartitions(job.source, 2)])
    job.add([4], partition=1)
    job.run()
    assert job.counts() == [2, 3]
    assert lag(job.servers, f"floodmark-{job.output}", job.source) == 0
    job.add([6, 8])
    assert lag(job.servers, f"floodmark-{job.output}", job.source) == 2


def test_an_expired_marker_stops_only_a_job_with_a_batch_in_doubt(job, monkeypatch):
    job.run()
    job.expire_marker()
    job.add([4])
    fail_once(monkeypatch, topic_sink.TopicSink, "write", OSError("the driver dies"))
    with pytest.raises(StreamingQueryException, match="the driver dies"):
        job.run()
    job.expire_marker()
    with pytest.raises(FloodmarkError, match=r"has expired .* create the empty file .*/skip-1"):
        job.run()
    (job.checkpoint / "skip-1").touch()
    job.run()
    assert job.counts() == [2, 3]
    assert not (job.checkpoint / "skip-1").exists()


def test_what_no_longer_belongs_together_is_refused(job, cluster, tmp_path):
    job.run()
    shutil.copytree(job.checkpoint, tmp_path / "old")
    job.add([4, 6])
    delete_before(job.servers, job.source, 3)
    with pytest.raises(FloodmarkError, match=r"offsets 2 to 2 of .*-0 were deleted"):
        job.run()
    with pytest.warns(UserWarning, match="were deleted"):
        job.run(failOnDataLoss="false")
    assert job.counts() == [2, 3]

    job.checkpoint.rename(tmp_path / "newest")
    with pytest.raises(FloodmarkError, match=r"holds 2 batches .* knows of 0: it was deleted"):
        job.run()
    job.checkpoint = tmp_path / "old"
    with pytest.raises(FloodmarkError, match=r"knows of 1: .* an old copy"):
        job.run(failOnDataLoss="false")
    job.checkpoint = tmp_path
    with pytest.raises(FloodmarkError, match="is no checkpoint of Floodmark's"):
        job.run()

    job.checkpoint = tmp_path / "newest"
    assert job.counts() == [2, 3]
    administer(job.servers, "delete_topics", [job.output])
    with pytest.raises(FloodmarkError, match=f"topic {job.output} is not the one that checkpoint"):
        job.run()
