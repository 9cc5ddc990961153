"""Split CSV files into rows and cells.

Spark's CSV reader cannot pass over a title, number rows or return their bytes, and it hides bad
bytes and unclosed quotes. So the files are read as lines, and split here by SQL expressions.
"""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import replace

from pyspark.sql import DataFrame, functions

from floodmark.pipeline.sources.files.csv_header import Header, Layout
from floodmark.pipeline.sources.files.reading import Reading
from floodmark.pipeline.sources.files.row_checks import too_long
from floodmark.pipeline.sources.files.scans import computed_once
from floodmark.pipeline.sources.files.text_files import (
    ASSUMED_WINDOWS,
    encoding_problem,
    looks_like_windows,
    read_lines,
)

_IN_QUOTES = '(?:[^"]++|"")*+'
_SO_FAR = "OVER (PARTITION BY rank ORDER BY position ROWS UNBOUNDED PRECEDING)"
_WHOLE_FILE = (
    "OVER (PARTITION BY rank ORDER BY position "
    "ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING)"
)


def read_rows(
    reading: Reading, headers: Mapping[int, Header], names: Sequence[str], *, numbered: bool = False
) -> DataFrame:
    """Return the rows of these files, by rank, with their `cells` in the order of `names`.

    They have what `set_aside` needs, but `row` may be null unless `numbered`. Those marked
    `is_heading` are not data: they have the text of a header or title. Blank rows are left out.
    """
    tables = (
        _rows(reading, layout, group, names, numbered or layout.is_read_in_order)
        for layout, group in _by_layout(headers).items()
    )
    return functools.reduce(DataFrame.union, tables)


def heading_count(header: Header) -> int:
    """Return how many rows `read_rows` marks as `is_heading` if no data looks like one."""
    return 0 if header.layout.is_read_in_order else len(_headings(header))


def corrected(reading: Reading, headers: Mapping[int, Header]) -> dict[int, Header]:
    """Look at the whole of each file for what its first rows did not show."""
    findings = (
        _lines(reading, layout, group)
        .groupBy("rank")
        .agg(
            looks_like_windows(),
            functions.expr(f"bool_or({_ends_in_quotes(layout, 'text')})"),
            functions.expr("count_if(array_contains(headings, text))"),
        )
        for layout, group in _by_layout(headers).items()
    )
    result = dict(headers)
    for rank, is_windows, spans_lines, headings in functools.reduce(
        DataFrame.union, findings
    ).collect():
        layout = headers[rank].layout
        if is_windows and layout.encoding.is_assumed:
            layout = replace(layout, encoding=ASSUMED_WINDOWS)
        if spans_lines or headings != len(_headings(headers[rank])):
            layout = replace(layout, is_read_in_order=True)
        result[rank] = replace(headers[rank], layout=layout)
    return result


def _by_layout(headers: Mapping[int, Header]) -> dict[Layout, dict[int, Header]]:
    groups: dict[Layout, dict[int, Header]] = {}
    for rank, header in headers.items():
        groups.setdefault(header.layout, {})[rank] = header
    return groups


def _headings(header: Header) -> list[str]:
    return [line for line in header.lines if line]


def _lines(reading: Reading, layout: Layout, headers: Mapping[int, Header]) -> DataFrame:
    facts = {
        rank: {"headings": _headings(header), "header_row": header.row}
        for rank, header in headers.items()
    }
    return read_lines(reading, layout.encoding, facts, "headings ARRAY<STRING>, header_row INT")


def _rows(
    reading: Reading,
    layout: Layout,
    headers: Mapping[int, Header],
    names: Sequence[str],
    in_order: bool,
) -> DataFrame:
    rows = _lines(reading, layout, headers)
    separator, count = _separator(layout), len(layout.names)
    # Spreadsheets save an empty row as separators. With one column, "" is how pandas saves a null.
    empty_quotes = '|""(?!")' if count > 1 else ""
    is_blank = rf"text RLIKE r'\A(?:[\s\x1a{separator}]{empty_quotes})*+\z'"
    if in_order:
        rows = _joined(rows, layout).where(f"row > header_row AND NOT {is_blank}")
        is_heading, row = "false", "row"
    else:
        is_heading, row = "array_contains(headings, text)", "CAST(NULL AS BIGINT)"
        rows = rows.where(f"NOT {is_blank} OR {is_heading}")
    rows = computed_once(rows, "fields", _fields(layout))

    faults = f"""CASE
        WHEN fields IS NULL THEN IF({_ends_in_quotes(layout, "text")},
            'a quote is never closed; quote each value that holds one, and write it as ""',
            'a quoted value holds a stray quote; write it as ""')
        WHEN size(fields) NOT BETWEEN {count} AND {layout.width} THEN concat(
            size(fields), IF(size(fields) = 1, ' field', ' fields'), ' where the header (row ',
            header_row, ') has {count}', IF({count} = 1, '; see --header-row and --separator', ''))
        WHEN size(fields) > {count}
            AND trim(array_join(slice(fields, {count + 1}, {layout.width}), '')) != ''
            THEN concat('the header (row ', header_row, ') has no name for a value')
        WHEN {count} > 1 AND text = element_at(headings, -1) THEN 'the row repeats the header'
    END"""
    problem = encoding_problem(layout.encoding)
    if reading.max_bytes is not None:
        is_long = functions.octet_length("text") > reading.max_bytes
        problem = problem.when(is_long, too_long(reading.max_bytes))
    places = {name: index for index, name in enumerate(layout.names)}
    picked = ", ".join(f"get(fields, {places.get(name, -1)})" for name in names)
    is_as_wanted = tuple(names) == layout.names and layout.width == count
    return rows.withColumn("problem", problem.otherwise(functions.expr(faults))).selectExpr(
        "rank",
        f"{row} AS row",
        "bytes",
        "text",
        "problem",
        f"{is_heading} AS is_heading",
        f"{ord(layout.separator)} AS separator",
        ("fields" if is_as_wanted else f"array({picked})") + " AS cells",
    )


