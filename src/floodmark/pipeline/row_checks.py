"""Check every row in one pass, before anything is written."""

from urllib.parse import unquote

from pyspark.sql import Column, DataFrame, Row, functions

from floodmark.errors import FloodmarkError

_EXCERPT_LENGTH = 120


def file_name() -> Column:
    """Return the place of a row that was read from a file."""
    return functions.input_file_name().alias("place")


def check_rows(rows: DataFrame, *aggregates: Column) -> Row:
    """Return the count of `rows` and the given aggregates, or fail on a row with a problem.

    Each row has a `place` (where it came from), its `text`, and a `problem` (null if it is sound).
    """
    (summary,) = rows.agg(*row_counts(), *aggregates).collect()
    fail_on_faults(rows, summary)
    return summary


def row_counts() -> tuple[Column, Column]:
    return functions.count("*").alias("rows"), functions.count("problem").alias("faults")


def fail_on_faults(rows: DataFrame, counts: Row) -> None:
    """Given the `row_counts` of `rows`, describe the first row with a problem."""
    if counts.faults:
        excerpt = functions.substring(functions.make_valid_utf8("text"), 1, _EXCERPT_LENGTH)
        faults = rows.where(functions.isnotnull("problem")).select("place", "problem", excerpt)
        ((place, problem, text),) = faults.take(1)
        others = f" (and {counts.faults - 1:,} more)" if counts.faults > 1 else ""
        raise FloodmarkError(f"{readable_place(place)}: {problem}: {text!r}{others}")


def readable_place(place: str) -> str:
    return unquote(place.removeprefix("file://"))
