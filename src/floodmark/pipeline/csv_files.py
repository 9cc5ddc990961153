"""Read CSV files as a typed table, or say which row is wrong."""

import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pyspark.sql import Column, DataFrame, SparkSession, functions
from pyspark.sql.types import StringType, StructField, StructType

from floodmark.errors import FloodmarkError, UsageError
from floodmark.pipeline import text_types
from floodmark.pipeline.csv_header import Header, read_header
from floodmark.pipeline.input_files import spark_paths
from floodmark.pipeline.row_checks import (
    check_rows,
    fail_on_faults,
    file_name,
    readable_place,
    row_counts,
)
from floodmark.pipeline.schemas import listed


@dataclass(frozen=True, slots=True)
class CsvTable:
    frame: DataFrame
    count: int
    # The columns that hold numbers, but stay text because some value would change or be a guess.
    kept_as_text: tuple[str, ...]


def read_csv_files(
    spark: SparkSession, paths: Sequence[Path], schema: StructType | None
) -> CsvTable:
    """Columns are matched by name, in any order."""
    groups = _group_by_header(paths)
    names = next(iter(groups)).names
    if schema is not None:
        if set(schema.names) != set(names):
            raise UsageError(
                f"--schema has the columns {listed(schema.names)}, "
                f"but {paths[0]} has {listed(names)}"
            )
        names = tuple(schema.names)

    rows = functools.reduce(
        DataFrame.union,
        (_read_text(spark, files, header, names) for header, files in groups.items()),
    )
    cells = [functions.col(_cell(position)) for position in range(len(names))]
    if schema is None:
        kinds, count = _check_and_classify(rows, cells)
        # Spreadsheets use semicolons where the comma marks decimals and the point thousands.
        points_may_group = any(header.separator == ";" for header in groups)
        types = [
            text_types.narrowest_type(seen, points_may_group=points_may_group) for seen in kinds
        ]
        kept_as_text = tuple(
            name
            for name, seen, data_type in zip(names, kinds, types, strict=True)
            if data_type == StringType() and text_types.holds_numbers(seen)
        )
    else:
        problem = functions.coalesce("problem", *map(_misfit, cells, schema.fields))
        count = check_rows(rows.withColumn("problem", problem)).rows
        types = [field.dataType for field in schema.fields]
        kept_as_text = ()

    columns = map(text_types.converted, cells, types)
    table = rows.select(*(column.alias(name) for column, name in zip(columns, names, strict=True)))
    return CsvTable(table, count, kept_as_text)


def _cell(position: int) -> str:
    """Columns go by position until the end, so that no name of the user's can clash with ours."""
    return f"cell{position}"


def _group_by_header(paths: Sequence[Path]) -> dict[Header, list[Path]]:
    groups: dict[Header, list[Path]] = {}
    for path in paths:
        header = read_header(path)
        groups.setdefault(header, []).append(path)
        if different := set(header.names) ^ set(next(iter(groups)).names):
            raise FloodmarkError(
                f"{paths[0]} and {path} do not both have the columns {listed(sorted(different))}"
            )
    return groups


