"""The sink when tasks, brokers and checkpoints fail it. `test_kills.py` kills the driver."""

import shutil
from dataclasses import astuple, dataclass
from functools import partial

import pytest
from confluent_kafka.admin import NewPartitions
from pyspark.errors import StreamingQueryException

from floodmark import FloodmarkError, pipeline
from floodmark.admin.admin_client import Admin
from floodmark.admin.groups import all_groups
from floodmark.client.errors import BrokerError
from floodmark.pipeline.sinks.topic import packed, transaction
from floodmark.pipeline.sinks.topic.markers import (
    COMMITS_TOPIC,
    GroupMarker,
    TopicMarker,
    create_commits_topic,
    markers_of,
)
from floodmark.pipeline.sinks.topic.sink import TopicSink
from floodmark.pipeline.sinks.topic.transaction import Transactions
from floodmark.pipeline.topic import Topic
from floodmark.protocol.errors import ErrorCode
from tests.support.operator import Operator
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
from tools.rig import Rig, wait_for


def test_a_task_that_dies_after_sending_doubles_nothing(spark, servers, name, monkeypatch):
    real, made = packed.Sender, []

    def dying(sender):
        def send(tables):
            list(sender(tables))
            raise OSError("the task's machine has failed")

        return send

    def first_one_dies(*arguments):
        made.append(real(*arguments))
        return dying(made[0]) if len(made) == 1 else made[-1]

    monkeypatch.setattr(packed, "Sender", first_one_dies)
    assert pipeline.write(spark.range(1000), name, partitions=3) == 1000
    assert column(servers, name, "id") == list(range(1000))
    assert len(messages(servers, name, "read_uncommitted")) > 1000


@pytest.mark.parametrize("got_through", [True, False])
def test_a_commit_of_unknown_outcome_is_looked_up(spark, servers, name, monkeypatch, got_through):
    refusal = BrokerError("EndTxn", ErrorCode.UNKNOWN_SERVER_ERROR)
    fail_once(monkeypatch, Transactions, "commit", refusal, after=got_through)
    assert pipeline.write(spark.range(3), name) == 3
    assert column(servers, name, "id") == [0, 1, 2]
    assert len(messages(servers, name, "read_uncommitted")) == (3 if got_through else 6)


def test_a_run_that_is_taken_over_stops(spark, servers, name, monkeypatch):
    write = GroupMarker.write

    def after_a_rival(self, ours, batches):
        Transactions(Topic.existing(servers, name), ours.producer.transactional_id).take_over()
        write(self, ours, batches)

    monkeypatch.setattr(GroupMarker, "write", after_a_rival)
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

    def run(self, new_job=False, **options):
        stream = pipeline.read_stream(self.spark, self.source, schema="n INT", options=options)
        counts = stream.selectExpr("n % 2 AS odd").groupBy("odd").count()
        pipeline.write_stream(
            counts,
            self.output,
            checkpoint=self.checkpoint,
            output_mode="update",
            available_now=True,
            new_job=new_job,
        ).awaitTermination()

    @property
    def output(self):
        return f"{self.source}-counts"

    def counts(self):
        return [row["count"] for row in objects(self.servers, self.output)]

    def delete_marker(self):
        administer(self.servers, "delete_topics", [COMMITS_TOPIC])
        wait_for(lambda: Topic.find(self.servers, COMMITS_TOPIC) is None, "the topic to go")

    def expire_all_groups(self):
        with Admin(self.servers) as admin:
            groups = [astuple(each)[0] for each in admin.run(all_groups(admin.connections))]
        administer(self.servers, "delete_consumer_groups", groups)


@pytest.fixture
def job(spark, cluster, servers, name, tmp_path):
    cluster.create_topic(name)
    job = Counting(spark, servers, name, tmp_path / "checkpoint")
    job.add([0, 2])
    return job


def test_a_batch_that_arrived_advances_the_state_and_is_not_sent_again(job, monkeypatch):
    fail_once(monkeypatch, TopicSink, "_commit", OSError("the driver dies"))
    with pytest.raises(StreamingQueryException, match="the driver dies"):
        job.run()
    administer(job.servers, "create_partitions", [NewPartitions(job.source, 2)])
    job.add([4], partition=1)
    job.run()
    assert job.counts() == [2, 3]
    assert lag(job.servers, f"floodmark-{job.output}", job.source) == 0
    job.add([6, 8])
    assert lag(job.servers, f"floodmark-{job.output}", job.source) == 2


