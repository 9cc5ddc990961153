"""A test's own topics, and the jobs over them, in this process's Spark."""

import json
from dataclasses import dataclass
from pathlib import Path

from confluent_kafka import Producer

from floodmark.admin.admin_client import Admin
from floodmark.pipeline.jobs.export import ExportJob
from floodmark.pipeline.jobs.sql.into import SqlInto
from floodmark.pipeline.jobs.sql.job import SqlJob
from floodmark.pipeline.output_formats import OutputFormat
from floodmark.pipeline.progress import Progress
from floodmark.pipeline.sinks.destination import Destination
from floodmark.pipeline.sinks.output import FolderOutput, TopicOutput
from floodmark.pipeline.sinks.topic.columns import RecordColumns
from floodmark.pipeline.sinks.topic.target import Target
from floodmark.pipeline.topic import Topic
from tests.support.pipeline import each_message, run_job
from tools.rig import wait_for

TABLE = {"cleanup.policy": "compact"}
QUICKLY_COMPACTED = TABLE | {"segment.ms": "1", "min.cleanable.dirty.ratio": "0"}


@dataclass
class Feeds:
    """In any text that it is given, `$orders` stands for this test's topic of that name."""

    spark: object
    servers: str
    prefix: str
    folder: Path

    def named(self, text):
        return text.replace("$", f"{self.prefix}_")

    def create(self, topic, settings=None, partitions=1):
        with Admin(self.servers) as admin:
            admin.create_topic(self.named(topic), partitions, settings=settings)

    def topic(self, topic):
        return Topic.existing(self.servers, self.named(topic))

    def send(self, topic, *records, **more):
        """A record is a value or a (key, value). Values other than bytes and None go as JSON."""
        producer = Producer({"bootstrap.servers": self.servers, "enable.idempotence": False})
        for record in records:
            key, value = record if isinstance(record, tuple) else (None, record)
            value = value if value is None or isinstance(value, bytes) else json.dumps(value)
            producer.produce(self.named(topic), value, key, **more)
        assert producer.flush(30) == 0

    def records(self, topic):
        return [
            (each.key() and each.key().decode(), each.value() and json.loads(each.value()))
            for each in each_message(self.servers, self.named(topic))
        ]

    def values(self, topic):
        return [value for _, value in self.records(topic)]

    def table(self, topic):
        return {key: value for key, value in dict(self.records(topic)).items() if value is not None}

    def compact(self, topic, until):
        """Only a later write closes a segment, so this adds and deletes a key of its own."""

        def is_done():
            self.send(topic, ("filler", None))
            return until(self.records(topic))

        wait_for(is_done, "compaction")

    def _job(self, query, **options):
        for name in ("types", "schemas"):
            if isinstance(options.get(name), str):
                options[name] = {None: options[name]}
        session = self.spark.newSession()
        return SqlJob(session, Progress(), self.servers, self.named(query), **self._places(options))

    def _place(self, name):
        return str(name) if "://" in str(name) else str(self.folder / name)

    def _places(self, options):
        for name in ("checkpoint", "rejects"):
            if place := options.get(name):
                options[name] = self.named(place) if "$" in place else self._place(place)
        return options

    def sql(self, query, **options):
        return [tuple(row) for row in self._job(query, **options).result().collect()]

    def into(self, query, topic="$out", key=None, deleted=None, value_format="json", **options):
        job = self._job(query, **{"checkpoint": f"state-{topic[1:]}", **options})
        target = Target.find(self.servers, self.named(topic))
        target.write_as(value_format)
        SqlInto(job, TopicOutput(target), RecordColumns(key, deleted=deleted)).run()
        return job.progress.counts

    def to(self, query, format, folder="out", key=None, **options):
        job = self._job(query, **options)
        destination = Destination(self._place(folder), OutputFormat(format))
        SqlInto(job, FolderOutput(job.spark, destination, bool(key)), RecordColumns(key)).run()
        return job.progress.counts

    def export(self, topic, folder="out", format="parquet", **options):
        place = folder if options.get("catalog") else self._place(folder)
        job = ExportJob(self.topic(topic), place, OutputFormat(format), **self._places(options))
        return run_job(job, self.spark).counts

    def rejects(self, folder="bad"):
        files = sorted((self.folder / folder).glob("part-*"))
        return [json.loads(line) for file in files for line in file.read_text().splitlines()]
