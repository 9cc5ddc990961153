"""Find the files that a user named."""

import glob
import os
import re
import stat
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

from pyspark.sql import SparkSession

from floodmark.errors import FloodmarkError, UsageError
from floodmark.pipeline.location import LocalLocation, Location, is_address
from floodmark.pipeline.sources.files.input_file import (
    InputFile,
    is_hidden,
    is_hidden_folder,
    is_lock_file,
)
from floodmark.pipeline.sources.files.options import Format, format_of, is_archive
from floodmark.pipeline.sources.files.table_folders import TableFinder, with_tables_resolved
from floodmark.pipeline.spark.errors import spark_errors
from floodmark.pipeline.spark.filesystems import locate


def check_local(names: Sequence[str], format: Format | None = None) -> None:
    """Refuse what can be refused without Spark. With a `format`, any ending will do."""
    tables = TableFinder()

    def check_ending(path: str) -> None:
        if not is_archive(path) and not tables.around(LocalLocation(os.path.abspath(path)).parent):
            format_of(path, format)

    for name in names:
        if not name:
            raise UsageError("a path is empty")
        if is_address(name) or (_is_pattern(name) and not os.path.lexists(name)):
            continue
        if not os.path.isdir(name):
            _check_local_file(name)
            if not is_lock_file(name):
                _refuse_hidden(name)
                check_ending(name)
            continue
        for path in _local_files(name):
            _check_local_file(path)
            check_ending(path)


def list_files(spark: SparkSession, names: Sequence[str]) -> list[InputFile]:
    """Return the files among and under these files, folders and patterns, sorted by name."""
    found: dict[str, InputFile] = {}
    tables = TableFinder()
    for name in names:
        place = locate(spark, name)
        with spark_errors(f"cannot list {place}"):
            if place.exists():
                # A shell's `*.xlsx` names the lock file of an open workbook too.
                base, matches = place, [] if is_lock_file(name) else [place]
                if matches and not place.is_folder():
                    _refuse_hidden(str(place))
            elif _is_pattern(name):
                base, matches = _matching(place)
            else:
                raise FloodmarkError(f"cannot read {name}: No such file or directory")
            for match in matches:
                files = _files_at(match, base.address)
                for file in with_tables_resolved(spark, tables, match, files):
                    found.setdefault(file.address, file)
    return sorted(found.values())


def _is_pattern(name: str) -> bool:
    return glob.has_magic(name) or "{" in name


def _refuse_hidden(path: str) -> None:
    if is_hidden(path.rpartition("/")[2]):
        raise FloodmarkError(
            f"{path}: Spark reads no file whose name begins with . or _; rename it"
        )


def _matching(pattern: Location) -> tuple[Location, list[Location]]:
    """Return the folder in which the pattern begins, and its matches.

    Hadoop's own matching fails on a name with a colon, and has no `**`.
    """
    base, parts = pattern, list[str]()
    while base.parent.address != base.address and not base.exists():
        base, parts = base.parent, [base.name, *parts]
    return base, list(_matches(base, parts))


def _matches(place: Location, parts: Sequence[str]) -> Iterator[Location]:
    if not parts:
        yield place
    elif place.is_folder():
        part, *rest = parts
        if part == "**":
            yield from _matches(place, rest)
        for name in place.names():
            if name == part:
                if not rest and not (place / name).is_folder():
                    _refuse_hidden(str(place / name))
                yield from _matches(place / name, rest)
            elif not is_hidden_folder(name) and any(
                fnmatchcase(name, choice) for choice in _choices(part)
            ):
                yield from _matches(place / name, parts if part == "**" and rest else rest)


def _choices(pattern: str) -> list[str]:
    """Expand `{a,b}`, as a shell and Spark do."""
    if not (braces := re.search(r"\{([^{}]*)\}", pattern)):
        return [pattern]
    before, after = pattern[: braces.start()], pattern[braces.end() :]
    return [each for choice in braces[1].split(",") for each in _choices(before + choice + after)]


def _files_at(place: Location, base: str) -> Iterator[InputFile]:
    if isinstance(place, LocalLocation):
        top = str(place)
        for path in _local_files(top) if os.path.isdir(top) else [top]:
            status = _check_local_file(path)
            yield InputFile(f"file:{path}", status.st_size, status.st_mtime_ns // 10**6, base)
        return
    for entry in place.entries():
        if entry.is_folder:
            if not is_hidden_folder(entry.name):
                yield from _files_at(place / entry.name, base)
        elif not is_hidden(entry.name):
            yield InputFile(entry.address, entry.size, entry.modified_ms, base)


def _local_files(folder: str, above: tuple[str, ...] = ()) -> Iterator[str]:
    # A link may lead back to a folder that is already being listed.
    if (real := os.path.realpath(folder)) in above:
        return
    try:
        with os.scandir(folder) as entries:
            in_order = sorted(entries, key=lambda entry: entry.name)
        for entry in in_order:
            if entry.is_dir():
                if not is_hidden_folder(entry.name):
                    yield from _local_files(entry.path, (*above, real))
            elif not is_hidden(entry.name):
                yield entry.path
    except OSError as error:
        raise FloodmarkError(f"cannot read {error.filename}: {error.strerror}") from error


def _check_local_file(path: str) -> os.stat_result:
    try:
        status = os.stat(path)
    except OSError as error:
        raise FloodmarkError(f"cannot read {path}: {error.strerror}") from error
    if not stat.S_ISREG(status.st_mode):
        raise FloodmarkError(f"{path} is not a regular file; Spark must read it more than once")
    if not os.access(path, os.R_OK):
        raise FloodmarkError(f"cannot read {path}: Permission denied")
    return status
