"""Stop at the first bad row, or set the bad rows aside."""

from collections.abc import Sequence

from pyspark.sql import Column, DataFrame, functions

from floodmark.errors import FloodmarkError
from floodmark.pipeline.sources.files.input_file import InputFile
from floodmark.pipeline.sources.files.scan import FileScan
from floodmark.pipeline.spark.literals import small_table

EXCERPT_LENGTH = 120
# JSON writes a control character as six bytes, and the key repeats one of the values.
_MAX_GROWTH = 7
# More than any number or time takes, with its quotes, colon and comma, and again as the key.
_MAX_FIELD_BYTES = 100


def good_rows(rows: DataFrame, bad: int) -> DataFrame:
    return (rows.where("problem IS NULL") if bad else rows).select("key", "value", "rank")


def set_aside(scan: FileScan, rows: DataFrame, count: int) -> DataFrame:
    """Return the `count` rows with a problem as rejects, or fail on the first.

    Each row has its file's `rank`, its number as `row`, `bytes`, `text`, and a `problem` or null.
    """
    bad = rows.where("problem IS NOT NULL")
    if scan.keep_going:
        names = [{"rank": rank, "file": str(file)} for rank, file in enumerate(scan.files)]
        return bad.join(small_table(scan.spark, names, "rank INT, file STRING"), "rank").select(
            "file",
            functions.col("row").cast("long"),
            "bytes",
            bad["problem"].alias("reason"),
            "text",
        )
    excerpt = f"make_valid_utf8(left(text, {EXCERPT_LENGTH}))"
    first = bad.selectExpr("rank", "row", "problem", excerpt).orderBy("rank", "row").first()
    if first is None:
        raise FloodmarkError(f"{scan.files[0]} or another file changed while it was being read")
    rank, row, problem, text = first
    raise bad_row_error(scan.files[rank], row, problem, text, count)


def bad_row_error(file: InputFile, row: int, problem: str, text: str, count: int) -> FloodmarkError:
    others = f" (and {count - 1:,} more)" if count > 1 else ""
    reason = " ".join(problem.splitlines())
    return FloodmarkError(f"{file}, row {row}: {reason}: {text[:EXCERPT_LENGTH]!r}{others}")


def safe_length(max_bytes: int, names: Sequence[str]) -> int:
    """Return how many bytes of text a row of these columns can hold and be sure to fit."""
    fixed = sum(_MAX_GROWTH * len(name.encode()) + _MAX_FIELD_BYTES for name in names)
    return (max_bytes - fixed) // _MAX_GROWTH


def with_size_problem(
    rows: DataFrame, max_bytes: int, may_be_long: Column | None = None
) -> DataFrame:
    """Rows must be encoded to be measured, which `may_be_long` spares the others."""
    size = functions.expr("coalesce(octet_length(key), 0) + octet_length(value)")
    is_long = size > max_bytes if may_be_long is None else may_be_long & (size > max_bytes)
    problem = functions.when(is_long, too_long(max_bytes))
    return rows.withColumn("problem", functions.coalesce("problem", problem))


def too_long(max_bytes: int) -> str:
    return f"the record is longer than the {max_bytes:,} bytes that the topic takes"
