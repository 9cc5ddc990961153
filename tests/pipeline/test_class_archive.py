"""The JVM's class archive is made once, and never stands in a job's way."""

import sys
from pathlib import Path

import pytest

from floodmark.pipeline.spark.class_archive import ClassArchive


@pytest.fixture
def job(tmp_path, monkeypatch):
    """Return the name of the JVM's option. The JVM's part is played here."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))

    def job(ends_well=True):
        archive = ClassArchive(Path(sys.executable), [], tmp_path)
        option, _, file = "".join(archive.java_options()).partition("=")
        if archive.is_due:
            Path(file).write_text("classes")
        archive.after_job(jvm_ended_well=ends_well)
        return option

    return job


def test_the_second_job_writes_it_and_later_ones_use_it(job):
    uses = "-XX:SharedArchiveFile"
    assert [job() for _ in range(4)] == ["", "-XX:ArchiveClassesAtExit", uses, uses]


def test_one_that_was_not_finished_is_neither_used_nor_tried_again(job):
    assert [job(), job(ends_well=False), job()] == ["", "-XX:ArchiveClassesAtExit", ""]


def test_a_cache_that_cannot_be_written_does_no_harm(job, tmp_path):
    (tmp_path / "cache").touch()
    assert [job(), job()] == ["", ""]
