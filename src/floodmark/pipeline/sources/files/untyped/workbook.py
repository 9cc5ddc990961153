"""Workbooks. A sheet's cells become text, as when it is saved as CSV, and are typed alike."""

import datetime
from collections.abc import Iterator
from typing import Any

from floodmark.errors import FloodmarkError
from floodmark.pipeline.schema.names import listed
from floodmark.pipeline.sources.files.column_names import matching
from floodmark.pipeline.sources.files.input_file import InputFile
from floodmark.pipeline.sources.files.options import DecimalMark, FileOptions
from floodmark.pipeline.sources.files.streams import Stream
from floodmark.pipeline.sources.files.untyped.rows import Row

# A sum such as 0.30000000000000004 is this short once it is rounded as a spreadsheet shows it.
_SHORT_DIGITS = 12
_ERRORS = {
    "Div0": "#DIV/0!",
    "NA": "#N/A",
    "Name": "#NAME?",
    "Num": "#NUM!",
    "Ref": "#REF!",
    "Null": "#NULL!",
}


class Sheet:
    def __init__(self, file: InputFile, stream: Stream, options: FileOptions) -> None:
        import python_calamine

        try:
            book = python_calamine.load_workbook(stream)
        except python_calamine.CalamineError as error:
            raise ValueError(f"{error}; if it is not a workbook, give --format") from error
        visible = [
            each.name
            for each in book.sheets_metadata
            if each.visible == python_calamine.SheetVisibleEnum.Visible
            and each.typ == python_calamine.SheetTypeEnum.WorkSheet
        ]
        self.passed_over: list[str] = []
        if options.sheet is not None:
            self.name = _sheet_called(file, options.sheet, book.sheet_names)
        else:
            self.name, *self.passed_over = _with_the_table_first(file, book, visible)
        self._sheet, self._stream = book.get_sheet_by_name(self.name), stream
        self._mark = "," if options.decimal_mark is DecimalMark.COMMA else "."

    def rows(self) -> Iterator[Row]:
        if self._sheet.start is None:
            return
        errors = self._errors()
        for index, values in enumerate(self._sheet.iter_rows()):
            cells = [self._text(value) for value in values]
            for place, error in errors.get(index, ()):
                cells[place] = error
            yield Row(index + 1, cells, "\t".join(cells).encode().rstrip(b"\t"))

    def _text(self, value: object) -> str:
        if isinstance(value, float):
            if value.is_integer() and abs(value) < 2**63:
                return str(int(value))
            shown = f"{value:.15g}"
            is_short = len(shown.strip("-0.")) <= _SHORT_DIGITS
            return (shown if is_short else repr(value)).replace(".", self._mark)
        if isinstance(value, datetime.timedelta):
            seconds = abs(round(value.total_seconds()))
            sign = "-" * (value.days < 0)
            return f"{sign}{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
        return str(value).replace("\r\n", "\n")

    def _errors(self) -> dict[int, list[tuple[int, str]]]:
        """python-calamine gives an error as an empty cell. fastexcel tells where they are."""
        import fastexcel

        self._stream.seek(0)
        book = fastexcel.read_excel(self._stream.read())
        sheet = book.load_sheet(self.name, header_row=None, skip_rows=0, dtypes="string")
        found, errors = sheet.to_arrow_with_errors()[1], dict[int, list[tuple[int, str]]]()
        for each in found.errors if found else ():
            if kind := each.detail.partition("'Error(")[2].removesuffix(")'"):
                row, place = each.position
                errors.setdefault(row, []).append((place, _ERRORS.get(kind, "#VALUE!")))
        return errors


def _with_the_table_first(file: InputFile, book: Any, names: list[str]) -> list[str]:
    """Return the sheets that have cells. Beside a table, those of one column hold remarks."""
    if len(names) == 1:
        return names
    widths = {name: book.get_sheet_by_name(name).width for name in names}
    filled = [name for name in names if widths[name]]
    tables = [name for name in filled if widths[name] > 1] or filled
    if len(tables) > 1:
        raise FloodmarkError(f"{file} has the sheets {listed(filled)}: give one as --sheet")
    if not tables:
        raise FloodmarkError(f"{file} has no sheet with cells")
    return sorted(filled, key=lambda name: name not in tables)


def _sheet_called(file: InputFile, wanted: str, names: list[str]) -> str:
    by_number = {str(number): name for number, name in enumerate(names, start=1)}
    if name := matching(wanted, names) or by_number.get(wanted):
        return name
    raise FloodmarkError(f"{file} has no sheet {wanted!r}, only {listed(names)}")
