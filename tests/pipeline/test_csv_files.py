"""CSV files become records with every value unchanged, or the failure names the cause."""

import bz2
import gzip
import json
from decimal import Decimal

import pytest
import zstandard

from floodmark.errors import FloodmarkError, UsageError
from floodmark.pipeline.sources.files.options import (
    DateOrder,
    DecimalMark,
    Format,
    LastRow,
)
from tests.support.files import objects, pairs, rejects, table, types, zipped


def test_inference_changes_no_value(read):
    columns: dict[str, tuple[list[str], str, list[object] | None]] = {
        "delay": (["-3", "NA"], "bigint", [-3, None]),
        "country": (["NA", "DE"], "string", None),
        "zip": (["00501", "10001"], "string", None),
        "phone": (["+4420", "4421"], "string", None),
        "long": (["9223372036854775807", " 1"], "bigint", [2**63 - 1, 1]),
        "longer": (["9223372036854775808", "1"], "decimal(38,0)", [2**63, 1]),
        "longest": (["7" * 39, "1"], "string", None),
        "ratio": (["0.30000000000000004", "2"], "double", [Decimal("0.30000000000000004"), 2]),
        "money": (
            ["99999999999999.99", "1.5"],
            "decimal(38,2)",
            [Decimal("99999999999999.99"), 1.5],
        ),
        "mixed": (["9007199254740993", "1.5"], "decimal(38,1)", [2**53 + 1, 1.5]),
        "tiny": (["1e-200", ""], "double", [Decimal("1e-200"), None]),
        "huge": (["1e999", "1"], "string", None),
        "grouped": (['"1,234.5"', "1.125"], "double", [1234.5, 1.125]),
        "list": (['"1,2"', "3"], "string", ["1,2", "3"]),
        "flag": (["TRUE", "false"], "boolean", [True, False]),
        "day": (["2024-04-03", "0001-01-01"], "date", None),
        "no day": (["2024-02-30", "2024-04-03"], "string", None),
        "dmy": (["03/04/2024", "13.4.2024"], "date", ["2024-04-03", "2024-04-13"]),
        "mdy": (["03/04/2024", "4/13/2024"], "date", ["2024-03-04", "2024-04-13"]),
        "neither": (["13/04/2024", "04/13/2024"], "string", None),
        "instant": (
            ["2024-04-03T10:00:00.123456+02:00", "1850-01-01 00:00:00Z"],
            "timestamp",
            ["2024-04-03T08:00:00.123456Z", "1850-01-01T00:00:00.000000Z"],
        ),
        "local": (
            ["2024-03-31 02:30", "NA"],
            "timestamp_ntz",
            ["2024-03-31T02:30:00.000000", None],
        ),
        "nanos": (["2024-04-03T10:00:00.123456789Z", "2024-04-03T10:00:00Z"], "string", None),
        "zones": (["2024-04-03T10:00:00", "2024-04-03T10:00:00Z"], "string", None),
        "empty": (["", ""], "void", [None, None]),
    }
    records = read({"a.csv": table({name: texts for name, (texts, _, _) in columns.items()})})
    rows = [json.loads(value, parse_float=Decimal) for _, value in pairs(records)]

    assert types(records) == {name: data_type for name, (_, data_type, _) in columns.items()}
    for name, (texts, _, expected) in columns.items():
        assert [row[name] for row in rows] == (expected or texts), name
    (note,) = records.notes
    assert "'zip', 'phone'" in note
    assert "country" not in note


