"""Split JSON files that are not one object a line into their objects, as written.

Spark's own reader holds a whole array in memory, and passes its numbers through doubles. Here a
file is cut at each `{`, and running totals of quotes and braces tell which cuts begin an object.
"""

from collections.abc import Sequence

from pyspark.sql import Column, DataFrame, functions

from floodmark.pipeline.sources.files.reading import Reading
from floodmark.pipeline.sources.files.text_files import (
    UTF_8,
    WINDOWS_1252,
    Encoding,
    java_charset,
    read_lines,
)

_IN_STRING = r'(?:[^"\\]++|\\.)*+'
_IN_ORDER = "PARTITION BY rank ORDER BY position"
_BEFORE = f"OVER ({_IN_ORDER} ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)"


def read_pieces(reading: Reading, encoding: Encoding, ranks: Sequence[int]) -> DataFrame:
    """Return what `read_lines` does, for the stretches of text between the `{`."""
    facts: dict[int, dict[str, object]] = {rank: {} for rank in ranks}
    if encoding.name in (UTF_8, WINDOWS_1252):
        return read_lines(reading, encoding, facts, split_at="{")
    # In other encodings, the bytes of a brace also occur within other characters.
    return (
        read_lines(reading, encoding, facts, whole=True)
        .selectExpr("rank", "posexplode(split(text, '[{]')) AS (position, text)")
        .withColumn("bytes", functions.encode("text", java_charset(reading, encoding)))
        .withColumn("is_text", ~functions.col("text").contains("\ufffd"))
    )


def read_objects(reading: Reading, encoding: Encoding, ranks: Sequence[int]) -> DataFrame:
    """Return `rank`, `row` (the object's first line), `bytes`, `text`, `is_text` and `problem`."""
    outside_strings = (
        rf"""regexp_replace(IF(in_string, concat('"', text), text), r'(?s)"{_IN_STRING}"?', '')"""
    )
    brace = "{".encode(encoding.name).hex()
    objects = (
        read_pieces(reading, encoding, ranks)
        .selectExpr(
            "*",
            rf"""coalesce(sum(regexp_count(regexp_replace(text, r'\\.', ''), '"')) {_BEFORE}, 0)"""
            " % 2 = 1 AS in_string",
            rf"coalesce(sum(regexp_count(text, r'\r\n?|\n')) {_BEFORE}, 0) + 1 AS line",
            f"count(*) {_BEFORE} = 0 AS is_first",
        )
        .selectExpr(
            "*",
            "int(NOT in_string AND NOT is_first) AS opened",
            f"regexp_count({outside_strings}, '[}}]') AS closed",
        )
        .selectExpr("*", f"opened = 1 AND sum(opened - closed) {_BEFORE} <= 0 AS begins")
        .selectExpr("*", f"count_if(begins) OVER ({_IN_ORDER} ROWS UNBOUNDED PRECEDING) AS object")
        .groupBy("rank", "object")
        .agg(
            functions.expr("sort_array(collect_list(struct(position, text, bytes))) AS parts"),
            functions.expr("bool_and(is_text) AS is_text"),
            functions.expr("min(line) AS row"),
        )
        .selectExpr(
            "rank",
            "object",
            "row",
            "is_text",
            "concat(IF(object = 0, '', '{'), array_join(parts.text, '{')) AS written",
            f"binary(concat(IF(object = 0, '', string(X'{brace}')), "
            f"array_join(CAST(parts.bytes AS ARRAY<STRING>), string(X'{brace}')))) AS bytes",
        )
    )
    # Object 0 is what stands before the first brace; the others end with what follows them.
    in_file = "PARTITION BY rank ORDER BY object"
    is_empty = r"written RLIKE r'\A\s*+(?:\[\s*+\]\s*+)?\z'"
    is_sound_start = r"written RLIKE r'\A\s*+(?:\[\s*+)?\z'"
    return (
        objects.selectExpr(
            "*",
            rf"first(written RLIKE r'\A\s*+\[') "
            f"OVER ({in_file} ROWS UNBOUNDED PRECEDING) AS in_array",
            f"lead(object) OVER ({in_file}) IS NULL AS is_last",
        )
        .where(f"object > 0 OR NOT IF(is_last, {is_empty}, {is_sound_start})")
        .selectExpr(
            "rank",
            "row",
            "bytes",
            "is_text",
            r"""CASE WHEN NOT in_array OR object = 0 THEN written
                WHEN is_last THEN regexp_replace(written, r'\]\s*+\z', '')
                ELSE regexp_replace(written, r',\s*+\z', '') END AS text""",
            r"""CASE WHEN object = 0 THEN 'not a JSON object, or an array of objects'
                WHEN in_array AND is_last AND NOT written RLIKE r'\]\s*+\z'
                    THEN 'the file ends before its array does'
                WHEN in_array AND NOT is_last AND NOT written RLIKE r',\s*+\z'
                    THEN 'no comma follows the object'
                END AS problem""",
        )
    )


def compact(text: Column) -> Column:
    """Take out the layout of sound JSON, and leave its strings and digits."""
    return functions.regexp_replace(text, rf'("{_IN_STRING}")|\s++', "$1")
