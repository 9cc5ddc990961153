"""Drives the programs in `tests/workers` through the same three stories, whatever their library."""

import os
import subprocess
import time
from collections import Counter
from contextlib import ExitStack, closing
from math import inf
from pathlib import Path
from threading import Thread

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, Producer, TopicPartition

from benchmarks.apache_kafka import QUICK_START, VERSION
from floodmark.admin.group_reports import group_report
from floodmark.admin.settings import alter_group
from floodmark.pipeline.spark.jars import resolve
from floodmark.protocol.messages import find_coordinator
from tests.support.java import jdk
from tools.rig import wait_for
from tools.soak.clients import client_settings

SOURCES = Path(__file__).parents[1] / "workers"
PARTITIONS = 4
SETTINGS = {
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": 1000,
    "group.consumer.heartbeat.interval.ms": 200,
    "group.consumer.session.timeout.ms": 2000,
    "group.share.heartbeat.interval.ms": 200,
    "group.share.session.timeout.ms": 2000,
    "offsets.topic.num.partitions": 3,
    "transaction.state.log.num.partitions": 3,
}


def compile_java(name, artifact, folder):
    """Return the command that runs the class."""
    java = jdk()
    path = os.pathsep.join(map(str, [folder, *resolve([f"org.apache.kafka:{artifact}:{VERSION}"])]))
    flags = [f"-J{flag}" for flag in QUICK_START]
    subprocess.run(
        [java.with_name("javac"), *flags, "-cp", path, "-d", folder, SOURCES / f"{name}.java"],
        check=True,
    )
    return [java, *QUICK_START, "-cp", path, name]


class Worker:
    """A process that is started again whenever it exits, as a supervisor would."""

    def __init__(self, command):
        self.owned, self.seen, self.done = set(), [], []
        self._command = command
        self._start()

    def keep_running(self):
        if self._process.poll() is not None:
            self.kill()
            self._start()

    def kill(self):
        self._process.kill()
        self._process.wait()
        self._reader.join()
        self.owned = set()

    def _start(self):
        self._process = subprocess.Popen(self._command, stdout=subprocess.PIPE, text=True)
        self._reader = Thread(target=self._read, args=[self._process.stdout])
        self._reader.start()

    def _read(self, lines):
        with lines:
            for word, *rest in map(str.split, lines):
                if word == "owns":
                    self.owned = set(map(int, rest))
                elif word == "saw":
                    self.seen += rest
                elif word == "done":
                    self.done += rest


class Story(ExitStack):
    """One group, on a topic of the same name."""

    def __init__(self, rig, name, command, variant, *, may_hang=False):
        super().__init__()
        self.may_hang = may_hang
        self.rig, self.name, self.written, self.workers = rig, name, [], []
        self._command, self._variant = command, variant
        for topic in (name, f"{name}-out"):
            rig.create_topic(topic, PARTITIONS)

    def start(self, mode, variant=None):
        arguments = [
            mode,
            self.rig.bootstrap_servers,
            self.name,
            self.name,
            variant or self._variant,
        ]
        self.workers.append(worker := Worker([*self._command, *arguments]))
        self.callback(worker.kill)
        return worker

    def kill(self, worker):
        self.workers.remove(worker)
        worker.kill()

    def until(self, condition, what):
        def probe():
            for worker in self.workers:
                worker.keep_running()
            return condition()

        wait_for(probe, what)

    def write(self, count):
        producer = Producer(
            client_settings(self.rig.bootstrap_servers) | {"enable.idempotence": True}
        )
        values = [str(len(self.written) + number) for number in range(count)]
        for value in values:
            producer.produce(self.name, value, partition=int(value) % PARTITIONS)
        assert producer.flush(60) == 0
        self.written += values
        return values

    def coordinator(self, key_type):
        request = find_coordinator.FindCoordinatorRequest(
            key_type=key_type, coordinator_keys=[self.name]
        )
        running = {each.node_id for each in self.rig.nodes.running()}

        def find():
            return {
                self.rig.admin.request(find_coordinator.API, request).coordinators[0].node_id
            } & running

        return wait_for(find, "a coordinator").pop()

    def lose_broker(self, broker):
        """Return a context at whose end the broker is back in sync."""
        self.rig.kill(broker)
        outage = ExitStack()
        outage.callback(self.rig.wait_until_in_sync)
        outage.callback(self.rig.start, broker)
        return outage

    def output(self, isolation="read_committed"):
        settings = {
            "group.id": "unused",
            "enable.auto.commit": False,
            "enable.partition.eof": True,
            "isolation.level": isolation,
            "fetch.wait.max.ms": 10,
        }
        values, ended = [], set()
        with closing(Consumer(client_settings(self.rig.bootstrap_servers) | settings)) as consumer:
            consumer.assign(
                [
                    TopicPartition(f"{self.name}-out", each, OFFSET_BEGINNING)
                    for each in range(PARTITIONS)
                ]
            )
            while len(ended) < PARTITIONS:
                for record in consumer.consume(1000, 0.05):
                    if not record.error():
                        values.append(record.value().decode())
                    elif record.error().code() == KafkaError._PARTITION_EOF:
                        ended.add(record.partition())
        return Counter(values)


