"""Files become records with every value unchanged, or the failure names the cause."""

import datetime
import gzip
import json
from collections.abc import Callable
from decimal import Decimal
from pathlib import Path
from typing import Any

import pyarrow
import pyarrow.parquet
import pytest
from pyspark.sql import SparkSession
from pyspark.sql.types import StructType

from floodmark.errors import FloodmarkError, UsageError
from floodmark.pipeline.sources.files.listing import list_files
from floodmark.pipeline.sources.files.options import DateOrder, DecimalMark, FileOptions, Format
from floodmark.pipeline.sources.files.records import Records, read_records

Read = Callable[..., Records]


@pytest.fixture
def read(spark: SparkSession, tmp_path: Path) -> Read:
    """Save the files, and read their folder."""

    def read(
        files: dict[str, bytes],
        known: str | None = None,
        max_bytes: int | None = None,
        keep_going: bool = False,
        **options: Any,
    ) -> Records:
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_bytes(content)
        return read_records(
            spark,
            list_files(spark, [str(tmp_path)]),
            FileOptions(**options),
            known=StructType.fromDDL(known) if known else None,
            max_bytes=max_bytes,
            keep_going=keep_going,
        )

    return read


def pairs(records: Records) -> list[tuple[str | None, str]]:
    """The sort is stable, so each file's rows stay in the order that Spark has them in."""
    rows = sorted(records.frame.collect(), key=lambda row: row.rank)
    assert len(rows) == records.count
    return [(row.key, row.value) for row in rows]


def objects(records: Records) -> list[dict[str, Any]]:
    return [json.loads(value) for _, value in pairs(records)]


def types(records: Records) -> dict[str, str]:
    assert records.schema is not None
    return {field.name: field.dataType.simpleString() for field in records.schema}


def rejects(records: Records) -> list[tuple[str, int, bytes, str]]:
    assert records.rejects is not None
    rows = records.rejects.collect()
    assert len(rows) == records.rejected
    return sorted((Path(row.file).name, row.row, bytes(row.bytes), row.reason) for row in rows)


def table(columns: dict[str, list[str]], separator: str = ",") -> bytes:
    lines = [list(columns), *zip(*columns.values(), strict=True)]
    return "\n".join(map(separator.join, lines)).encode()


def parquet(**columns: Any) -> bytes:
    sink = pyarrow.BufferOutputStream()
    pyarrow.parquet.write_table(pyarrow.table(columns), sink)
    return bytes(sink.getvalue())


def test_inference_changes_no_value(read: Read) -> None:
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


def test_a_table_gives_the_same_records_however_it_was_saved(read: Read) -> None:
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
    }
    records = read(files, key="ID")
    assert pairs(records) == len(files) * [
        ("1", '{"id":1,"name":"Zoë","price":1.5}'),
        ("2", '{"id":2,"name":"Al","price":1234.25}'),
    ]
    encoding, *titles = records.notes
    assert "western.csv: not UTF-8, so read as Windows-1252" in encoding
    assert len(titles) == 2
    assert "title.csv: row 2 is taken as the header" in titles[1]


def test_text_arrives_whole(read: Read) -> None:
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


def test_a_file_that_many_tasks_share_keeps_its_order(read: Read, spark: SparkSession) -> None:
    """Its last byte beyond ASCII, far from the start, also decides its encoding."""
    content = b"n,name\n" + b"".join(b"%d,x\n" % n for n in range(12_000)) + b"12000,\x80\n"
    spark.conf.set("spark.sql.files.maxPartitionBytes", "20000")
    try:
        rows = objects(read({"a.csv": content}))
    finally:
        spark.conf.unset("spark.sql.files.maxPartitionBytes")
    assert [row["n"] for row in rows] == list(range(12_001))
    assert rows[-1]["name"] == "€"


def test_options_settle_what_the_file_does_not(read: Read) -> None:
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
    assert records.notes == ()


def test_columns_keep_their_known_types_where_the_values_fit(read: Read) -> None:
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


def test_a_header_alone_gives_no_records(read: Read) -> None:
    assert pairs(read({"a.csv": b"a,b\n"})) == []


def test_column_names_are_only_text(read: Read) -> None:
    names = ["a.b", "`x` --", "id", "ID", "value", "problem", "cells", "*", "rank", "it's", "key"]
    content = ",".join(names) + "\n" + ",".join(map(str, range(len(names))))
    ((key, value),) = pairs(read({"a.csv": content.encode()}, key="`x` --"))
    assert key == "1"
    assert list(json.loads(value).items()) == list(zip(names, range(len(names)), strict=True))


def test_bad_rows_are_set_aside_and_do_not_sway_the_types(read: Read) -> None:
    lines = [
        *("Title", "a,b", "1,é", "", "short", "x,y,z", "a,b", '"x"y,2'),
        *('2,"two\nlines"', "x," + "y" * 300, "3," + "\x01" * 50, 'x,"open', "4,last"),
    ]
    files = {"1.csv": "\n".join(lines).encode(), "2.csv": b"a,b,\n5,\xc3\xa9,\nx,\xeb,\nx,y,z\n"}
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
        ("a.csv", b"1,2\n3,4\n", r"row 1 holds numbers, not column names"),
        ("a.csv", "a,b\n1,2\n".encode("utf-16-le"), r"--encoding utf-16-le"),
        ("a.csv", b"", r"is empty"),
        ("a.csv", gzip.compress(b"a,b\n"), r"must end in \.gz"),
        ("a.csv.gz", b"a,b\n", r"cannot read .*a\.csv\.gz"),
        ("a.jsonl", b'{"a": 1}\n\n{"a": \n', r"""a\.jsonl, row 3: not one whole .*'\{"a": '"""),
        ("a.parquet", b"not really", r"cannot read .*a\.parquet"),
        ("a.xlsx", b"", r"must end in \.csv"),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else None,
)
def test_a_bad_file_is_refused_in_one_line(
    read: Read, name: str, content: bytes, cause: str
) -> None:
    with pytest.raises(FloodmarkError, match=cause) as failure:
        read({name: content})
    assert "\n" not in str(failure.value)


