"""Read text files as lines, in any encoding, keeping each line's bytes."""

import codecs
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from pyspark.sql import Column, DataFrame, functions

from floodmark.errors import FloodmarkError, UsageError
from floodmark.pipeline.sources.files.column_names import some_files
from floodmark.pipeline.sources.files.reading import Reading
from floodmark.pipeline.sources.files.scans import spark_paths, with_file_facts
from floodmark.pipeline.spark.errors import spark_errors
from floodmark.pipeline.spark.file_details import charset_name, first_bytes

UTF_8 = "utf-8"
WINDOWS_1252 = "cp1252"
HEAD_BYTES = 64 * 1024

# UTF-32's mark begins with UTF-16's.
_MARKS = {
    codecs.BOM_UTF8: UTF_8,
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
_WITHOUT_MARK = {"utf-8-sig": UTF_8, "utf-16": "utf-16-le", "utf-32": "utf-32-le"}
_OTHER_FORMATS = {
    b"\x1f\x8b": "is gzipped: its name must end in .gz",
    b"PK\x03\x04": "is a ZIP archive or a workbook: unpack it, or save it as CSV",
    b"\xd0\xcf\x11\xe0": "is a workbook: save it as CSV",
    b"PAR1\x15": "is Parquet: give --format parquet",
}


@dataclass(frozen=True, slots=True)
class Encoding:
    name: str  # Python's
    # Spark finds the ends of lines by itself only where they are single bytes.
    line_end: str | None = None
    # Nothing but the lack of other evidence speaks for it.
    is_assumed: bool = False


ASSUMED_WINDOWS = Encoding(WINDOWS_1252, is_assumed=True)


@dataclass(frozen=True, slots=True)
class Head:
    text: str
    encoding: Encoding
    is_whole: bool


def read_head(reading: Reading, rank: int, size: int = HEAD_BYTES) -> Head:
    file = reading.files[rank]
    with spark_errors(f"cannot read {file}"):
        content = first_bytes(reading.spark, file.address, size)
    for start, advice in _OTHER_FORMATS.items():
        if content.startswith(start):
            raise FloodmarkError(f"{file} {advice}")

    is_whole = len(content) < size
    name = next((name for mark, name in _MARKS.items() if content.startswith(mark)), None)
    if name is None and reading.options.encoding is not None:
        name = codecs.lookup(reading.options.encoding).name
        name = _WITHOUT_MARK.get(name, name)
    is_assumed = name is None
    name = name or _assumed_encoding(content, is_whole)
    text = content.decode(name, errors="replace").removeprefix("\ufeff")
    if "\0" in text[:4]:
        raise FloodmarkError(
            f"{file} is not {readable(name)} text; "
            "if it is UTF-16, give --encoding utf-16-le or utf-16-be"
        )
    line_end = None
    if "\n".encode(name) != b"\n":
        line_end = "\r" if "\r" in text and "\n" not in text else "\n"
    return Head(text, Encoding(name, line_end, is_assumed), is_whole)


def read_lines(
    reading: Reading,
    encoding: Encoding,
    facts: Mapping[int, Mapping[str, object]],
    types: str = "",
    *,
    split_at: str | None = None,
    whole: bool = False,
) -> DataFrame:
    """Return each line's `bytes`, `text`, `position`, `is_text` and the facts of its file."""
    charset = java_charset(reading, encoding)
    reader = reading.spark.read.option("encoding", charset)
    paths = spark_paths(reading, facts)
    lines = reader.text(paths, wholetext=whole, lineSep=split_at or encoding.line_end)
    if encoding.name == UTF_8:
        text, is_text = functions.col("value"), functions.is_valid_utf8("value")
    else:
        text = functions.decode(functions.col("value").cast("binary"), charset)
        is_text = ~text.contains("\ufffd")
    if encoding.line_end:
        text = functions.regexp_replace(text, r"\r\z", "")
    lines = lines.select(
        functions.col("_metadata.file_path").alias("path"),
        functions.col("value").cast("binary").alias("bytes"),
        _without_mark(text).alias("text"),
        is_text.alias("is_text"),
        functions.monotonically_increasing_id().alias("position"),
    )
    return with_file_facts(reading, lines, facts, types)


def looks_like_windows() -> Column:
    """Aggregate a file's lines, by the rule that `_assumed_encoding` applies to its first bytes."""
    return functions.expr(
        "bool_or(NOT is_text) AND NOT bool_or(is_text AND length(text) < octet_length(text))"
    )


def encoding_problem(encoding: Encoding) -> Column:
    return functions.when(
        ~functions.col("is_text"), f"not {readable(encoding.name)} text (see --encoding)"
    )


def encoding_notes(reading: Reading, encodings: Iterable[Encoding]) -> list[str]:
    files = [
        str(file)
        for file, encoding in zip(reading.files, encodings, strict=True)
        if encoding == ASSUMED_WINDOWS
    ]
    note = "not UTF-8, so read as Windows-1252; --encoding names another."
    return [f"{some_files(files)}: {note}"] if files else []


def readable(encoding: str) -> str:
    return "Windows-1252" if encoding == WINDOWS_1252 else encoding.upper()


def java_charset(reading: Reading, encoding: Encoding) -> str:
    if encoding.name == UTF_8:
        return "UTF-8"
    # By default `decode` knows seven encodings, and fails the job on a byte that does not fit.
    reading.spark.conf.set("spark.sql.legacy.javaCharsets", "true")
    reading.spark.conf.set("spark.sql.legacy.codingErrorAction", "true")
    name = encoding.name
    spellings: Sequence[str] = [
        # To Java, cp932 and its neighbours are IBM's tables; to Python they are Microsoft's.
        re.sub(r"^cp(?=9[345]\d$)", "ms", name),
        re.sub(r"-(?=[lb]e$)", "", name),
        re.sub(r"[-_]", "", name),
        name.replace("_", "-"),
    ]
    for spelling in spellings:
        if charset := charset_name(reading.spark, spelling):
            return charset
    raise UsageError(f"--encoding {name}: Java, which reads the files, does not know it")


def _without_mark(text: Column) -> Column:
    """Files that were joined end to end have a byte order mark at each seam."""
    return functions.when(
        text.startswith("\ufeff"), functions.substr(text, functions.lit(2))
    ).otherwise(text)


def _assumed_encoding(content: bytes, is_whole: bool) -> str:
    """A file with any sound UTF-8 beyond ASCII is UTF-8, and its other lines are damaged."""
    lines = content.splitlines()
    beyond_ascii = [line for line in (lines if is_whole else lines[:-1]) if not line.isascii()]
    if not beyond_ascii or any(
        line.decode(errors="ignore").encode() == line for line in beyond_ascii
    ):
        return UTF_8
    return WINDOWS_1252