def members_join_and_die(story):
    everything = set(range(PARTITIONS))
    first = story.start("member")
    story.until(lambda: first.owned == everything, "the first member to own everything")
    second = story.start("member")
    story.until(
        lambda: (
            len(first.owned) == len(second.owned) == 2 and first.owned | second.owned == everything
        ),
        "the two members to share the partitions",
    )
    story.write(20)
    story.until(
        lambda: {*first.done, *second.done} == {*story.written}, "both to read their shares"
    )
    assert len(first.done) == len(second.done) == 10

    story.kill(first)
    later = story.write(20)
    story.until(lambda: {*later} <= {*second.done}, "the survivor to take over")
    assert (second.owned, len(second.done)) == (everything, 30)


def offsets_outlive_their_coordinator(story):
    first = story.start("member")
    story.write(20)
    story.until(lambda: {*first.done} == {*story.written}, "the first member to commit")
    story.kill(first)
    later = story.write(20)
    with story.lose_broker(story.coordinator(0)):
        second = story.start("member")
        story.until(lambda: {*later} <= {*second.done}, "the next member to go on")
    assert sorted(second.done) == sorted(later)


def disturb_a_transform(story, backlog=60):
    """Kill each coordinator, and then the worker, while it has records to get through."""
    worker = story.start("transform")

    def make_progress(timeout=inf):
        before = len(worker.done)
        story.write(backlog)
        deadline = time.monotonic() + timeout
        story.until(
            lambda: len(worker.done) > before or time.monotonic() > deadline, "a transaction"
        )
        if len(worker.done) == before:
            worker.kill()
        story.until(lambda: len(worker.done) > before, "a transaction")

    timeout = 3 if story.may_hang else inf
    make_progress()
    for key_type in (1, 0):
        with story.lose_broker(story.coordinator(key_type)):
            make_progress(timeout)
        # A transaction may have ended just after the kill, and only the next one hung.
        make_progress(timeout)
    story.kill(worker)
    story.start("transform")
    story.write(backlog)


def a_transform_is_exact(story):
    disturb_a_transform(story)
    story.until(lambda: story.output().keys() >= {*story.written}, "every record to be copied")
    assert story.output() == Counter(story.written)
    assert story.output("read_uncommitted")["aborted"] > 0


def a_queue_is_finished(story):
    """No record is dropped, and none is confirmed twice."""
    connections = story.rig.admin.connections
    story.rig.admin.run(
        alter_group(connections, story.name, {"share.auto.offset.reset": "earliest"})
    )
    everyone = [story.start("share"), story.start("share")]

    def make_progress():
        before = sum(len(each.done) for each in everyone)
        story.write(200)
        story.until(lambda: sum(len(each.done) for each in everyone) > before, "some work")

    make_progress()
    for broker in (story.coordinator(0), story.coordinator(0) % 3 + 1):
        with story.lose_broker(broker):
            make_progress()
        story.kill(story.workers[0])
        everyone.append(story.start("share"))

    def lags():
        report = story.rig.admin.run(group_report(connections, story.name))
        return list(report.share_lags.values())

    story.until(lambda: lags() == [0] * PARTITIONS, "the queue to empty")
    story.until(
        lambda: {value for each in everyone for value in each.seen} == {*story.written},
        "the output",
    )
    assert max(Counter(value for each in everyone for value in each.done).values()) == 1


STORIES = (members_join_and_die, offsets_outlive_their_coordinator, a_transform_is_exact)