def _read_text(
    spark: SparkSession, files: list[Path], header: Header, names: Sequence[str]
) -> DataFrame:
    """Return the cells as text, in the order of `names`, with what `check_rows` needs."""
    cells = [_cell(names.index(name)) for name in header.names]
    fields = [*cells, "unnamed"] if header.ends_with_separator else cells
    has_line_breaks = _has_quoted_line_breaks(spark, files, header)
    rows = spark.read.csv(
        spark_paths(files),
        schema=StructType([StructField(name, StringType()) for name in [*fields, "malformed"]]),
        header=True,
        sep=header.separator,
        ignoreLeadingWhiteSpace=header.has_space_after_separator,
        escape='"',
        multiLine=has_line_breaks,
        columnNameOfCorruptRecord="malformed",
        unescapedQuoteHandling="RAISE_ERROR",
    )
    if has_line_breaks:
        # Here the parser takes the file's first line break as the model for all. If that one is
        # a bare LF, as inside a spreadsheet's cell, each CRLF leaves its CR on the last value.
        last = functions.regexp_replace(fields[-1], r"\r\z", "")
        rows = rows.withColumn(fields[-1], functions.nullif(last, functions.lit("")))
    joined = functions.concat_ws(header.separator, *fields)
    problem = functions.when(
        functions.col("malformed").isNotNull(),
        f"a row does not have the {len(fields)} fields of the header (the first row), "
        "or has a stray quote",
    )
    if header.ends_with_separator:
        problem = problem.when(
            functions.isnotnull("unnamed"), "the header (the first row) has no name for a value"
        )
    if len(cells) > 1:
        # Left in, such a row would turn every column into text.
        repeats = (
            functions.col(cell) == name for cell, name in zip(cells, header.names, strict=True)
        )
        problem = problem.when(
            functools.reduce(Column.__and__, repeats), "a row repeats the header"
        )

    # Spreadsheets save an empty row as a row of separators.
    return rows.where(functions.coalesce(*fields, "malformed").isNotNull()).select(
        file_name(),
        functions.coalesce("malformed", joined).alias("text"),
        problem.alias("problem"),
        *map(_cell, range(len(names))),
    )


def _has_quoted_line_breaks(spark: SparkSession, files: list[Path], header: Header) -> bool:
    """Without them, many tasks can share one file.

    This pass also finds the two faults that Spark's parser hides: it replaces bytes that are not
    UTF-8, and takes the rest of the file as one value after a quote that never closes.
    """
    line = functions.col("value")
    spaces = " *+" if header.has_space_after_separator else ""
    field_start = f"(?:^|(?<={re.escape(header.separator)})){spaces}"
    unquoted = functions.regexp_replace(line, field_start + '"(?:[^"]++|"")*+"', "x")
    opens_quote = line.contains('"') & unquoted.rlike(field_start + '"')
    quotes = functions.length(line) - functions.length(functions.translate(line, '"', ""))
    is_text = functions.is_valid_utf8(line)
    suspects = (
        spark.read.text(spark_paths(files))
        .where(line.contains('"') | ~is_text)
        .groupBy(file_name())
        .agg(
            functions.bool_and(is_text).alias("is_text"),
            functions.bool_or(opens_quote).alias("opens_quote"),
            functions.sum(quotes).alias("quotes"),
        )
        .where(~functions.col("is_text") | functions.col("opens_quote"))
        .collect()
    )
    for file in suspects:
        if not file.is_text:
            raise FloodmarkError(
                f"{readable_place(file.place)} is not UTF-8 text: save it as UTF-8"
            )
        if file.quotes % 2:
            raise FloodmarkError(
                f"{readable_place(file.place)}: a quote is never closed; "
                'quote each value that holds one, and write it as ""'
            )
    return bool(suspects)


def _check_and_classify(rows: DataFrame, cells: list[Column]) -> tuple[list[int], int]:
    """Return the kinds of value in each column, and the row count."""
    # With one aggregate for each column, Spark would spend seconds compiling its own code.
    columns = (
        rows.select("problem", functions.posexplode(functions.array(*cells)))
        .groupBy("pos")
        .agg(*row_counts(), text_types.kinds_seen(functions.col("col")).alias("kinds"))
        .collect()
    )
    if not columns:
        return [0] * len(cells), 0
    fail_on_faults(rows, columns[0])
    in_order = sorted(columns, key=lambda column: column.pos)
    return [column.kinds for column in in_order], columns[0].rows


def _misfit(cell: Column, field: StructField) -> Column:
    lost = text_types.converted(cell, field.dataType).isNull() & ~text_types.is_missing(cell)
    return functions.when(lost, f"column {field.name!r} is not {field.dataType.simpleString()}")
