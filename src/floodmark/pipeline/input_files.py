"""Find the files that a user named, and their format."""

import enum
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from floodmark.errors import FloodmarkError, UsageError


class Format(enum.Enum):
    CSV = "CSV"
    JSON_LINES = "JSON Lines"
    PARQUET = "Parquet"


_TEXT_FORMATS = {
    ".csv": Format.CSV,
    ".tsv": Format.CSV,
    ".jsonl": Format.JSON_LINES,
    ".ndjson": Format.JSON_LINES,
    ".json": Format.JSON_LINES,
}
# Spark passes over such files without a word, even when they are named one by one.
_HIDDEN_PREFIXES = (".", "_")


@dataclass(frozen=True, slots=True)
class InputFiles:
    format: Format
    # A Parquet folder stays whole, since the names of its subfolders may be columns.
    paths: tuple[Path, ...]


def find_input_files(names: Sequence[str]) -> InputFiles:
    formats: dict[Path, Format] = {}
    for name in names:
        if "://" in name:
            raise UsageError(f"{name}: only local files and folders can be read")
        try:
            formats |= _expand(Path(name))
        except OSError as error:
            raise FloodmarkError(f"cannot read {error.filename}: {error.strerror}") from error

    found = sorted({format.value for format in formats.values()})
    if len(found) != 1:
        raise UsageError(f"give files of one format at a time, not {' and '.join(found)}")
    return InputFiles(Format(found[0]), tuple(formats))


def spark_paths(paths: Sequence[Path]) -> list[str]:
    """Spark takes every path as a pattern, so the characters of patterns are escaped."""
    return [re.sub(r"[\\*?\[\]{}]", r"\\\g<0>", str(path)) for path in paths]


def _expand(path: Path) -> dict[Path, Format]:
    absolute = path.resolve() if path.is_dir() else path.parent.resolve() / path.name
    if not path.is_dir():
        return {absolute: _format_of(path)}

    files = {file: _format_of(file) for file in _files_under(absolute)}
    if not files:
        raise FloodmarkError(f"{path} holds no files")
    if set(files.values()) == {Format.PARQUET}:
        for file in files:
            if not all("=" in folder for folder in file.relative_to(absolute).parent.parts):
                raise FloodmarkError(f"{file.parent} is a folder within a folder: name it itself")
        return {absolute: Format.PARQUET}
    for file in files:
        if file.parent != absolute:
            raise FloodmarkError(f"{file.parent} is a folder within a folder: name it itself")
    return files


def _files_under(folder: Path) -> list[Path]:
    files = []
    for entry in sorted(folder.iterdir()):
        if not entry.name.startswith(_HIDDEN_PREFIXES):
            files += _files_under(entry) if entry.is_dir() else [entry]
    return files


def _format_of(file: Path) -> Format:
    file.stat()
    if not file.is_file():
        raise FloodmarkError(f"{file} is not a regular file; Spark must read it more than once")
    file.open("rb").close()
    if file.name.startswith(_HIDDEN_PREFIXES):
        raise FloodmarkError(
            f"{file}: Spark reads no file whose name begins with . or _; rename it"
        )
    if file.suffix.lower() == ".parquet":
        return Format.PARQUET
    if format := _TEXT_FORMATS.get(Path(file.name.removesuffix(".gz")).suffix.lower()):
        return format
    raise UsageError(
        f"{file}: the name must end in {', '.join(_TEXT_FORMATS)} (or one of those and .gz), "
        "or in .parquet"
    )