def test_a_job_whose_marker_is_gone_stops_until_it_is_told_how_to_go_on(job, monkeypatch):
    job.run()
    job.delete_marker()
    with pytest.raises(FloodmarkError, match=r"restored from a backup.* file .*/resend-1"):
        job.run()
    (job.checkpoint / "resend-1").touch()
    job.add([4])
    fail_once(monkeypatch, TopicSink, "_commit", OSError("the driver dies"))
    with pytest.raises(StreamingQueryException, match="the driver dies"):
        job.run()
    job.delete_marker()
    with pytest.raises(FloodmarkError, match=r"is gone.* create the empty file .*/skip-1"):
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
    with pytest.raises(FloodmarkError, match="Either that checkpoint was deleted"):
        job.run()
    job.checkpoint = tmp_path / "old"
    with pytest.raises(FloodmarkError, match=r"knows of 1: it is an old copy"):
        job.run(failOnDataLoss="false")
    job.checkpoint = tmp_path
    with pytest.raises(FloodmarkError, match="is no checkpoint of Floodmark's"):
        job.run()

    job.checkpoint = tmp_path / "newest"
    assert job.counts() == [2, 3]
    administer(job.servers, "delete_topics", [job.output])
    with pytest.raises(FloodmarkError, match=f"topic {job.output} is not the one that checkpoint"):
        job.run()


def test_the_marker_outlasts_every_group(job, monkeypatch):
    job.run()
    job.add([4])
    fail_once(monkeypatch, TopicSink, "_commit", OSError("the driver dies"))
    with pytest.raises(StreamingQueryException, match="the driver dies"):
        job.run()
    job.expire_all_groups()
    job.run()
    assert job.counts() == [2, 3]
    job.expire_all_groups()
    shutil.rmtree(job.checkpoint)
    with pytest.raises(FloodmarkError, match="Either that checkpoint was deleted"):
        job.run()


def test_two_hosts_with_one_path_are_two_jobs(spark, servers, name, tmp_path):
    def write(host, first, **more):
        """Each host has its own folder at the path."""
        (tmp_path / host).mkdir(exist_ok=True)
        (tmp_path / host).rename(tmp_path / "state")
        try:
            rows = spark.range(first, first + 2)
            return pipeline.write(rows, name, checkpoint=tmp_path / "state", **more)
        finally:
            (tmp_path / "state").rename(tmp_path / host)

    assert write("one", 0) == 2
    with pytest.raises(FloodmarkError, match=r"was deleted.* another host.* --new-job"):
        write("two", 2)
    assert [write("two", 2, new_job=True), write("two", 2, new_job=True)] == [2, 0]
    assert write("one", 0) == 0
    assert column(servers, name, "id") == [0, 1, 2, 3]


def test_a_marker_is_read_past_another_jobs_open_transaction(cluster, servers, name):
    cluster.create_topic(name)
    topic = Topic.existing(servers, name)
    create_commits_topic(topic)
    killed, ours = Transactions(topic, f"{name}-1"), Transactions(topic, f"{name}-2")
    for job_id, holder in (("killed", killed), ("ours", ours)):
        holder.take_over()
        TopicMarker(topic, job_id, "-").write(holder, 1)
    ours.commit()
    ours.finish()
    TopicMarker(topic, "ours", "-").write(ours, 2)
    ours.abort()
    assert markers_of(topic) == {"ours": {"batches": 1, "checkpoint": "-"}}
    killed.abort()


def test_a_jobs_group_cannot_be_reset(job):
    job.run()
    reset = ("groups", "reset", f"floodmark-{job.output}", "--to", "earliest")
    assert f"kept in its checkpoint, {job.checkpoint}" in Operator(job.servers)(*reset, status=1)
    assert lag(job.servers, f"floodmark-{job.output}", job.source) == 0


@pytest.mark.parametrize("limit_ms", [45_000, 1_000])
def test_a_batch_that_outlasts_its_transaction_gets_a_longer_one(spark, monkeypatch, limit_ms):
    monkeypatch.setattr(transaction, "FIRST_TRANSACTION_TIMEOUT_MS", 1_000)
    send, timeouts = packed.PackedBatch.send, []
    settings = {
        "transaction.max.timeout.ms": limit_ms,
        "transaction.abort.timed.out.transaction.cleanup.interval.ms": 100,
    }

    def slowly(self, transactions):
        timeouts.append(transactions.timeout_ms)
        rows = send(self, transactions)
        if transactions.timeout_ms < 10_000:
            offsets = partial(rig.admin.offsets, "slow")
            wait_for(lambda: offsets(committed=True) == offsets(), "the transaction to time out")
        return rows

    monkeypatch.setattr(packed.PackedBatch, "send", slowly)
    with Rig(settings=settings) as rig:
        write = partial(
            pipeline.write, spark.range(3), "slow", bootstrap_servers=rig.bootstrap_servers
        )
        if limit_ms == 1_000:
            with pytest.raises(
                FloodmarkError, match=r"may last \(1 s\).*transaction.max.timeout.ms"
            ):
                write()
            assert objects(rig.bootstrap_servers, "slow") == []
        else:
            assert write() == 3
            assert column(rig.bootstrap_servers, "slow", "id") == [0, 1, 2]
            assert timeouts == [1_000, pytest.approx(limit_ms, abs=500)]
