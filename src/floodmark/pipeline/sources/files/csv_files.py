"""Read CSV files as typed records. A clean file takes one pass to check and type."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from pyspark.sql import DataFrame, functions
from pyspark.sql.types import StringType, StructField, StructType

from floodmark.errors import UsageError
from floodmark.pipeline.schema.names import listed
from floodmark.pipeline.sources.files import csv_rows
from floodmark.pipeline.sources.files.column_names import absence_notes, some_files
from floodmark.pipeline.sources.files.csv_header import Header, read_header
from floodmark.pipeline.sources.files.csv_types import Seen, TypeChooser, TypedColumn
from floodmark.pipeline.sources.files.reading import Reading, Records
from floodmark.pipeline.sources.files.row_checks import safe_length, set_aside
from floodmark.pipeline.sources.files.scans import computed_once
from floodmark.pipeline.sources.files.tables import encoded, key_column, with_size_problem
from floodmark.pipeline.sources.files.text_files import encoding_notes
from floodmark.pipeline.sources.files.text_types import Kind, kinds_of

# In the survey, a row that is not data has one cell, at one of these places.
_BAD, _HEADING = -1, -2


@dataclass(slots=True)
class _Survey:
    seen: list[dict[str, Seen]]
    good: int = 0
    bad: int = 0
    headings: int = 0
    longest: int = 0


def read_csv_files(reading: Reading) -> Records:
    headers, names = _read_headers(reading)
    key = key_column(reading, names)
    rows = csv_rows.read_rows(reading, headers, names)
    survey = _survey(rows, len(names))
    if survey.bad or survey.headings != sum(map(csv_rows.heading_count, headers.values())):
        guessed, headers = headers, csv_rows.corrected(reading, headers)
        if headers != guessed:
            rows = csv_rows.read_rows(reading, headers, names)
            survey = _survey(rows, len(names))

    def numbered() -> DataFrame:
        return csv_rows.read_rows(reading, headers, names, numbered=True)

    if survey.bad and not reading.keep_going and reading.schema is None:
        set_aside(reading, numbered(), survey.bad)
    rows = rows.where("NOT is_heading")
    sound = rows.where("problem IS NULL") if survey.bad else rows
    chooser = TypeChooser(reading, sound, names, survey.seen)
    columns = chooser.columns()
    schema = StructType([StructField(column.name, column.type) for column in columns])
    values = [column.value() for column in columns]

    misfits = [column.problem() for column in _declared(reading, columns)]
    may_be_long = reading.max_bytes is not None and survey.longest > safe_length(
        reading.max_bytes, names
    )

    def checked(rows: DataFrame) -> DataFrame:
        rows = encoded(rows, names, values, key)
        rows = rows.withColumn("problem", functions.coalesce("problem", *misfits))
        if may_be_long:
            return with_size_problem(reading, rows, functions.octet_length("text"), names)
        return rows

    rows, bad = checked(rows), survey.bad
    if misfits or may_be_long:
        bad = rows.where("problem IS NOT NULL").count()
    return Records(
        (rows.where("problem IS NULL") if bad else rows).select("key", "value", "rank"),
        survey.good + survey.bad - bad,
        schema,
        set_aside(reading, checked(numbered()), bad) if bad else None,
        bad,
        (*_notes(reading, headers, names), *chooser.notes()),
    )


def _declared(reading: Reading, columns: Sequence[TypedColumn]) -> list[TypedColumn]:
    """Return the columns whose values may not fit. An inferred type fits them all."""
    if reading.schema is None:
        return []
    return [column for column in columns if column.type != StringType()]


def _read_headers(reading: Reading) -> tuple[dict[int, Header], list[str]]:
    """Return each file's header with its names as the records spell them, and all the names."""
    columns = reading.column_names()
    headers = {}
    matched: dict[tuple[str, ...], tuple[str, ...]] = {}
    for rank, file in enumerate(reading.files):
        header = read_header(reading, rank)
        written = header.layout.names
        if written not in matched:
            matched[written] = columns.add(written)
        if reading.schema is not None and not set(matched[written]) <= set(reading.schema.names):
            raise UsageError(
                f"--schema has the columns {listed(reading.schema.names)}, "
                f"but {file} has {listed(written)}"
            )
        headers[rank] = replace(header, layout=replace(header.layout, names=matched[written]))
    return headers, columns.names if reading.schema is None else reading.schema.names


def _survey(rows: DataFrame, width: int) -> _Survey:
    # With one aggregate for each column, Spark would spend seconds compiling its own code.
    cells = computed_once(
        rows,
        "state",
        f"CASE WHEN is_heading THEN {_HEADING} WHEN problem IS NULL THEN 0 ELSE {_BAD} END",
    ).selectExpr(
        "separator",
        "state",
        "octet_length(text) AS length",
        "posexplode(IF(state = 0, cells, array(''))) AS (position, cell)",
    )
    groups = (
        cells.selectExpr(
            "separator", "position + state AS place", "length", f"{kinds_of('cell')} AS kinds"
        )
        .groupBy("separator", "place", "kinds")
        .agg(functions.count("*"), functions.max("length"))
        .collect()
    )
    survey = _Survey([{} for _ in range(width)])
    counts: dict[tuple[int, str], dict[Kind, int]] = {}
    for separator, place, kinds, count, longest in groups:
        if place == _HEADING:
            survey.headings += count
        elif place == _BAD:
            survey.bad += count
        else:
            survey.good += count if place == 0 else 0
            survey.longest = max(survey.longest, longest)
            counts.setdefault((place, chr(separator)), {})[Kind(kinds)] = count
    for (place, separator), of_column in counts.items():
        survey.seen[place][separator] = Seen.among(of_column)
    return survey


def _notes(reading: Reading, headers: Mapping[int, Header], names: Sequence[str]) -> list[str]:
    files: dict[str, list[str]] = {}
    for rank, header in headers.items():
        note = None
        if header.looks_like_data:
            note = f"row {header.row} is taken as the header, though it holds numbers"
        elif header.has_title and reading.options.header_row is None:
            note = f"row {header.row} is taken as the header, and the title above it passed over"
        if note:
            files.setdefault(note, []).append(str(reading.files[rank]))
    columns = ((str(reading.files[rank]), each.layout.names) for rank, each in headers.items())
    return [
        *encoding_notes(reading, (header.layout.encoding for header in headers.values())),
        *(
            f"{some_files(each)}: {note}; --header-row names another."
            for note, each in files.items()
        ),
        *absence_notes(names, columns),
    ]
