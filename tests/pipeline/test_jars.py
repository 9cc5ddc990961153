"""The real resolver, against a small Maven repository in a folder."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyspark
import pytest

from floodmark.errors import FloodmarkError, UsageError
from floodmark.pipeline.spark.jars import connector_jars, resolve

CONNECTOR = "spark-sql-kafka-0-10_2.13"


def publish(repository: Path, coordinate: str, *dependencies: str) -> Path:
    def describe(coordinate: str) -> str:
        tags = zip(("groupId", "artifactId", "version"), coordinate.split(":"), strict=True)
        return "".join(f"<{tag}>{value}</{tag}>" for tag, value in tags)

    group, artifact, version = coordinate.split(":")
    folder = repository.joinpath(*group.split("."), artifact, version)
    folder.mkdir(parents=True)
    needs = "".join(f"<dependency>{describe(other)}</dependency>" for other in dependencies)
    (folder / f"{artifact}-{version}.pom").write_text(
        f"<project>{describe(coordinate)}<dependencies>{needs}</dependencies></project>"
    )
    jar = folder / f"{artifact}-{version}.jar"
    jar.write_text(artifact)
    return jar


@pytest.fixture
def repository(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Path:
    repository = tmp_path / "repository"
    publish(repository, "example:application:1", "example:library:2")
    publish(repository, "example:library:2")
    monkeypatch.setenv("DEFAULT_ARTIFACT_REPOSITORY", repository.as_uri())
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "the cache"))
    monkeypatch.delenv("FLOODMARK_JARS", raising=False)
    return repository


def test_racing_callers_get_the_same_whole_jars_and_later_ones_need_no_repository(
    repository: Path, capfd: pytest.CaptureFixture[str]
) -> None:
    with ThreadPoolExecutor() as pool:
        results = list(pool.map(resolve, [["example:application:1"]] * 3))
    shutil.rmtree(repository)

    jars = resolve(["example:application:1"])
    assert [jar.read_text() for jar in jars] == ["application", "library"]
    assert results == [jars] * 3
    assert capfd.readouterr() == ("", "")


def test_half_a_download_is_never_used(repository: Path) -> None:
    library = repository / "example/library/2/library-2.jar"
    library.unlink()
    with pytest.raises(FloodmarkError, match=r"cannot download example:application:1: .*library"):
        resolve(["example:application:1"])

    # What kill -9 would have left.
    (lock,) = repository.parent.glob("the cache/floodmark/*/*.lock")
    leftovers = lock.with_suffix(".partial") / "jars"
    leftovers.mkdir(parents=True)
    (leftovers / "library-2.jar").write_text("lib")
    library.write_text("library")
    assert [jar.read_text() for jar in resolve(["example:application:1"])] == [
        "application",
        "library",
    ]


def test_the_connector_comes_without_what_spark_already_has(repository: Path) -> None:
    with pytest.raises(FloodmarkError, match="set FLOODMARK_JARS"):
        connector_jars()

    coordinate = f"org.apache.spark:{CONNECTOR}:{pyspark.__version__}"
    publish(repository, coordinate, "example:library:2", "org.apache.hadoop:hadoop-client-api:3")
    assert [jar.read_text() for jar in connector_jars()] == ["library", CONNECTOR]


def test_a_folder_of_jars_must_match_pyspark(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setenv("FLOODMARK_JARS", str(tmp_path))
    old = tmp_path / f"{CONNECTOR}-3.5.0.jar"
    old.touch()
    with pytest.raises(UsageError, match=f"does not hold {CONNECTOR}-{pyspark.__version__}"):
        connector_jars()

    current = old.rename(tmp_path / f"{CONNECTOR}-{pyspark.__version__}.jar")
    assert connector_jars() == [current]
