from pathlib import Path

import pytest

from floodmark.errors import FloodmarkError, UsageError
from floodmark.pipeline.input_files import Format, find_input_files


@pytest.fixture(autouse=True)
def files(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty").mkdir()
    for name in [
        *("a.csv", "a.jsonl", "a.xlsx", "_a.csv", "flat/a.csv", "flat/b.tsv.gz", "flat/_SUCCESS"),
        *("nested/a.csv", "nested/old/b.csv", "tables/a.parquet", "tables/old/b.parquet"),
    ]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()


def test_a_file_named_twice_is_read_once(tmp_path: Path) -> None:
    found = find_input_files(["flat", "flat/a.csv", "empty/../flat/a.csv"])
    assert found.format is Format.CSV
    assert found.paths == (tmp_path / "flat/a.csv", tmp_path / "flat/b.tsv.gz")


@pytest.mark.parametrize(
    ("names", "error", "cause"),
    [
        (["missing.csv"], FloodmarkError, "cannot read missing.csv: No such file"),
        (["empty"], FloodmarkError, "holds no files"),
        (["_a.csv"], FloodmarkError, "rename it"),
        (["nested"], FloodmarkError, "old is a folder within a folder"),
        (["tables"], FloodmarkError, "old is a folder within a folder"),
        (["a.xlsx"], UsageError, "must end in .csv"),
        (["a.csv", "a.jsonl"], UsageError, "one format at a time"),
        (["file:///a.csv"], UsageError, "only local"),
    ],
)
def test_nothing_is_skipped_silently(names: list[str], error: type[Exception], cause: str) -> None:
    with pytest.raises(error, match=cause):
        find_input_files(names)
