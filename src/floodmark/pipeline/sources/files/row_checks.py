"""Stop at the first bad row, or set the bad rows aside."""

from pyspark.sql import Column, DataFrame, functions

from floodmark.errors import FloodmarkError
from floodmark.pipeline.sources.files.reading import Reading
from floodmark.pipeline.spark.literals import small_table

_EXCERPT_LENGTH = 120
# JSON writes a control character as six bytes, and the key repeats one of the values.
_MAX_GROWTH = 7
# More than any number or time takes, with its quotes, colon and comma, and again as the key.
_MAX_FIELD_BYTES = 100


def set_aside(reading: Reading, rows: DataFrame, count: int) -> DataFrame:
    """Return the `count` rows with a problem as rejects, or fail on the first.

    Each row has its file's `rank`, its number as `row`, `bytes`, `text`, and a `problem` or null.
    """
    bad = rows.where("problem IS NOT NULL")
    if reading.keep_going:
        names = [{"rank": rank, "file": str(file)} for rank, file in enumerate(reading.files)]
        return bad.join(small_table(reading.spark, names, "rank INT, file STRING"), "rank").select(
            "file", functions.col("row").cast("long"), "bytes", bad["problem"].alias("reason")
        )
    excerpt = f"make_valid_utf8(left(text, {_EXCERPT_LENGTH}))"
    first = bad.selectExpr("rank", "row", "problem", excerpt).orderBy("rank", "row").first()
    if first is None:
        raise FloodmarkError(f"{reading.files[0]} or another file changed while it was being read")
    rank, row, problem, text = first
    others = f" (and {count - 1:,} more)" if count > 1 else ""
    reason = " ".join(problem.splitlines())
    raise FloodmarkError(f"{reading.files[rank]}, row {row}: {reason}: {text!r}{others}")


def safe_length(max_bytes: int, names: list[str]) -> int:
    """Return how many bytes of text a row of these columns can hold and be sure to fit."""
    fixed = sum(_MAX_GROWTH * len(name.encode()) + _MAX_FIELD_BYTES for name in names)
    return (max_bytes - fixed) // _MAX_GROWTH


def size_problem(max_bytes: int, key: Column, value: Column) -> Column:
    size = functions.coalesce(functions.octet_length(key), functions.lit(0))
    return functions.when(size + functions.octet_length(value) > max_bytes, too_long(max_bytes))


def too_long(max_bytes: int) -> str:
    return f"the record is longer than the {max_bytes:,} bytes that the topic takes"
