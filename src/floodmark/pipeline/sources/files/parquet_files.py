"""Read Parquet files, whose columns may differ, with `name=value` folders as text columns."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from urllib.parse import unquote

from pyspark.sql import Column, DataFrame, functions
from pyspark.sql.types import (
    ArrayType,
    BinaryType,
    ByteType,
    DataType,
    DoubleType,
    IntegerType,
    LongType,
    MapType,
    NullType,
    ShortType,
    StringType,
    StructType,
    VariantType,
)

from floodmark.errors import FloodmarkError, UsageError
from floodmark.pipeline.schema.names import named
from floodmark.pipeline.sources.files.column_names import ColumnNames, absence_notes
from floodmark.pipeline.sources.files.listing import InputFile
from floodmark.pipeline.sources.files.reading import Reading, Records
from floodmark.pipeline.sources.files.row_checks import set_aside
from floodmark.pipeline.sources.files.scans import spark_paths, with_file_facts
from floodmark.pipeline.sources.files.tables import encoded, key_column, with_size_problem
from floodmark.pipeline.spark.errors import spark_errors
from floodmark.pipeline.spark.file_details import parquet_schema

_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
# Each holds every value of those before it.
_WIDENINGS: tuple[tuple[DataType, ...], ...] = (
    (ByteType(), ShortType(), IntegerType(), LongType()),
    (ByteType(), ShortType(), IntegerType(), DoubleType()),
)


@dataclass(frozen=True, slots=True)
class _Layout:
    """What files must share to be read together."""

    declaration: str
    nanoseconds: tuple[tuple[str, bool], ...]  # each such column, and whether it is in UTC
    folders: tuple[str, ...]


def read_parquet_files(reading: Reading) -> Records:
    if reading.schema is not None:
        raise UsageError("--schema is for CSV and JSON: a Parquet file has its own")
    if reading.options.text_columns:
        raise UsageError("--text is for CSV: a Parquet file has its own types")
    groups: dict[_Layout, list[int]] = {}
    for rank in range(len(reading.files)):
        groups.setdefault(_layout(reading, rank), []).append(rank)

    columns = reading.column_names()
    tables, present = [], list[tuple[str, Sequence[str]]]()
    types: dict[str, DataType] = {}
    for layout, ranks in groups.items():
        table, names = _read(reading, layout, ranks, columns)
        tables.append(table)
        present += [(str(reading.files[rank]), names) for rank in ranks]
        for name in names:
            earlier = types.get(name, NullType())
            here = table.schema[f"cell{columns.names.index(name)}"].dataType
            if (common := _common_type(earlier, here)) is None:
                raise FloodmarkError(
                    f"{reading.files[ranks[0]]}: column {name!r} is {here.simpleString()}, "
                    f"but {earlier.simpleString()} in an earlier file"
                )
            types[name] = common

    names = columns.names
    rows = functools.reduce(lambda first, second: first.unionByName(second, True), tables)
    values = [_as_known(reading, name, index, types[name]) for index, name in enumerate(names)]
    schema = rows.select(*map(Column.alias, values, names)).schema
    text_bytes = _text_bytes(rows, len(names))
    rows = encoded(
        rows.withColumn("text_bytes", text_bytes), names, values, key_column(reading, names)
    )
    rows = with_size_problem(reading, rows, functions.col("text_bytes"), names)
    ((count, bad),) = rows.selectExpr("count(*)", "count(problem)").collect()
    faulty = rows.selectExpr("rank", "row", "problem", "value AS text", "binary(value) AS bytes")
    return Records(
        (rows.where("problem IS NULL") if bad else rows).select("key", "value", "rank"),
        count - bad,
        schema,
        set_aside(reading, faulty, bad) if bad else None,
        bad,
        tuple(absence_notes(names, present)),
    )


def folder_columns(file: InputFile) -> dict[str, str | None]:
    below = "" if file.base is None else file.address.removeprefix(file.base)
    folders = (folder.partition("=") for folder in below.split("/")[:-1])
    return {
        unquote(name): None if value == _HIVE_NULL else unquote(value)
        for name, equals, value in folders
        if name and equals
    }


def _layout(reading: Reading, rank: int) -> _Layout:
    file = reading.files[rank]
    with spark_errors(f"cannot read {file}"):
        declaration, nanoseconds = parquet_schema(reading.spark, file.address)
    if len(nanoseconds) < declaration.count("(TIMESTAMP(NANOS,"):
        raise FloodmarkError(
            f"{file} has nanosecond timestamps in a nested column; save them as microseconds"
        )
    return _Layout(declaration, nanoseconds, tuple(folder_columns(file)))


def _read(
    reading: Reading, layout: _Layout, ranks: list[int], columns: ColumnNames
) -> tuple[DataFrame, Sequence[str]]:
    """Return the rows, with each column as `cell` and its place, and the columns' names."""
    if layout.nanoseconds:
        # Spark refuses them otherwise. It looks at this again when the rows are read.
        reading.spark.conf.set("spark.sql.legacy.parquet.nanosAsLong", "true")
    table = reading.spark.read.parquet(*spark_paths(reading, ranks))
    values = {name: named(name) for name in table.columns}
    problems = [functions.lit(None).cast("string")]
    for name, is_utc in layout.nanoseconds:
        reason = f"column {name!r} has nanoseconds, which Spark would drop; round to microseconds"
        problems.append(functions.when(named(name) % 1000 != 0, reason))
        microseconds = functions.call_function("div", named(name), functions.lit(1000))
        epoch = functions.expr("TIMESTAMP_NTZ '1970-01-01 00:00:00'")
        values[name] = (
            functions.timestamp_micros(microseconds)
            if is_utc
            else functions.timestamp_add("MICROSECOND", microseconds, epoch)
        )

    folders = [name for name in layout.folders if name not in values]
    names = columns.add([*values, *folders])
    cells = [f"cell{columns.names.index(name)}" for name in names]
    metadata = table.metadataColumn("_metadata")
    rows = table.select(
        *map(Column.alias, values.values(), cells),
        metadata["file_path"].alias("path"),
        (metadata["row_index"] + 1).alias("row"),
        functions.coalesce(*problems).alias("problem"),
    )
    folder_cells = dict(zip(cells[len(values) :], folders, strict=True))
    facts = {
        rank: {
            cell: folder_columns(reading.files[rank])[name] for cell, name in folder_cells.items()
        }
        for rank in ranks
    }
    types = ", ".join(f"{cell} STRING" for cell in folder_cells)
    return with_file_facts(reading, rows, facts, types), names


