"""Read typed files, whose columns may differ, as one table of the types that hold them all."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from pyspark.sql import Column, DataFrame, functions
from pyspark.sql.pandas.types import from_arrow_schema
from pyspark.sql.types import (
    ArrayType,
    BinaryType,
    DataType,
    DoubleType,
    FloatType,
    LongType,
    MapType,
    NullType,
    StringType,
    StructField,
    StructType,
    TimestampNTZType,
    TimestampType,
    VariantType,
)

from floodmark.errors import FloodmarkError, UsageError
from floodmark.pipeline.schema.conversion import with_leaves_converted
from floodmark.pipeline.schema.merging import common_type
from floodmark.pipeline.schema.names import listed
from floodmark.pipeline.schema.types import plain
from floodmark.pipeline.sources.files.column_names import ColumnNames, absence_notes, matching
from floodmark.pipeline.sources.files.input_file import TableVersion
from floodmark.pipeline.sources.files.options import Format
from floodmark.pipeline.sources.files.row_checks import (
    good_rows,
    safe_length,
    set_aside,
    with_size_problem,
)
from floodmark.pipeline.sources.files.scan import FileScan, Records, by_file, remote_stream
from floodmark.pipeline.sources.files.serialization import serialized
from floodmark.pipeline.sources.files.streams import opened
from floodmark.pipeline.sources.files.tasks import (
    RESULTS,
    map_files,
    results_of,
    spark_paths,
    with_rank,
)
from floodmark.pipeline.sources.files.typed import iceberg, parquet
from floodmark.pipeline.sources.files.typed.arrow_types import may_have_nanoseconds
from floodmark.pipeline.sources.files.typed.batches import BatchReader
from floodmark.pipeline.spark.literals import item_at

_NESTED = (ArrayType, MapType, StructType)
# Up to here, a double holds every whole number.
_EXACT = 2**53


@dataclass(slots=True)
class _Group:
    """Files that declare the same columns, and lie in folders of the same names."""

    declared: Any
    """Their Arrow schema, or None if Spark reads them itself."""
    ranks: list[int]


class _Table(NamedTuple):
    ranks: Sequence[int]
    rows: DataFrame
    """`rank`, `row` and the cells."""
    cells: Mapping[str, StructField]
    """By the name of their column."""


def read_typed(scan: FileScan) -> Records:
    if scan.schema is not None or scan.options.text_columns:
        flag = "--text" if scan.schema is None else "--schema"
        raise UsageError(f"{flag} is for files without types of their own, and {scan.files[0]} has")
    reader = BatchReader(scan.files, scan.options.format)
    groups = _groups(scan, reader)
    reader = replace(reader, with_nanoseconds=_with_nanoseconds(scan, reader, groups))
    columns = scan.column_names()
    tables = [_table(scan, reader, group, columns) for group in groups]
    names = columns.names
    nanoseconds = {matching(name, names) or name for name in reader.with_nanoseconds}
    schema = StructType(
        [StructField(name, _type_of(scan, name, tables, name in nanoseconds)) for name in names]
    )

    rows = functools.reduce(DataFrame.union, (_widened(table, schema) for table in tables))
    values = [functions.col(f"cell{place}") for place in range(len(names))]
    rows = serialized(scan, rows.withColumn("text_bytes", _text_bytes(schema)), names, values)
    if scan.max_bytes is not None:
        may_be_long = functions.col("text_bytes") > safe_length(scan.max_bytes, names)
        rows = with_size_problem(rows, scan.max_bytes, may_be_long)
    ((count, bad),) = rows.selectExpr("count(*)", "count(problem)").collect()
    faulty = rows.selectExpr("rank", "row", "problem", "value AS text", "binary(value) AS bytes")

    notes = by_file(
        scan.files,
        {rank: absence_notes(names, table.cells) for table in tables for rank in table.ranks},
    )
    if as_text := [
        name for name in names if name in nanoseconds and not _is_time(schema[name].dataType)
    ]:
        notes.append(f"Timestamps are text in {listed(as_text)}, since Spark has no nanoseconds.")
    decisions = [f"{file}: {_described(file.table)}." for file in scan.files if file.table]
    rejects = set_aside(scan, faulty, bad) if bad else None
    return Records(good_rows(rows, bad), count - bad, schema, rejects, bad, notes, decisions)


def _described(table: TableVersion) -> str:
    if table.kind == iceberg.KIND:
        return f"an Iceberg table, at snapshot {table.number}"
    return f"a Delta table, at version {table.number}"


def _groups(scan: FileScan, reader: BatchReader) -> list[_Group]:
    groups: dict[object, _Group] = {}
    for rank, file in enumerate(scan.files):
        layout, declared = None, None
        if not file.table and file.member is None and scan.format_of(rank) is Format.PARQUET:
            with opened(file, remote_stream(scan.spark, file)) as stream:
                # pandas gives the columns of an empty table a type that says nothing.
                if parquet.is_empty(stream) and (groups or rank + 1 < len(scan.files)):
                    continue
                layout = parquet.declaration_for_spark(stream)
        if layout is None:
            declared = reader.declared(rank, remote_stream(scan.spark, file))
            layout = declared.serialize().to_pybytes()
            if not declared.names or len(set(declared.names)) < len(declared.names):
                raise FloodmarkError(
                    f"{file}: the columns need distinct names, but are {listed(declared.names)}"
                )
        groups.setdefault((layout, *file.folder_columns()), _Group(declared, [])).ranks.append(rank)
    return list(groups.values())


def _with_nanoseconds(scan: FileScan, reader: BatchReader, groups: list[_Group]) -> frozenset[str]:
    """Return the columns that have such digits in these files, or have had them in the topic."""
    names, ranks = set[str](), []
    for group in groups:
        if fields := [each.name for each in group.declared or () if may_have_nanoseconds(each)]:
            ranks += group.ranks
            names |= {name for name in fields if _known_type(scan, name) == StringType()}
    found = results_of(map_files(scan, ranks, reader.find_nanoseconds, RESULTS)) if ranks else []
    return frozenset(names.union(*found))


def _table(scan: FileScan, reader: BatchReader, group: _Group, columns: ColumnNames) -> _Table:
    if group.declared is None:
        own = scan.spark.read.parquet(*spark_paths(scan, group.ranks))
        names, metadata = own.columns, own.metadataColumn("_metadata")
        cells = [f"c{place}" for place in range(len(names))]
        rows = own.select(metadata["file_path"], metadata["row_index"] + 1, "*")
        rows = with_rank(scan, rows.toDF("file_path", "row", *cells), group.ranks)
    else:
        names = group.declared.names
        converted = reader.converted_schema(group.ranks[0], group.declared)
        schema = from_arrow_schema(converted, prefer_timestamp_ntz=True)
        rows, cells = map_files(scan, group.ranks, reader.read, schema), schema.names[2:]

    folders = [file.folder_columns() for file in scan.files]
    for name in folders[group.ranks[0]]:
        if not matching(name, names):
            names, cells = [*names, name], [*cells, f"c{len(cells)}"]
            rows = rows.withColumn(cells[-1], item_at([each.get(name) for each in folders], "rank"))
    fields = [rows.schema[cell] for cell in cells]
    return _Table(group.ranks, rows, dict(zip(columns.add(names), fields, strict=True)))


def _known_type(scan: FileScan, name: str) -> DataType:
    found = matching(name, scan.known.names)
    return NullType() if found is None else scan.known[found].dataType


def _is_time(kind: DataType) -> bool:
    return isinstance(kind, TimestampType | TimestampNTZType)


def _type_of(
    scan: FileScan, name: str, tables: Sequence[_Table], has_nanoseconds: bool
) -> DataType:
    """Return the type that holds the column's values in all files: the topic's, if that does."""
    kind: DataType = NullType()
    for table in (each for each in tables if name in each.cells):
        here = plain(StructType([table.cells[name]]))[0].dataType
        if has_nanoseconds and _is_time(here):
            here = StringType()
        if (wider := common_type(kind, here)) is None:
            raise FloodmarkError(
                f"{scan.files[table.ranks[0]]}: column {name!r} is {here.simpleString()}, "
                f"but {kind.simpleString()} in an earlier file"
            )
        kind = wider
    known = _known_type(scan, name)
    if has_nanoseconds and _is_time(known):
        return known
    is_lossless = not isinstance(kind, _NESTED) and (kind, known) != (LongType(), DoubleType())
    return known if is_lossless and common_type(known, kind) == known else kind


def _widened(table: _Table, schema: StructType) -> DataFrame:
    """Return `rank`, `row`, `problem`, and for each column of the schema `cell` and its place."""
    cells, problems = [], [functions.lit(None).cast("string")]
    for place, field in enumerate(schema):
        value = functions.lit(None).cast(field.dataType)
        if (own := table.cells.get(field.name)) is not None:
            # JSON's names are text, and Spark would write a date among them as its count of days.
            kind = plain(StructType([own]))[0].dataType
            cell = functions.col(own.name).cast(kind)
            value = with_leaves_converted(cell, kind, field.dataType, _widened_leaf)
            if kind == StringType() and _is_time(field.dataType):
                reason = f"column {field.name!r} has nanoseconds, which the topic's type lacks"
                problems.append(functions.when(cell.rlike(r"\.\d{6}0*[1-9]"), reason))
            elif (kind, field.dataType) == (LongType(), DoubleType()):
                reason = f"column {field.name!r} is DOUBLE in another file, and this would round"
                value = cell.cast("double")
                problems.append(functions.when(~cell.between(-_EXACT, _EXACT), reason))
        cells.append(value.alias(f"cell{place}"))
    return table.rows.select("rank", "row", functions.coalesce(*problems).alias("problem"), *cells)


def _widened_leaf(value: Column, old: DataType, new: DataType) -> Column:
    if _is_time(old) and new == StringType():
        zone = "X" if old == TimestampType() else ""
        return functions.date_format(value, f"yyyy-MM-dd'T'HH:mm:ss.SSSSSSSSS{zone}")
    if old == FloatType():
        # A cast would turn 0.1 into 0.10000000149.
        return value.cast("string").cast(new)
    if (old, new) == (LongType(), DoubleType()):
        cause = " is a BIGINT that does not fit the DOUBLE which its column is in another file"
        failure = functions.raise_error(
            functions.concat(value.cast("string"), functions.lit(cause))
        )
        return functions.when(~value.between(-_EXACT, _EXACT), failure).otherwise(value.cast(new))
    return value.cast(new)


def _text_bytes(schema: StructType) -> Column:
    """Measure the columns whose types do not bound their length."""
    lengths = ["bigint(0)"]
    for place, field in enumerate(schema):
        if isinstance(field.dataType, StringType | BinaryType):
            lengths.append(f"coalesce(octet_length(cell{place}), 0)")
        elif isinstance(field.dataType, (*_NESTED, VariantType)):
            as_json = f"to_json(cell{place}, map('ignoreNullFields', 'false'))"
            lengths.append(f"coalesce(octet_length({as_json}), 0)")
    return functions.expr(f"aggregate(array({', '.join(lengths)}), 0L, (sum, each) -> sum + each)")
