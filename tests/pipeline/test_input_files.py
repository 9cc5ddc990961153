"""Every file that a user names is found once, or the failure says why not."""

import gzip
from pathlib import Path

import pytest
from pyspark.sql import SparkSession

from floodmark.errors import FloodmarkError, UsageError
from floodmark.pipeline.sources.files.listing import check_local, list_files
from floodmark.pipeline.sources.files.options import FileOptions, Format
from floodmark.pipeline.sources.files.records import read_records
from tests.support.files import objects, zipped


@pytest.fixture(autouse=True)
def files(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty").mkdir()
    for name in [
        *(
            "a.csv",
            "[a].csv",
            "a.pdf",
            "_a.csv",
            "~$a.xlsx",
            "flat/a.csv",
            "flat/b.tsv.gz",
            "flat/_SUCCESS",
        ),
        *("nested/10:30.csv", "nested/old/b.csv", "nested/.git/c.csv", "mixed/notes.txt"),
    ]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("a\n1\n")


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["flat/b.tsv.gz", "flat", "empty/../flat/a.csv"], ["flat/a.csv", "flat/b.tsv.gz"]),
        (["nested"], ["nested/10:30.csv", "nested/old/b.csv"]),
        (["[a].csv"], ["[a].csv"]),
        (["*.csv"], ["[a].csv", "a.csv"]),
        (["{flat,nested}/*.csv"], ["flat/a.csv", "nested/10:30.csv"]),
        (["nested/**/*.csv"], ["nested/10:30.csv", "nested/old/b.csv"]),
        (["a.csv", "~$a.xlsx"], ["a.csv"]),
        (["empty", "none/*.csv"], []),
    ],
)
def test_files_folders_and_patterns(
    spark: SparkSession, tmp_path: Path, names: list[str], expected: list[str]
) -> None:
    check_local(names)
    assert list(map(str, list_files(spark, names))) == [str(tmp_path / name) for name in expected]


def test_a_file_has_its_address_size_and_time(spark: SparkSession, tmp_path: Path) -> None:
    (file,) = list_files(spark, [f"file://{tmp_path}/a.csv"])
    modified = (tmp_path / "a.csv").stat().st_mtime_ns // 10**6
    assert (file.address, file.size, file.modified) == (f"file:{tmp_path}/a.csv", 4, modified)


def test_files_are_read_through_another_file_system(spark, tmp_path, small_splits):
    """Hadoop's viewfs mounts a local folder under an address that Python cannot open."""
    spark.conf.set("fs.viewfs.mounttable.files.link./in", f"file://{tmp_path}/flat")
    note = "1,a row?\n" * 4000
    (tmp_path / "flat/a.csv").write_text(f'a,b\n1,"{note}"\n')
    (tmp_path / "flat/b.tsv.gz").write_bytes(gzip.compress(b"a\tb\n2\tx"))
    (tmp_path / "flat/c.zip").write_bytes(zipped({"1.csv": b"a,b\n3,y", "2.csv": b"a,b\n4,z"}))
    found = list_files(spark, ["viewfs://files/in", "viewfs://files/in/*.csv"])
    assert list(map(str, found)) == [
        f"viewfs://files/in/{each}" for each in ("a.csv", "b.tsv.gz", "c.zip")
    ]
    assert objects(read_records(spark, found, FileOptions())) == [
        {"a": number, "b": text} for number, text in enumerate([note, *"xyz"], start=1)
    ]


def test_folders_that_lead_to_a_named_file_are_columns_too(spark, tmp_path):
    file = tmp_path / "run=7/data/land=DE/day=a%2Fb/a.csv"
    file.parent.mkdir(parents=True)
    file.touch()
    for name in (file, file.parent, tmp_path / "run=7/data"):
        (found,) = list_files(spark, [str(name)])
        assert found.folder_columns() == {"land": "DE", "day": "a/b"}


@pytest.mark.parametrize(
    ("name", "error", "cause"),
    [
        ("missing.csv", FloodmarkError, "cannot read missing.csv: No such file"),
        ("_a.csv", FloodmarkError, "rename it"),
        ("a.pdf", UsageError, "must end in .csv"),
        ("mixed", UsageError, "notes.txt: the name must end in"),
        ("", UsageError, "empty"),
    ],
)
def test_nothing_is_skipped_silently(name: str, error: type[Exception], cause: str) -> None:
    with pytest.raises(error, match=cause):
        check_local([name])


@pytest.mark.parametrize("name", ["missing.csv", "_a.csv"])
def test_an_address_is_checked_when_it_is_listed(
    spark: SparkSession, tmp_path: Path, name: str
) -> None:
    with pytest.raises(FloodmarkError, match=name):
        list_files(spark, [f"file://{tmp_path}/{name}"])


def test_a_format_allows_any_ending() -> None:
    with pytest.raises(UsageError):
        check_local(["mixed"])
    check_local(["mixed"], Format.CSV)