def test_a_schema_sets_types_by_name(read: Read) -> None:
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
    read: Read, files: dict[str, bytes], options: dict[str, str], error: type[Exception], cause: str
) -> None:
    with pytest.raises(error, match=cause):
        read(files, **options)


def test_json_goes_as_it_is(read: Read) -> None:
    first = '{"z":1.10,"a.b":12345678901234567890123,"n":{"x":[null,{}]},"s":"} \\"{ \\\\"}'
    second = '{"late":"é第一","A.B ":"k"}'
    spread = first.replace(',"', ',\n  "')
    files = {
        "1.jsonl": f"\ufeff{first}\r\n\r\n{second}".encode(),
        "2.json": f"{first}\n{second}\n".encode(),
        "3.json": f"\ufeff[\n {spread},\n {second}\n]\n".encode(),
        "4.json.gz": gzip.compress(f"{spread}\n{second}".encode()),
        "5.json": f"[{spread}, {second}]".encode("utf-16"),
        "6.json": b" [ ]\n",
    }
    records = read(files, key="a.b")
    assert pairs(records) == [("12345678901234567890123", first), ("k", second)] * 5
    assert records.schema is None


def test_bad_json_is_set_aside(read: Read) -> None:
    lines = [b'{"a":1}{"a":2}', b'{"a":1},{"a":2}', b'{"a":1}x', b"[{}]", b"7", b'{"a":"\xeb"}']
    files = {
        "1.jsonl": b"\n".join([*lines, b'{"a":"%s"}' % (b"x" * 30), '{"a":"é"}'.encode()]),
        "2.json": b'[\n{"a":"b"},\n{"a": 1 2},\n{"a":12',
        "3.json": b"[1, 2]",
    }
    records = read(files, key="a", keep_going=True, max_bytes=60)
    assert objects(records) == [{"a": "é"}, {"a": "b"}]
    bad = rejects(records)
    assert [content for _, _, content, _ in bad[:6]] == lines
    assert [(name, row, reason[:18]) for name, row, _, reason in bad[5:]] == [
        ("1.jsonl", 6, "not UTF-8 text (se"),
        ("1.jsonl", 7, "the record is long"),
        ("2.json", 3, "not one whole JSON"),
        ("2.json", 4, "the file ends befo"),
        ("3.json", 1, "not a JSON object,"),
    ]


def test_a_schema_types_json(read: Read) -> None:
    content = b'{"a":1}\n{"a":"x"}\n{"a":1,"c":2}\n'
    records = read({"a.jsonl": content}, schema="a DOUBLE, b DATE", key="A", keep_going=True)
    assert pairs(records) == [("1.0", '{"a":1.0,"b":null}')]
    misfit, unlisted = (reason for *_, reason in rejects(records))
    assert "does not fit" in misfit
    assert "lacks the field c" in unlisted


def test_parquet_keeps_digits_nulls_and_every_column(read: Read) -> None:
    moment = datetime.datetime(2024, 4, 3, 10, 0, 0, 123456)
    files = {
        "zip=00501/a.parquet": parquet(
            price=[Decimal("99999999999999.99")],
            local=[moment],
            utc=[moment.replace(tzinfo=datetime.UTC)],
            n=pyarrow.array([1], pyarrow.int32()),
        ),
        "zip=10001/b.parquet": parquet(tags=[["x"]], N=[2**40]),
        "zip=a%2Fb/b.parquet": parquet(tags=[["y"]], N=[3]),
    }
    records = read(files, key="zip", max_bytes=10_000)
    rows = {key: json.loads(value, parse_float=Decimal) for key, value in pairs(records)}
    assert rows["00501"] == {
        "price": Decimal("99999999999999.99"),
        "local": "2024-04-03T10:00:00.123456",
        "utc": "2024-04-03T10:00:00.123456Z",
        "n": 1,
        "tags": None,
        "zip": "00501",
    }
    assert (rows["10001"]["tags"], rows["10001"]["n"], rows["a/b"]["n"]) == (["x"], 2**40, 3)
    assert types(records)["n"] == "bigint"


def test_parquet_files_that_disagree_on_a_type_are_refused(read: Read) -> None:
    with pytest.raises(FloodmarkError, match=r"2\.parquet: column 'a' is string, but bigint"):
        read({"1.parquet": parquet(a=[1]), "2.parquet": parquet(a=["007"])})


def test_nanosecond_timestamps_are_read_if_no_digit_is_lost(read: Read) -> None:
    nanoseconds = [1234567890123456000, 1234567890123456789]
    content = parquet(
        local=pyarrow.array(nanoseconds, pyarrow.timestamp("ns")),
        utc=pyarrow.array(nanoseconds, pyarrow.timestamp("ns", "UTC")),
    )
    records = read({"a.parquet": content}, keep_going=True)
    moment = "2009-02-13T23:31:30.123456"
    assert objects(records) == [{"local": moment, "utc": moment + "Z"}]
    ((_, row, _, reason),) = rejects(records)
    assert (row, reason[:30]) == (2, "column 'local' has nanoseconds")
