"""What every sink promises: after kill -9 at any step, a rerun leaves each row there once.

A new sink joins by adding a job to JOBS. Each round gives the job three rows and a bad record.
"""

import itertools
import json
import signal
import sys

import duckdb
import pytest

from floodmark.cluster.ports import reserve_ports
from floodmark.pipeline.topic import Topic
from tests.support import lakehouse, s3
from tests.support.commands import run, started
from tests.support.pipeline import objects, produce
from tests.support.spark_cluster import python_without_floodmark, spark_cluster

pytestmark = pytest.mark.usefixtures("in_repository")


class Job:
    def __init__(self, servers, name, folder):
        self.servers, self.name, self.folder, self.given = servers, name, folder, []
        self.options = ("--checkpoint", folder / "state", "--rejects", folder / "bad")

    def give(self):
        numbers = range(len(self.given), len(self.given) + 3)
        self.given += numbers
        self.add([*(json.dumps({"n": n, "odd": n % 2}) for n in numbers), f"bad {numbers[0]}"])

    def add(self, lines):
        produce(self.servers, self.name, [line.encode() for line in lines])

    def output_rows(self):
        output = f"{self.name}-out"
        return objects(self.servers, output) if Topic.find(self.servers, output) else []

    def is_killed_at(self, step):
        dying = (sys.executable, "-m", "tests.support.dying")
        with started(step, *self.command, *self.options, program=dying) as process:
            output = process.communicate()
        assert process.returncode in (0, -signal.SIGKILL), output
        seen = self.numbers()
        assert len(seen) == len(set(seen)) and set(seen) <= set(self.given), step
        return process.returncode != 0

    def rejects(self):
        return [file.read_bytes() for file in self.folder.glob("bad/part-*")]

    def check_rerun(self):
        status, _, errors = run(*self.command, *self.options)
        assert status == 0, errors
        assert sorted(self.numbers()) == self.given
        lines = (line for content in self.rejects() for line in content.splitlines())
        assert sorted(int(json.loads(line)["text"][4:]) for line in lines) == self.given[::3]


class FilesToTopic(Job):
    critical_steps = ("mark", "commit")

    @property
    def command(self):
        return ("ingest", self.folder / "in", "--topic", f"{self.name}-out", "--partitions", 2)

    def add(self, lines):
        (self.folder / "in").mkdir(exist_ok=True)
        (self.folder / f"in/{len(self.given)}.jsonl").write_text("\n".join(lines))

    def numbers(self):
        return [row["n"] for row in self.output_rows()]


class StatefulQueryToTopic(Job):
    critical_steps = ("mark", "commit")

    @property
    def command(self):
        query = f"SELECT 0 AS one, count(*) AS n FROM {self.name} GROUP BY one"
        return ("sql", query, "--into", f"{self.name}-out", "--key", "one")

    def numbers(self):
        """Each running count stands for the rows since the one before."""
        counts = [0, *(row["n"] for row in self.output_rows())]
        assert counts == sorted(set(counts))
        return list(range(counts[-1]))


class TopicToParquet(Job):
    critical_steps = ("moving", "publish")

    @property
    def command(self):
        return ("export", self.name, "--to", self.folder / "out", "--partition-by", "odd")

    def numbers(self):
        files = list(map(str, self.folder.glob("out/**/*.parquet")))
        rows = duckdb.execute("SELECT n FROM read_parquet(?)", [files]).fetchall() if files else []
        return [number for (number,) in rows]


class TopicToDelta(Job):
    critical_steps, format = ("files", "committed"), "delta"

    @property
    def output(self):
        return self.folder / "out"

    @property
    def command(self):
        table = ("--to", self.output, "--format", self.format, "--partition-by", "odd")
        return ("export", self.name, *table)

    def numbers(self):
        return lakehouse.column(self.format, self.output, "n")


class TopicToIceberg(TopicToDelta):
    format = "iceberg"


class OnS3:
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.bucket = s3.new_bucket()
        self.options = ("--checkpoint", f"{self.bucket}/state", "--rejects", f"{self.bucket}/bad")

    @property
    def output(self):
        return f"{self.bucket}/out"

    def rejects(self):
        return s3.contents(f"{self.bucket}/bad/part-").values()


class TopicToDeltaOnS3(OnS3, TopicToDelta):
    pass


class TopicToIcebergOnS3(OnS3, TopicToIceberg):
    pass


class TopicToParquetOnS3(OnS3, Job):
    critical_steps = ("plan", "publish")

    @property
    def command(self):
        return ("export", self.name, "--to", self.output, "--partition-by", "odd")

    def numbers(self):
        return s3.parquet_column(f"{self.output}/", "n")


TABLES = [TopicToDelta, TopicToIceberg]
LOCAL = [FilesToTopic, StatefulQueryToTopic, TopicToParquet, *TABLES]
ON_S3 = [TopicToDeltaOnS3, TopicToIcebergOnS3, TopicToParquetOnS3]
JOBS = [*LOCAL, *ON_S3]


def check_critical_steps(job):
    for step in job.critical_steps:
        job.give()
        assert job.is_killed_at(step)
    job.check_rerun()


@pytest.mark.parametrize(
    "kind",
    [
        pytest.param(each, marks=[pytest.mark.full] if each is StatefulQueryToTopic else [])
        for each in LOCAL
    ],
)
def test_a_kill_on_either_side_of_the_commit(servers, name, tmp_path, kind):
    check_critical_steps(kind(servers, name, tmp_path))


@pytest.mark.full
@pytest.mark.parametrize("kind", ON_S3)
def test_the_same_on_seaweedfs(servers, name, tmp_path, kind, held, monkeypatch):
    [port] = reserve_ports(1, held)
    s3.point_at(monkeypatch, port)
    held.enter_context(s3.seaweedfs(port, tmp_path))
    check_critical_steps(kind(servers, name, tmp_path))


@pytest.mark.full
@pytest.mark.timeout(900)
@pytest.mark.parametrize("kind", [*TABLES, TopicToDeltaOnS3])
def test_the_same_on_a_spark_cluster(servers, name, tmp_path, kind, held, monkeypatch, moto):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
    monkeypatch.setenv("PYSPARK_PYTHON", str(python_without_floodmark(tmp_path / "python")))
    job, master = kind(servers, name, tmp_path), held.enter_context(spark_cluster(tmp_path)).master
    job.options += ("--master", master, "--conf", "spark.ui.enabled=false")
    check_critical_steps(job)


@pytest.mark.full
@pytest.mark.timeout(1500)
@pytest.mark.parametrize("kind", JOBS)
@pytest.mark.parametrize("is_first_run", [True, False])
def test_a_kill_after_each_action(servers, name, tmp_path, kind, is_first_run, moto):
    for step in itertools.count(1):
        if is_first_run or step == 1:
            (tmp_path / str(step)).mkdir()
            job = kind(servers, f"{name}{step}", tmp_path / str(step))
        if not is_first_run and step == 1:
            job.give()
            job.check_rerun()
        job.give()
        was_killed = job.is_killed_at(step)
        job.check_rerun()
        if not was_killed:
            break
    assert step > 10
