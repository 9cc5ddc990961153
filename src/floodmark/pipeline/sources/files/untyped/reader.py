"""Read CSV files and sheets as typed records."""

import functools
from collections.abc import Sequence
from dataclasses import replace

from pyspark.sql import DataFrame
from pyspark.sql.types import NullType, StructField, StructType

from floodmark.pipeline.sources.files.column_names import column_for, matching
from floodmark.pipeline.sources.files.row_checks import (
    EXCERPT_LENGTH,
    bad_row_error,
    good_rows,
    safe_length,
    set_aside,
    with_size_problem,
)
from floodmark.pipeline.sources.files.scan import FileScan, Records, by_file
from floodmark.pipeline.sources.files.text import WINDOWS_NOTE, Decoder
from floodmark.pipeline.sources.files.untyped.column import SurveyedColumn
from floodmark.pipeline.sources.files.untyped.findings import Findings
from floodmark.pipeline.sources.files.untyped.frames import has_twins, typed_rows
from floodmark.pipeline.sources.files.untyped.inference import TypeChooser
from floodmark.pipeline.sources.files.untyped.layouts import Layouts, find_layouts
from floodmark.pipeline.sources.files.untyped.passes import RowReader
from floodmark.pipeline.sources.files.untyped.rows import Row
from floodmark.pipeline.sources.files.untyped.survey import Survey, survey_files
from floodmark.pipeline.sources.files.untyped.table_file import TableFile
from floodmark.pipeline.sources.files.untyped.totals import find_totals


def read_untyped(scan: FileScan) -> Records:
    layouts = find_layouts(scan)
    findings = Findings(layouts.notes, questions=layouts.questions)
    reader, surveys = survey_files(scan, RowReader(layouts.tables, scan.options, scan.max_bytes))
    reader = _without_totals(scan, reader, surveys, findings)
    _tell_of_files(scan, layouts, reader, surveys, findings)
    if not scan.keep_going and not findings.questions:
        _stop_at_bad_row(reader, surveys)

    # While the header is in question, the options may name columns that are not known yet.
    named = (
        replace(scan, key=(), schema=None, options=replace(scan.options, text_columns=()))
        if layouts.questions
        else scan
    )
    chooser = TypeChooser(scan.options, named.schema, scan.conventions, findings)
    columns = chooser.choose(
        _surveyed_columns(named, layouts.names, reader.tables, surveys),
        _text_columns(named, layouts),
        functools.partial(has_twins, scan, reader),
    )
    findings.raise_questions()

    count, bad = sum(each.good + each.bad for each in surveys), sum(each.bad for each in surveys)
    longest = max(
        each.longest + sum(map(len, table.folder_values))
        for each, table in zip(surveys, reader.tables, strict=True)
    )
    may_be_long = scan.max_bytes is not None and longest > safe_length(
        scan.max_bytes, layouts.names
    )

    def records(with_text: bool) -> DataFrame:
        rows = typed_rows(scan, reader, columns, with_text)
        return with_size_problem(rows, scan.max_bytes) if scan.max_bytes and may_be_long else rows

    rows = records(with_text=False)
    if may_be_long or any(column.may_misfit for column in columns):
        bad = rows.where("problem IS NOT NULL").count()
    unquoted = [
        each.dialect.quote is None
        for each in reader.tables
        if each.dialect and each.separator == "\t"
    ]
    return Records(
        good_rows(rows, bad),
        count - bad,
        StructType([StructField(column.name, column.type) for column in columns]),
        set_aside(scan, records(with_text=True), bad) if bad else None,
        bad,
        findings.notes,
        findings.decisions,
        replace(
            chooser.conventions(),
            ends_in_totals=bool(reader.ends)
            or (scan.conventions.ends_in_totals and not scan.options.last_row),
            tabs_are_unquoted=any(unquoted or [scan.conventions.tabs_are_unquoted]),
        ),
    )


def _without_totals(
    scan: FileScan, reader: RowReader, surveys: Sequence[Survey], findings: Findings
) -> RowReader:
    totals = find_totals(scan, reader, surveys)
    findings.questions = [*findings.questions, *by_file(scan.files, totals.questions)]
    for rank, (row, *footer) in totals.rows.items():
        table = reader.tables[rank]
        also = ", and so is the footer below it" if footer else ""
        findings.notes.append(
            f"{table.file}: row {row.number} holds totals, and is set aside{also}: "
            f"{_text_of(table, row)[:EXCERPT_LENGTH]!r}; see --last-row."
        )
        for each in (row, *footer):
            surveys[rank].forget(each)
    return replace(reader, ends={rank: rows[0].number for rank, rows in totals.rows.items()})


def _tell_of_files(
    scan: FileScan,
    layouts: Layouts,
    reader: RowReader,
    surveys: Sequence[Survey],
    findings: Findings,
) -> None:
    notes: dict[int, list[str]] = {}
    decisions = {}
    for rank, (table, survey) in enumerate(zip(reader.tables, surveys, strict=True)):
        notes[rank] = [WINDOWS_NOTE] if survey.windows_lines else []
        header = f"the header in row {table.header.row}" if table.header.row else "no header"
        if (dialect := table.dialect) is None:
            decisions[rank] = [f"sheet {layouts.sheets[rank]!r}, with {header}."]
            continue
        encoding = (table.encoding or ("Windows-1252" if survey.windows_lines else "UTF-8")).upper()
        quoting = f"quoted by {dialect.quote}" if dialect.quote else "not quoted"
        decisions[rank] = [
            f"{encoding}, separated by {dialect.separator!r}, {quoting}, with {header}."
        ]
        if (
            dialect.quote is None
            and scan.options.quote is None
            and not scan.conventions.tabs_are_unquoted
        ):
            notes[rank].append(
                "quotes are read as text, since they do not enclose the values; see --quote."
            )
    findings.notes[:0] = by_file(scan.files, notes)
    findings.decisions += by_file(scan.files, decisions)


def _stop_at_bad_row(reader: RowReader, surveys: Sequence[Survey]) -> None:
    count = sum(survey.bad for survey in surveys)
    for table, survey in zip(reader.tables, surveys, strict=True):
        for row in survey.first_bad:
            raise bad_row_error(
                table.file, row.number, str(row.problem), _text_of(table, row), count
            )


def _text_of(table: TableFile, row: Row) -> str:
    return Decoder.for_lines(table.encoding).text(row.content)


def _surveyed_columns(
    scan: FileScan, names: Sequence[str], tables: Sequence[TableFile], surveys: Sequence[Survey]
) -> list[SurveyedColumn]:
    keys = scan.key_columns(names)
    return [
        SurveyedColumn(
            name,
            scan.known[name].dataType if name in scan.known.names else NullType(),
            name in keys,
            [
                (table, each.columns[name])
                for table, each in zip(tables, surveys, strict=True)
                if name in each.columns
            ],
        )
        for name in names
    ]


def _text_columns(scan: FileScan, layouts: Layouts) -> set[str]:
    """A folder's value is text unless --schema, the topic or a file's own column says otherwise."""
    typed = {name for table in layouts.tables for name in table.names[: len(table.header.names)]}
    typed.update((scan.schema or scan.known).names)
    return set(layouts.names).difference(typed) | {
        column_for("--text", name, layouts.names)
        for name in scan.options.text_columns
        if matching(name, layouts.names) or not matching(name, scan.known.names)
    }
