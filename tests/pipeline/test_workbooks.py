"""A sheet gives the records that its CSV would."""

import datetime
import io

import pandas
import pytest
import xlsxwriter
import xlwt

from floodmark.errors import FloodmarkError
from floodmark.pipeline.sources.files.options import DecimalMark
from tests.support.files import objects, pairs

DAY = datetime.date(2024, 4, 3)
ROWS = [
    ["zip", "sum", "day", "paid"],
    ["00501", 1.234, DAY, True],
    ["10001", 0.1 + 0.2, DAY, False],
]


def xlsx(top=0, left=0, **sheets):
    content = io.BytesIO()
    with xlsxwriter.Workbook(content, {"default_date_format": "dd.mm.yyyy"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows, start=top):
                for place, value in enumerate(row, start=left):
                    if value == "#DIV/0!":
                        sheet.write_formula(number, place, "=1/0", None, value)
                    else:
                        sheet.write(number, place, value)
    return content.getvalue()


def xls(rows):
    book, content = xlwt.Workbook(), io.BytesIO()
    sheet = book.add_sheet("a")
    for number, row in enumerate(rows):
        for place, value in enumerate(row):
            sheet.write(
                number,
                place,
                value,
                xlwt.easyxf(num_format_str="D-MMM-YY" if value == DAY else "General"),
            )
    book.save(content)
    return content.getvalue()


def ods(rows):
    content = io.BytesIO()
    pandas.DataFrame(rows[1:], columns=rows[0]).to_excel(content, engine="odf", index=False)
    return content.getvalue()


def test_each_kind_of_workbook_gives_the_same_records(read):
    files = {
        "a.csv": "zip,sum,day,paid\n00501,1.234,2024-04-03,TRUE\n10001,0.3,2024-04-03,FALSE\n",
        "a.ods": ods(ROWS),
        "a.xls": xls(ROWS),
        "a.xlsx": xlsx(empty=[], remarks=[["Read me"]], data=ROWS),
        "report.xlsx": xlsx(2, 1, data=[["Report"], [], *ROWS, ["Total", 1.534]]),
    }
    assert [value for _, value in pairs(read(files))] == len(files) * [
        '{"zip":"00501","sum":1.234,"day":"2024-04-03","paid":true}',
        '{"zip":"10001","sum":0.3,"day":"2024-04-03","paid":false}',
    ]


def test_one_of_several_sheets_must_be_named_and_its_errors_are_counted(read):
    rows = [["share", "typed"], ["#DIV/0!", "1.234,50"], [0.125, 1.234]]
    files = {"a.xlsx": xlsx(1, 2, first=ROWS, second=rows)}
    with pytest.raises(
        FloodmarkError, match=r"^\S+a\.xlsx has the sheets 'first', 'second': give one"
    ):
        read(files)
    records = read(files, sheet="Second", decimal_mark=DecimalMark.COMMA)
    assert objects(records) == [{"share": None, "typed": 1234.5}, {"share": 0.125, "typed": 1.234}]
    assert "'#DIV/0!' in column 'share' is read as a missing value (1 in all)" in records.notes[0]