def _common_type(first: DataType, second: DataType) -> DataType | None:
    """Return the type that holds the values of both unchanged, if there is one."""
    if first.simpleString() == second.simpleString() or second == NullType():
        return first
    if first == NullType():
        return second
    for chain in _WIDENINGS:
        if first in chain and second in chain:
            return max(first, second, key=chain.index)
    if isinstance(first, ArrayType) and isinstance(second, ArrayType):
        element = _common_type(first.elementType, second.elementType)
        return None if element is None else ArrayType(element)
    if isinstance(first, StructType) and isinstance(second, StructType):
        types = {field.name: field.dataType for field in first}
        merged = StructType()
        for name, data_type in (types | {field.name: field.dataType for field in second}).items():
            if (common := _common_type(types.get(name, data_type), data_type)) is None:
                return None
            merged.add(name, common)
        return merged
    return None


def _as_known(reading: Reading, name: str, index: int, data_type: DataType) -> Column:
    cell = functions.col(f"cell{index}")
    if name in reading.known.names and not isinstance(data_type, ArrayType | MapType | StructType):
        known = reading.known[name].dataType
        if _common_type(known, data_type) == known:
            return cell.cast(known)
    return cell


def _text_bytes(rows: DataFrame, width: int) -> Column:
    """Measure the columns whose types do not bound their length."""
    lengths = ["bigint(0)"]
    for cell in (f"cell{index}" for index in range(width)):
        data_type = rows.schema[cell].dataType
        if isinstance(data_type, StringType | BinaryType):
            lengths.append(f"coalesce(octet_length({cell}), 0)")
        elif isinstance(data_type, ArrayType | MapType | StructType | VariantType):
            as_json = f"to_json({cell}, map('ignoreNullFields', 'false'))"
            lengths.append(f"coalesce(octet_length({as_json}), 0)")
    return functions.expr(f"aggregate(array({', '.join(lengths)}), 0L, (sum, each) -> sum + each)")