def test_a_table_gives_the_same_records_however_it_was_saved(read):
    clean = "id,name,price\n1,Zoë,1.5\n2,Al,1234.25\n"
    texts = {
        "a clean.csv": clean,
        "windows.CSV": "\ufeff" + clean.replace("\n", "\r\n").strip(),
        "mixed endings.csv": clean.replace("\n", "\r\n", 1),
        "semicolons.csv": "id;name;price\n1;Zoë;1,5\n2;Al;1.234,25\n",
        "hint.csv": "sep=;\nid;name;price\n1;Zoë;1,5\n2;Al;1234,25\n",
        "tabs.tsv": clean.replace(",", "\t"),
        "reordered.csv": 'price, "Name ", ID\n1.5, "Zoë", 1\n1234.25, Al, 2\n',
        "trailing.csv": clean.replace("\n", ",\n"),
        "some trailing.csv": clean.replace("1.5", "1.5,,"),
        "empty columns.csv": ",id,,name,price\n,1,,Zoë,1.5\n,2,,Al,1234.25\n",
        "ragged.csv": "id,price,name\n1,1.5,Zoë,\n2,1234.25,Al\n",
        "commas.tsv": clean,
        "old mac.csv": clean.replace("\n", "\r"),
        "lined up.csv": 'id,name,price\n1,"Zoë"  ,1.5\n2,"Al"   ,1234.25\n',
        "blank.csv": "\n" + clean.replace("\n2", "\n\n,,\n2") + "\n",
        "title.csv": "Prices\n" + clean,
        "padded title.csv": "Prices,,\nMade:,today,\n,,\n" + clean,
        "quoted.csv": '\ufeff"id","name","price"\n"1","Zoë","1.5"\n"2","Al","1,234.25"\n',
        "10:30.csv": clean,
        "odd [1]{a,b}*?%20+é\\.csv": clean,
    }
    files = {name: text.encode() for name, text in texts.items()} | {
        "packed.csv.gz": gzip.compress(clean.encode()),
        "utf-16.csv": clean.replace("\n", "\r\n").encode("utf-16"),
        "western.csv": clean.encode("cp1252"),
        "packed.csv.bz2": bz2.compress(clean.encode()),
        "packed.csv.zst": zstandard.compress(clean.encode("utf-16")),
        "packed.zip": zipped({"in/a.csv": clean.encode(), "__MACOSX/._a.csv": b"\0"}),
    }
    records = read(files | {"~$lock.xlsx": b"\0", ".~lock.a.csv#": b"x"}, key="ID")
    assert pairs(records) == len(files) * [
        ("1", '{"id":1,"name":"Zoë","price":1.5}'),
        ("2", '{"id":2,"name":"Al","price":1234.25}'),
    ]
    encoding, *titles = records.notes
    assert "western.csv: not UTF-8, so read as Windows-1252" in encoding
    assert len(titles) == 2
    assert "title.csv: row 2 is taken as the header" in titles[1]


def test_text_arrives_whole(read):
    padding = b"x,0\n" * 200
    files = {
        "1.csv": b'note,n\n"a\nb",1\n"say ""hi"", ok",2\n"C:\\",3\n5" pipe,4\n"\n\n""\n,",5\n',
        "2.csv": b'\xef\xbb\xbfn,note\r\n1,"a\r\nb"\r\n\r\n2,c\r\n3,\r\n',
        "3.csv": b'note,n\n5" pipe,1\n#1,2\n x ,3\n"""q""",4\na""b,"5"\n',
        "4.csv": b"note,n\n" + padding + b'"late\nnote,n\nbreak",1\n',
        "5.csv": b"note\nnote\n",
    }
    records = read(files)
    assert [row["note"] for row in objects(records)] == [
        *("a\nb", 'say "hi", ok', "C:\\", '5" pipe', '\n\n"\n,'),
        *("a\nb", "c", None),
        *('5" pipe', "#1", " x ", '"q"', 'a""b'),
        *["x"] * 200,
        *("late\nnote,n\nbreak", "note"),
    ]
    (note,) = records.notes
    assert "5.csv: no column 'n', so it is null" in note


def test_a_file_that_many_tasks_share_keeps_its_order_and_row_numbers(read, small_splits):
    """Its only byte beyond ASCII is far from the start."""
    lines = [b"n,name", *(b"%d,x" % n for n in range(12_000)), b"12000,\x80", b"Total,72006000"]
    lines[9000:9000] = [b"", b"bad"]
    records = read({"a.csv": b"\n".join(lines)}, keep_going=True, last_row=LastRow.TOTALS)
    assert records.frame.rdd.getNumPartitions() > 3
    rows = objects(records)
    assert [row["n"] for row in rows] == list(range(12_001))
    assert rows[-1]["name"] == "€"
    assert [row for _, row, _, _ in rejects(records)] == [9002]


def test_a_split_within_a_quoted_value_is_noticed(read, small_splits):
    note = "1,looks like a row\n" * 2000
    records = read({"a.csv": f'n,note\n1,"{note}"\n2,last\n', "b.csv": "n,note\n3,other"})
    assert [row["note"] for row in objects(records)] == [note, "last", "other"]


