"""Amounts, dates and codes mean what they meant to whoever saved the file, day after day."""

import pytest

from floodmark.errors import FloodmarkError
from floodmark.pipeline.sources.files.options import DecimalMark
from tests.support.files import objects, pairs, rejects, table, types


def columns_of(records):
    rows = objects(records)
    return {name: [row[name] for row in rows] for name in rows[0]}


def test_what_accountants_write(read):
    columns = {
        "when": (
            ["30.11.2026 14:05", "01.02.2026"],
            ["2026-11-30T14:05:00.000000", "2026-02-01T00:00:00.000000"],
        ),
        "short": (["01.02.26", "03.04.26"], ["2026-02-01", "2026-04-03"]),
        "named": (["3 Apr 2024", "December 1, 2024"], ["2024-04-03", "2024-12-01"]),
        "clock": (["2:05 PM", "12:00 am"], ["14:05:00", "00:00:00"]),
        "euro": (["1.234,50 €", "12,00-"], [1234.5, -12]),
        "dollar": (["$1234.5", "($2.25)"], [1234.5, -2.25]),
        "spaces": (["1 234,50", "\u22125,00"], [1234.5, -5]),
        "swiss": (["1'234.50", "12.00"], [1234.5, 12]),
        "ratio": (["-inf", "2"], ["-Infinity", 2]),
        "share": (["#DIV/0!", "0,5"], [None, 0.5]),
        "phone": (["555 123 456", "555 123"], None),
        "mixed": (["$5", "€5"], None),
        "sort code": (["20-10-15", "24-03-16"], None),
        "icd": (["345,10", "345,1"], None),
        "footnote": (["(1)", "(2)"], None),
    }
    records = read({"a.csv": table({name: texts for name, (texts, _) in columns.items()}, ";")})
    assert columns_of(records) == {name: right or texts for name, (texts, right) in columns.items()}
    said = " ".join(records.notes)
    assert "'#DIV/0!' in column 'share' is read as a missing value (1 in all)" in said
    assert "'euro' holds amounts in €" in said
    assert "'phone', 'mixed', 'sort code', 'icd', 'footnote'" in said


def test_codes_lose_no_distinction(read):
    codes = {
        "case": ["345.10", "379.50", "100.20"],
        "twins": ["3.9", "3.10", "3.1"],
        "app_version": ["3.8", "3.9", "4.0"],
        "part": ['"12E3"', "12000", "7E2"],
    }
    numbers = {
        "price": ["3.9", "3.10", "3.1"],
        "weight": ["3.9", "3.10", "3.2"],
        "tiny": ["1e-05", "1E5", "0.5"],
    }
    records = read({"a.csv": table(codes | numbers)}, key="case")
    assert types(records) == dict.fromkeys(codes, "string") | dict.fromkeys(numbers, "double")
    assert [key for key, _ in pairs(records)] == codes["case"]
    doubt, kept = records.notes
    assert (
        "'3.10' in column 'weight' is read as a number. If it is a code, give --text 'weight'"
        in doubt
    )
    assert "'case', 'twins', 'app_version', 'part'" in kept
    with pytest.raises(
        FloodmarkError, match=r"'345\.10' in column 'case' is a key, .* --text 'case'"
    ):
        read({"a.csv": table(codes)}, key="case", known="case DOUBLE")


def test_what_earlier_files_settled_holds(read):
    first = read(
        {"1.csv": "Pos;Betrag;Menge;Tag\n1.1;1.234,50 €;1;13.04.2024\n1.2;12,00;2;14.04.2024\n"}
    )
    day_two = {
        "2.csv": "Pos;Betrag;Menge;Tag\n1.1;1.500;1.000;01.05.2024\n1.10;2.000;3;02.05.2024\n"
    }
    second = read(day_two, after=first)
    assert columns_of(second) == {
        "Pos": ["1.1", "1.10"],
        "Betrag": [1500, 2000],
        "Menge": [1000, 3],
        "Tag": ["2024-05-01", "2024-05-02"],
    }
    for row, cause in {
        "1,234.50;1.5.2024": "'1,234.50' in column 'Betrag' needs --decimal-mark point, against",
        "1,50;5/13/2024": "'5/13/2024' in column 'Tag' needs --date-order mdy, against dmy",
        "$1,50;1.5.2024": r"is in \$, and earlier values are in €",
        "12,5O;1.5.2024": "row 2: column 'Betrag' is not double",
    }.items():
        with pytest.raises(FloodmarkError, match=cause):
            read({"3.csv": f"Betrag;Tag\n{row}\n"}, after=second)
    typos = "Betrag;Menge\n1.500,00 €;1\n12.50 €;1\n3,00 $;1\n4,00;12O\n5,00;1,5\n"
    mixed = read({"3.csv": typos}, after=second, keep_going=True)
    assert columns_of(mixed) == {"Betrag": [1500, 5], "Menge": [1, 1.5]}
    changed = read({"3.csv": "Betrag\n1.500\n"}, after=second, decimal_mark=DecimalMark.POINT)
    assert objects(changed) == [{"Betrag": 1.5}]


def test_files_of_one_run_must_agree_too(read):
    with pytest.raises(FloodmarkError, match=r"2\.csv: '1\.25' .* against comma in .*1\.csv"):
        read({"1.csv": "a;sum\nx;1,50\n", "2.csv": "a;sum\nx;1.25\n"})


def test_all_open_questions_come_at_once(read):
    content = "pos;net;gross;day\n1.1;1.500;1.785;03/04/2024\nTotal;7;8;\n"
    with pytest.raises(FloodmarkError) as failure:
        read({"a.csv": content})
    for part in (
        "3 questions",
        "--last-row",
        "'net' (and so in 'gross')",
        "--decimal-mark",
        "--date-order",
    ):
        assert part in str(failure.value)


def test_a_stray_value_is_a_bad_row_where_the_topic_has_amounts_or_times(read):
    rows = [
        "1.555,2024-04-03 10:00",
        "about 2,2024-04-03",
        "3,45365",
        "4,2024-04-03 10:00:00.123456789",
    ]
    records = read(
        {"a.csv": "\n".join(["sum,at", *rows])}, known="sum DECIMAL(9,2), at DATE", keep_going=True
    )
    assert objects(records) == [{"sum": 1.555, "at": "2024-04-03T10:00:00.000000"}]
    assert [reason[:12] for *_, reason in rejects(records)] == [
        "column 'sum'",
        "column 'at' ",
        "column 'at' ",
    ]
