"""Read JSON and JSON Lines. Without --schema, no number loses a digit and no field its place."""

import functools
import json
from collections.abc import Mapping, Sequence
from dataclasses import replace

from pyspark.sql import Column, DataFrame, Row, functions
from pyspark.sql.types import ArrayType, MapType, StructType

from floodmark.errors import UsageError
from floodmark.pipeline.formats.json.values import (
    as_standard_json,
    field_of,
    with_problem,
    with_rows,
)
from floodmark.pipeline.sources.files.column_names import matching
from floodmark.pipeline.sources.files.json.objects import COLUMNS, ObjectReader, check_document_size
from floodmark.pipeline.sources.files.options import Format
from floodmark.pipeline.sources.files.row_checks import good_rows, set_aside, with_size_problem
from floodmark.pipeline.sources.files.scan import FileScan, Records, by_file
from floodmark.pipeline.sources.files.serialization import serialized
from floodmark.pipeline.sources.files.tasks import Part, first_rows, map_files, map_lines
from floodmark.pipeline.sources.files.text import WINDOWS_NOTE, Decoder
from floodmark.pipeline.spark.literals import item_at

_HEAD_BYTES = 64 * 1024


def read_json(scan: FileScan) -> Records:
    if scan.options.text_columns:
        raise UsageError("--text is for CSV and workbooks: for JSON, --schema sets the types")
    reader = ObjectReader(
        scan.files, {rank: scan.encoding_of(rank) for rank in range(len(scan.files))}
    )
    documents = [rank for rank, each in reader.encodings.items() if not _is_lines(scan, rank, each)]
    for rank in documents:
        check_document_size(scan.files[rank], scan.files[rank].size)
    parts = _survey(scan, _rows(scan, reader, documents))
    count, bad, keyed, similar = (
        sum(each[name] for each in parts.values()) for name in ("rows", "bad", "keyed", "similar")
    )
    longest = max((each.longest or 0 for each in parts.values()), default=0)
    may_be_long = scan.max_bytes is not None and _longest_record(scan, longest) > scan.max_bytes

    def records(reader: ObjectReader) -> DataFrame:
        rows = _rows(scan, reader, documents).where("text IS NOT NULL")
        rows = _serialized(scan, rows, key_varies=similar > keyed)
        return with_size_problem(rows, scan.max_bytes) if scan.max_bytes and may_be_long else rows

    rows, rejects = records(reader), None
    if may_be_long:
        bad = rows.where("problem IS NOT NULL").count()
    if bad:
        firsts = first_rows({part: each.lines for part, each in parts.items()})
        rejects = set_aside(scan, records(replace(reader, first_rows=firsts)), bad)
    if (key := _key_field(scan)) is not None and count > bad and not similar:
        raise UsageError(f"--key {key!r} is not a field of any row")
    windows = {part.rank: [WINDOWS_NOTE] for part, each in parts.items() if each.windows}
    layouts = {
        rank: ["read as a JSON document." if rank in documents else "read as one object a line."]
        for rank in reader.encodings
    }
    return Records(
        good_rows(rows, bad),
        count - bad,
        scan.schema,
        rejects,
        bad,
        by_file(scan.files, windows),
        by_file(scan.files, layouts),
    )


def _is_lines(scan: FileScan, rank: int, encoding: str | None) -> bool:
    """Many programs save JSON Lines under the ending .json."""
    if scan.format_of(rank) is Format.JSONL:
        return True
    with scan.open_text(rank) as stream:
        head = Decoder(encoding).text(stream.read(_HEAD_BYTES))
    try:
        return isinstance(json.loads(head.lstrip().replace("\r", "\n").partition("\n")[0]), dict)
    except (ValueError, RecursionError):
        return False


def _key_field(scan: FileScan) -> str | None:
    """Return the key, if it is one field of objects that go as they are."""
    is_one_field = len(scan.key) == 1 and "," not in scan.key[0]
    return scan.key[0] if is_one_field and scan.schema is None else None