def test_options_settle_what_the_file_does_not(read):
    content = "a!b\nsum!day!code!town\n1.234!03/04/2024!7!Łódź\n".encode("cp1250")
    records = read(
        {"a.txt": content},
        format=Format.CSV,
        encoding="windows-1250",
        separator="!",
        header_row=2,
        decimal_mark=DecimalMark.COMMA,
        date_order=DateOrder.MDY,
        text_columns=("Code",),
    )
    assert objects(records) == [{"sum": 1234, "day": "2024-03-04", "code": "7", "town": "Łódź"}]
    assert records.notes == []


def test_columns_keep_their_known_types_where_the_values_fit(read):
    columns = {
        "ZIP": "10001",
        "rate": "2",
        "price": "1.5",
        "n": "3000000000",
        "day": "NA",
        "new": "1",
    }
    records = read(
        {"a.csv": table({name: [value] for name, value in columns.items()})},
        known="zip STRING, rate DOUBLE, price DECIMAL(5,2), n INT, day DATE",
    )
    assert pairs(records) == [
        (None, '{"zip":"10001","rate":2.0,"price":1.50,"n":3000000000,"day":null,"new":1}')
    ]
    assert " ".join(types(records).values()) == "string double decimal(5,2) bigint date bigint"


def test_a_header_alone_gives_no_records(read):
    assert pairs(read({"a.csv": b"a,b\n"})) == []


def test_column_names_are_only_text(read):
    names = ["a.b", "`x` --", "id", "ID", "value", "problem", "cells", "*", "rank", "it's", "key"]
    content = ",".join(names) + "\n" + ",".join(map(str, range(len(names))))
    ((key, value),) = pairs(read({"a.csv": content.encode()}, key="`x` --"))
    assert key == "1"
    assert list(json.loads(value).items()) == list(zip(names, range(len(names)), strict=True))


def test_bad_rows_are_set_aside_and_do_not_sway_the_types(read):
    lines = [
        *("Title", "a,b", "1,é", "", "short", "x,y,z", "a,b", '"x"y,2'),
        *('2,"two\nlines"', "x," + "y" * 300, "3," + "\x01" * 50, 'x,"open', "4,last"),
    ]
    files = {
        "1.csv": "\n".join(lines).encode(),
        "2.csv": b"\xef\xbb\xbfa,b,\n5,\xc3\xa9,\nx,\xeb,\nx,y,z\n",
    }
    records = read(files, keep_going=True, max_bytes=200)
    assert [row["a"] for row in objects(records)] == [1, 2, 4, 5]
    too_long = "the record is longer than the 200 bytes that the topic takes"
    assert [(*rest, reason.partition(";")[0]) for *rest, reason in rejects(records)] == [
        ("1.csv", 5, b"short", "1 field where the header (row 2) has 2"),
        ("1.csv", 6, b"x,y,z", "3 fields where the header (row 2) has 2"),
        ("1.csv", 7, b"a,b", "the row repeats the header"),
        ("1.csv", 8, b'"x"y,2', "a quoted value holds a stray quote"),
        ("1.csv", 10, b"x," + b"y" * 300, too_long),
        ("1.csv", 11, b"3," + b"\x01" * 50, too_long),
        ("1.csv", 12, b'x,"open', "a quote is never closed"),
        ("2.csv", 3, b"x,\xeb,", "not UTF-8 text (see --encoding)"),
        ("2.csv", 4, b"x,y,z", "the header (row 1) has no name for a value"),
    ]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a b.csv", b"a,b\n\n1,2,3\n4,5,6\n", r"a b\.csv, row 3: 3 fields .*'1,2,3' \(and 1 more"),
        ("a.csv", b"a,day\n1,01/01/2024\n2,03/04/2024\n", r"a\.csv: '03/04/2024' .* --date-order"),
        ("a.csv", b"a;b\nx;7\ny;1.234\n", r"a\.csv: '1\.234' in column 'b' .* --decimal-mark"),
        ("a.csv", b"a,,c\n1,2,3\n", r"column 2 has no name"),
        ("a.csv", b"a,a\n1,2\n", r"two columns 'a'"),
        ("a.csv", b"1,2\n3,4\n", r"row 1 may be data, .* --header-row 0"),
        ("a.csv", "a,b\n1,2\n".encode("utf-16-le"), r"--encoding utf-16-le"),
        ("a.csv", b"", r"is empty"),
        ("a.csv", gzip.compress(b"a,b\n"), r"must end in \.gz"),
        ("a.csv.gz", b"a,b\n", r"cannot read .*a\.csv\.gz"),
        ("a.jsonl", b'{"a": 1}\n\n{"a": \n', r"""a\.jsonl, row 3: not one whole .*'\{"a": '"""),
        ("a.parquet", b"not really", r"cannot read .*a\.parquet"),
        ("a.pdf", b"", r"must end in \.csv"),
        ("a.csv.bz2", bz2.compress(b"a,b\n" * 999)[:-9], r"cannot read .*a\.csv\.bz2"),
        ("a.csv.zst", zstandard.compress(b"a,b\n" * 999)[:-3], r"cannot read .*a\.csv\.zst"),
        ("a.zip", zipped({"a.csv": b"a\n1", "b.pdf": b"x"}), r"a\.zip/b\.pdf: the name must end"),
        ("a.csv", b"a,b\nx,\x81\n", r"row 2: not UTF-8 or Windows-1252 text"),
        ("a.csv", b"n,sum,note\n1,500,ok\n2,1,500,\n3,700,ok\n", r"row 3: 4 fields"),
        ("a.csv", b"Al,2000\nBo,35\nCy,1500\n", r"'2000' looks like a value"),
        ("a.csv", b"firm,sales,fines\nA,20,0\nB,7,0\nTotal,5,0\n", r"row 4 is called 'Total'"),
        ("a.csv", b"n,name,note\n1,Al,\n2,Bo,x\n3,Smith, Cy,\n", r"row 4: 4 fields"),
        ("a.csv", b"u-1,a@example.org,open\nu-2,b@example.org,shut\n", r"'u-1' looks like a value"),
        ("a.csv", b"a,b\nx,1\ny,2\nTotal,7\n", r"row 4 is called 'Total', .* --last-row"),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else None,
)
def test_a_bad_file_is_refused_in_one_line(read, name: str, content: bytes, cause: str):
    with pytest.raises(FloodmarkError, match=cause) as failure:
        read({name: content})
    assert "\n" not in str(failure.value)