def _separator(layout: Layout) -> str:
    """By its code, so that no separator means anything to SQL or to a regular expression."""
    return rf"\x{{{ord(layout.separator):x}}}"


def _padding(layout: Layout) -> str:
    return " *+" if layout.has_space_after_separator else ""


def _fields(layout: Layout) -> str:
    """Return SQL for the array of a row's values, which is null if its quotes are unsound."""
    separator, padding = _separator(layout), _padding(layout)
    after_quotes = "" if layout.separator == " " else " *+"
    field = f'{padding}(?:"{_IN_QUOTES}"{after_quotes}|(?!")[^{separator}]*+)'
    simple_field = f'(?:"[^"{separator}]*+"|[^"{separator}]*+)'
    # Java splits without a regular expression at a comma or an escaped punctuation mark.
    is_plain = layout.separator in ",;|\t" and not padding
    split_at = "\\" + layout.separator if is_plain else separator + padding
    return rf"""CASE
        WHEN NOT contains(text, '"') THEN split(text, r'{split_at}')
        WHEN text RLIKE r'\A{simple_field}(?:{separator}{padding}{simple_field})*+\z'
            THEN split(replace(text, '"'), r'{split_at}')
        WHEN text RLIKE r'\A{field}(?:{separator}{field})*+\z' THEN transform(
            regexp_extract_all(
                concat(decode(X'{layout.separator.encode().hex()}', 'UTF-8'), text),
                r'{separator}{padding}("{_IN_QUOTES}"|[^{separator}]*+)'),
            field -> IF(startswith(field, '"'),
                replace(substr(field, 2, length(field) - 2), '""', '"'), field))
    END"""


def _ends_in_quotes(layout: Layout, text: str) -> str:
    separator, padding = _separator(layout), _padding(layout)
    field = f'{padding}(?:"{_IN_QUOTES}"|(?!"))[^{separator}]*+'
    return rf"""({text} RLIKE r'\A(?:{field}{separator})*+{padding}"{_IN_QUOTES}\z')"""


def _joined(lines: DataFrame, layout: Layout) -> DataFrame:
    """Join the lines that quoted values span, and number the rows as a spreadsheet does.

    A line either keeps, flips or sets the state of being inside quotes. So the state after it is
    the one last set, flipped as often as it was since, which running totals can tell.
    """
    stays_open = _ends_in_quotes(layout, """concat('"', text)""")
    line_break = "\n".encode(layout.encoding.name).hex()
    return (
        lines.selectExpr(
            "*",
            f"int({_ends_in_quotes(layout, 'text')}) AS from_outside",
            f"int({stays_open}) AS from_inside",
        )
        .selectExpr("*", f"count_if(from_outside > from_inside) {_SO_FAR} AS flips")
        .selectExpr(
            "*",
            "(flips + coalesce(last(IF(from_outside = from_inside, from_outside + flips, NULL), "
            f"true) {_SO_FAR}, 0)) % 2 = 1 AS is_open",
        )
        .selectExpr(
            "*",
            f"count(*) {_SO_FAR} AS line",
            "lag(is_open, 1, false) OVER (PARTITION BY rank ORDER BY position) AS continues",
        )
        .selectExpr(
            "*",
            f"count_if(NOT continues) {_SO_FAR} AS record",
            f"max(IF(continues, NULL, line)) {_SO_FAR} AS first_line",
        )
        # A quote that never closes spoils its own line, not the rest of the file.
        .selectExpr(
            "*",
            f"record + IF(first_line = last(IF(is_open, first_line, NULL)) {_WHOLE_FILE}, "
            "line - first_line, 0) AS row",
        )
        .groupBy("rank", "row")
        .agg(
            functions.expr("sort_array(collect_list(struct(line, text, bytes))) AS parts"),
            functions.expr("bool_and(is_text) AS is_text"),
            functions.expr("first(headings) AS headings"),
            functions.expr("first(header_row) AS header_row"),
        )
        .selectExpr(
            "rank",
            "row",
            "is_text",
            "headings",
            "header_row",
            r"array_join(parts.text, '\n') AS text",
            f"binary(array_join(CAST(parts.bytes AS ARRAY<STRING>), "
            f"string(X'{line_break}'))) AS bytes",
        )
        .sortWithinPartitions("rank", "row")
    )
