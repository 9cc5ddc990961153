"""What every sink promises: after kill -9 at any step, a rerun leaves each row there once.

A new sink joins by adding a job to JOBS. Each round gives the job three rows and a bad record.
"""

import itertools
import json
import signal
import sys

import duckdb
import pytest

from floodmark.pipeline.topic import Topic
from tests.support.commands import run, started
from tests.support.pipeline import objects, produce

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

    def check_rerun(self):
        status, _, errors = run(*self.command, *self.options)
        assert status == 0, errors
        assert sorted(self.numbers()) == self.given
        lines = (line for file in self.folder.glob("bad/part-*") for line in file.open())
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


JOBS = [FilesToTopic, StatefulQueryToTopic, TopicToParquet]


@pytest.mark.parametrize("kind", JOBS)
def test_a_kill_on_either_side_of_the_commit(servers, name, tmp_path, kind):
    job = kind(servers, name, tmp_path)
    for step in job.critical_steps:
        job.give()
        assert job.is_killed_at(step)
    job.check_rerun()


@pytest.mark.full
@pytest.mark.timeout(1500)
@pytest.mark.parametrize("kind", JOBS)
@pytest.mark.parametrize("is_first_run", [True, False])
def test_a_kill_after_each_action(servers, name, tmp_path, kind, is_first_run):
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