def test_a_schema_sets_types_by_name(read):
    files = {
        "1.csv": b"At,zip,price\n2024-04-03T10:00:00.123456+02:00,501,99999999999999.99\nNA,NA,\n",
        "2.csv": b"zip;price\n7;1.234,5\n8;free\n",
    }
    records = read(files, schema="zip STRING, price DECIMAL(16,2), at TIMESTAMP", keep_going=True)
    assert [value for _, value in pairs(records)] == [
        '{"zip":"501","price":99999999999999.99,"at":"2024-04-03T08:00:00.123456Z"}',
        '{"zip":"NA","price":null,"at":null}',
        '{"zip":"7","price":1234.50,"at":null}',
    ]
    assert rejects(records) == [("2.csv", 3, b"8;free", "column 'price' is not decimal(16,2)")]


@pytest.mark.parametrize(
    ("files", "options", "error", "cause"),
    [
        ({"a.csv": b"a\n1.5\n"}, {"schema": "a INT"}, FloodmarkError, "'a' is not int: '1.5'"),
        ({"a.csv": b"a,b\n1,2\n"}, {"schema": "a INT"}, UsageError, "has 'a', 'b'"),
        ({"a.csv": b"a\n1\n"}, {"schema": "a WHAT"}, UsageError, "--schema is not valid"),
        ({"a.csv": b"a\n1\n"}, {"key": "b"}, UsageError, "'b' is not among the columns 'a'"),
        ({"a.csv": b"a\n1\n"}, {"header_row": 3}, FloodmarkError, "past the file's end"),
        ({"a.csv": b"a\n1\n"}, {"encoding": "what"}, UsageError, "not a known encoding"),
        ({"a.csv": b"a\n1\n"}, {"separator": "ab"}, UsageError, "takes one character"),
        ({"a.csv": b"a\n1\n", "a.jsonl": b"{}"}, {}, UsageError, "one format at a time"),
        ({"a.jsonl": b'{"a":1}'}, {"key": "b"}, UsageError, "not a field of any row"),
    ],
)
def test_options_that_do_not_fit_the_file_are_refused(
    read, files: dict[str, bytes], options: dict[str, str], error: type[Exception], cause: str
):
    with pytest.raises(error, match=cause):
        read(files, **options)


