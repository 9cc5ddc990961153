"""Read JSON and JSON Lines. Without --schema, no number loses a digit and no field its place."""

import functools
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from pyspark.sql import Column, DataFrame, Row, functions
from pyspark.sql.types import ArrayType, MapType, StructType

from floodmark.errors import UsageError
from floodmark.pipeline.formats.json.values import (
    as_standard_json,
    field_of,
    with_problem,
    with_rows,
)
from floodmark.pipeline.sources.files import json_documents
from floodmark.pipeline.sources.files.options import Format, format_of
from floodmark.pipeline.sources.files.reading import Reading, Records
from floodmark.pipeline.sources.files.row_checks import set_aside, size_problem
from floodmark.pipeline.sources.files.scans import computed_once
from floodmark.pipeline.sources.files.tables import encoded, key_column
from floodmark.pipeline.sources.files.text_files import (
    ASSUMED_WINDOWS,
    Encoding,
    encoding_notes,
    encoding_problem,
    looks_like_windows,
    read_head,
    read_lines,
)


@dataclass(frozen=True, slots=True)
class _Layout:
    encoding: Encoding
    is_lines: bool


def read_json_files(reading: Reading) -> Records:
    layouts = [_layout(reading, rank) for rank in range(len(reading.files))]
    survey = _survey(reading, _rows(reading, layouts))
    if survey.undecoded and (corrected := _corrected(reading, layouts)) != layouts:
        layouts, survey = corrected, _survey(reading, _rows(reading, corrected))

    max_bytes = reading.max_bytes
    may_be_long = max_bytes is not None and _longest_record(reading, survey) > max_bytes

    def records(numbered: bool = False) -> DataFrame:
        rows = _encoded(reading, _rows(reading, layouts, numbered), survey.similar > survey.keyed)
        if max_bytes is None or not may_be_long:
            return rows
        too_long = size_problem(max_bytes, functions.col("key"), functions.col("value"))
        return rows.withColumn("problem", functions.coalesce("problem", too_long))

    rows, bad = records(), survey.bad
    if may_be_long:
        bad = rows.where("problem IS NOT NULL").count()
    rejects = set_aside(reading, records(numbered=True), bad) if bad else None
    key = reading.options.key
    if key is not None and reading.schema is None and survey.rows > bad and not survey.similar:
        raise UsageError(f"--key {key!r} is not a field of any row")
    return Records(
        (rows.where("problem IS NULL") if bad else rows).select("key", "value", "rank"),
        survey.rows - bad,
        reading.schema,
        rejects,
        bad,
        tuple(encoding_notes(reading, (layout.encoding for layout in layouts))),
    )


def _longest_record(reading: Reading, survey: Row) -> int:
    """The key repeats part of the value. Under a schema, each `{}` may fill up with nulls."""
    longest: int = 2 * (survey.longest or 0)
    if reading.schema is None:
        return longest
    is_nested = any(
        isinstance(field.dataType, ArrayType | MapType | StructType) for field in reading.schema
    )
    filled = 12 * len(reading.schema.json())
    return longest * filled if is_nested else 6 * longest + filled


def _layout(reading: Reading, rank: int) -> _Layout:
    """Many programs save JSON Lines under the ending .json."""
    head = read_head(reading, rank)
    if format_of(str(reading.files[rank]), reading.options.format) is Format.JSONL:
        return _Layout(head.encoding, is_lines=True)
    first_line = re.split(r"[\r\n]", head.text.lstrip(), maxsplit=1)[0]
    try:
        return _Layout(head.encoding, isinstance(json.loads(first_line), dict))
    except (ValueError, RecursionError):
        return _Layout(head.encoding, is_lines=False)


def _by_layout(layouts: Sequence[_Layout]) -> dict[_Layout, list[int]]:
    groups: dict[_Layout, list[int]] = {}
    for rank, layout in enumerate(layouts):
        groups.setdefault(layout, []).append(rank)
    return groups


def _corrected(reading: Reading, layouts: Sequence[_Layout]) -> list[_Layout]:
    """Look at the whole of each file for an encoding that its first bytes did not show."""
    result = list(layouts)
    for layout, ranks in _by_layout(layouts).items():
        if layout.encoding.is_assumed:
            pieces = json_documents.read_pieces(reading, layout.encoding, ranks)
            for rank, is_windows in pieces.groupBy("rank").agg(looks_like_windows()).collect():
                if is_windows:
                    result[rank] = replace(layout, encoding=ASSUMED_WINDOWS)
    return result


def _rows(reading: Reading, layouts: Sequence[_Layout], numbered: bool = False) -> DataFrame:
    tables = []
    text = functions.col("text")
    for layout, ranks in _by_layout(layouts).items():
        if layout.is_lines:
            row = "count(*) OVER (PARTITION BY rank ORDER BY position ROWS UNBOUNDED PRECEDING)"
            rows = (
                read_lines(reading, layout.encoding, {rank: {} for rank in ranks})
                .selectExpr("*", f"{row if numbered else 'NULL'} AS row", "NULL AS problem")
                .where(text.rlike(r"\S"))
            )
        else:
            rows = json_documents.read_objects(reading, layout.encoding, ranks)
        rows = rows.withColumn("text", as_standard_json(text))
        rows = with_problem(rows, reading.schema, "misfit")
        problem = functions.coalesce(encoding_problem(layout.encoding), "problem", "misfit")
        value = text if layout.is_lines else json_documents.compact(text)
        tables.append(
            rows.select(
                "rank", "row", "bytes", "is_text", value.alias("text"), problem.alias("problem")
            )
        )
    return functools.reduce(DataFrame.union, tables)


def _survey(reading: Reading, rows: DataFrame) -> Row:
    key = reading.options.key
    names = "NULL" if key is None or reading.schema else "json_object_keys(text)"
    rows = computed_once(rows, "names", f"CAST({names} AS ARRAY<STRING>)")
    (survey,) = rows.agg(
        functions.count("*").alias("rows"),
        functions.count("problem").alias("bad"),
        functions.expr("count_if(NOT is_text) AS undecoded"),
        functions.expr("max(octet_length(text)) AS longest"),
        functions.count_if(functions.array_contains("names", key or "")).alias("keyed"),
        functions.count(_key_name(functions.col("names"), key or "")).alias("similar"),
    ).collect()
    return survey


def _key_name(names: Column, key: str) -> Column:
    """Return the key's field, which may be spelled with other spaces and capitals."""
    wanted = functions.lower(functions.lit(key.strip()))
    similar = functions.filter(names, lambda name: functions.lower(functions.trim(name)) == wanted)
    return functions.when(functions.array_contains(names, key), key).otherwise(
        functions.get(similar, 0)
    )


def _encoded(reading: Reading, rows: DataFrame, key_varies: bool) -> DataFrame:
    text, key = functions.col("text"), reading.options.key
    if reading.schema is not None:
        names = reading.schema.names
        rows = with_rows(rows, reading.schema, name="misfit")
        values = [
            field_of(reading.schema, index).cast(field.dataType)
            for index, field in enumerate(reading.schema)
        ]
        return encoded(rows, names, values, key_column(reading, names))
    rows = rows.withColumn("value", text)
    if key is None:
        return rows.withColumn("key", functions.lit(None).cast("string"))
    name = _key_name(functions.json_object_keys(text), key) if key_varies else functions.lit(key)
    return rows.withColumn("name", name).selectExpr("*", "json_tuple(text, name) AS key")