def _longest_record(scan: FileScan, longest_text: int) -> int:
    """The key repeats part of the value. Under a schema, each `{}` may fill up with nulls."""
    longest = 2 * longest_text
    if scan.schema is None:
        return longest
    is_nested = any(
        isinstance(each.dataType, ArrayType | MapType | StructType) for each in scan.schema
    )
    filled = 12 * len(scan.schema.json())
    return longest * filled if is_nested else 6 * longest + filled


def _rows(scan: FileScan, reader: ObjectReader, documents: Sequence[int]) -> DataFrame:
    frames = [map_files(scan, documents, reader.read_document, COLUMNS)] if documents else []
    if others := set(reader.encodings).difference(documents):
        encodings = {rank: reader.encodings[rank] for rank in sorted(others)}
        frames.append(map_lines(scan, encodings, reader.read_lines, COLUMNS))
    rows = functools.reduce(DataFrame.union, frames)
    rows = _with_folder_fields(scan, rows.withColumn("text", as_standard_json(rows["text"])))
    rows = with_problem(rows, scan.schema, "misfit")
    problem = functions.when(functions.isnotnull("text"), functions.coalesce("problem", "misfit"))
    return rows.select("rank", "start", "row", "text", "bytes", "windows", problem.alias("problem"))


def _with_folder_fields(scan: FileScan, rows: DataFrame) -> DataFrame:
    """Add each `name=value` folder to the objects that lack the field, as their last."""
    folders = [file.folder_columns() for file in scan.files]
    text = functions.col("text")
    for name in dict.fromkeys(name for each in folders for name in each):
        field = (scan.schema and matching(name, scan.schema.names)) or name
        pairs = [
            json.dumps({field: each[name]}, ensure_ascii=False, separators=(",", ":"))[1:]
            if name in each
            else None
            for each in folders
        ]
        pair, names = item_at(pairs, "rank"), functions.json_object_keys(text)
        is_lacking = (
            pair.isNotNull() & ~functions.array_contains(names, field) & text.rlike(r"\}\s*\z")
        )
        start = functions.regexp_replace(text, r"\s*\}\s*\z", "")
        comma = functions.when(functions.size(names) > 0, ",").otherwise("")
        added = functions.concat(start, comma, pair)
        rows = rows.withColumn("text", functions.when(is_lacking, added).otherwise(text))
    return rows


def _survey(scan: FileScan, rows: DataFrame) -> Mapping[Part, Row]:
    key = _key_field(scan)
    names = "CAST(NULL AS ARRAY<STRING>)" if key is None else "json_object_keys(text)"
    # Spark would compute the names again for each use, unless they come out of a generator.
    parts = (
        rows.selectExpr("*", f"explode(array({names})) AS names")
        .groupBy("rank", "start")
        .agg(
            functions.count("*").alias("lines"),
            functions.count("text").alias("rows"),
            functions.count("problem").alias("bad"),
            functions.bool_or("windows").alias("windows"),
            functions.expr("max(octet_length(text)) AS longest"),
            functions.count_if(functions.array_contains("names", key or "")).alias("keyed"),
            functions.count(_key_name(functions.col("names"), key or "")).alias("similar"),
        )
    )
    return {Part(each.rank, each.start): each for each in parts.collect()}


def _key_name(names: Column, key: str) -> Column:
    """Return the key's field, which may be spelled with other spaces and capitals."""
    wanted = functions.lower(functions.lit(key.strip()))
    similar = functions.filter(names, lambda name: functions.lower(functions.trim(name)) == wanted)
    return functions.when(functions.array_contains(names, key), key).otherwise(
        functions.get(similar, 0)
    )


def _serialized(scan: FileScan, rows: DataFrame, key_varies: bool) -> DataFrame:
    text = functions.col("text")
    if scan.schema is not None:
        values = [
            field_of(scan.schema, index).cast(field.dataType)
            for index, field in enumerate(scan.schema)
        ]
        return serialized(
            scan, with_rows(rows, scan.schema, name="misfit"), scan.schema.names, values
        )
    rows = rows.withColumn("value", text)
    if (key := _key_field(scan)) is None:
        return rows.withColumn("key", functions.lit(None).cast("string"))
    name = _key_name(functions.json_object_keys(text), key) if key_varies else functions.lit(key)
    return rows.withColumn("name", name).selectExpr("*", "json_tuple(text, name) AS key")