def test_tabs_need_no_quotes(read):
    titles = ["Plain", '"Open Ended', "Middle", 'The 12"', '"Quoted"']
    years = ["1990", "1991", "1992", "1993", r"\N"]
    first = read({"a.tsv": table({"title": titles, "year": years}, "\t")})
    assert objects(first) == [
        {"title": title, "year": year}
        for title, year in zip(titles, [1990, 1991, 1992, 1993, None], strict=True)
    ]
    assert "quotes are read as text" in first.notes[0]

    def titles_of(*rows, **options):
        content = "\n".join(["title\tyear", *rows])
        return [row["title"] for row in objects(read({"a.tsv": content}, **options))]

    assert titles_of('"Hop" teacher\t1') == ['"Hop" teacher']
    assert titles_of('"Quoted"\t1', after=first) == ['"Quoted"']
    assert titles_of('"two\nlines"\t1', '"12"""\t2') == ["two\nlines", '12"']
    assert titles_of("'a\tb'\t1", quote="'") == ["a\tb"]


def test_a_file_without_a_header_has_names_by_place_or_from_the_schema(read):
    files = {"day=1/a.csv": "1,a@example.org,9.5\n2,b@example.org,7\n"}
    assert objects(read(files, header_row=0))[0] == {
        "_c0": 1,
        "_c1": "a@example.org",
        "_c2": 9.5,
        "day": "1",
    }
    records = read(files, header_row=0, schema="id INT, mail STRING, score DECIMAL(3,1), day INT")
    assert pairs(records)[1] == (None, '{"id":2,"mail":"b@example.org","score":7.0,"day":1}')


def test_years_may_be_a_header(read):
    assert objects(read({"a.csv": "land,2023,2024\nDE,1.5,2\n"})) == [
        {"land": "DE", "2023": 1.5, "2024": 2}
    ]


def test_rows_of_units_and_totals_are_set_aside_and_said(read):
    body = "pen;2;1.200,50\nink;3;10,25\ncap;4;1,00\n"
    records = read(
        {
            "1.csv": f"item;n;sum\n;pcs;[EUR]\n{body}Total;9;1.211,75\n",
            "2.csv": f"item;n;sum\n{body}\n;;1.211,75\n",
            "3.csv": f"item;n;sum\n{body}Summe:;1211,75\n",
            "0.csv": f"item;n;sum\n{body};5;7,00\n",
            "05.csv": "item;n;sum\nTotal;1;1,00\nm;1;1,00\nTotal;1;5,00\n",
        }
    )
    sums = [row["sum"] for row in objects(records)]
    assert sums == [1200.5, 10.25, 1, 7, 1, 1, 5, *[1200.5, 10.25, 1] * 3]
    units, *totals = records.notes
    assert "1.csv: row 2 holds units, and is set aside: 'pcs, [EUR]'" in units
    assert [note.rpartition("/")[2][:22] for note in totals] == [
        *("1.csv: row 6 holds tot", "2.csv: row 6 holds tot", "3.csv: row 5 holds tot"),
    ]
    kept = read({"a.csv": "firm,n\nShell,1\nTotal,1\n"}, last_row=LastRow.DATA)
    assert kept.count == 2


def test_totals_are_known_on_small_days_and_above_a_footer(read):
    header = "day;text;sum\n"
    first = read(
        {"0.csv": header + "31.03.2026;a;7,25\n31.03.2026;b;1,00\n;Summe;8,25\n;Made today;\n"}
    )
    assert [row["sum"] for row in objects(first)] == [7.25, 1]
    days = {
        "1.csv": "01.04.2026;a;5,00\n;;5,00\n",
        "2.csv": "Summe;;0,00\n",
        "3.csv": "02.04.2026;a;2,00\n02.04.2026;b;1,0O\n;;3,00\n",
    }
    later = read({name: header + rows for name, rows in days.items()}, after=first, keep_going=True)
    assert [row["sum"] for row in objects(later)] == [5, 2]
    assert [content for _, _, content, _ in rejects(later)] == [b"02.04.2026;b;1,0O"]


def test_names_that_only_look_typed_are_a_header(read):
    files = {
        "1.csv": "Report\nregion,25%,NO2\nN,1.5,2.5\nS,3.5,4.5\n",
        "2.csv": "player1\nuser12\nuser3\n",
    }
    assert list(types(read(files)).items())[1:] == [
        ("25%", "double"),
        ("NO2", "double"),
        ("player1", "string"),
    ]
