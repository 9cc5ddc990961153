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

from floodmark.errors import FloodmarkError, UsageError
from floodmark.pipeline.file_records import read_records
from floodmark.pipeline.input_files import find_input_files
from floodmark.pipeline.schemas import parse_schema

Read = Callable[..., list[tuple[str | None, str]]]


@pytest.fixture
def read(spark: SparkSession, tmp_path: Path) -> Read:
    """Save the files, and return the keys and values that their folder gives."""

    def read(
        files: dict[str, bytes], key: str | None = None, schema: str | None = None
    ) -> list[tuple[str | None, str]]:
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_bytes(content)
        records = read_records(spark, find_input_files([str(tmp_path)]), key, parse_schema(schema))
        pairs = [(row.key, row.value) for row in records.frame.collect()]
        assert len(pairs) == records.count
        return pairs

    return read


def objects(pairs: list[tuple[str | None, str]]) -> list[dict[str, Any]]:
    return [json.loads(value) for _, value in pairs]


def parquet(**columns: Any) -> bytes:
    sink = pyarrow.BufferOutputStream()
    pyarrow.parquet.write_table(pyarrow.table(columns), sink)
    return bytes(sink.getvalue())


def test_inference_changes_no_value(read: Read) -> None:
    columns: dict[str, tuple[list[str], list[object]]] = {
        "delay": (["-3", "NA"], [-3, None]),
        "country": (["NA", "DE"], ["NA", "DE"]),
        "zip": (["00501", "10001"], ["00501", "10001"]),
        "phone": (["+4420", "4421"], ["+4420", "4421"]),
        "long": (["9223372036854775807", "1"], [2**63 - 1, 1]),
        "longer": (["9223372036854775808", "1"], ["9223372036854775808", "1"]),
        "ratio": (["0.30000000000000004", "2"], [0.1 + 0.2, 2.0]),
        "money": (["99999999999999.99", "1.5"], ["99999999999999.99", "1.5"]),
        "mixed": (["9007199254740993", "1.5"], ["9007199254740993", "1.5"]),
        "tiny": (["1e-200", ""], [1e-200, None]),
        "huge": (["1e999", "1"], ["1e999", "1"]),
        "flag": (["TRUE", "false"], [True, False]),
        "day": (["03/04/2024", "2024-04-03"], ["03/04/2024", "2024-04-03"]),
        "empty": (["", ""], [None, None]),
    }
    lines = [list(columns), *zip(*(texts for texts, _ in columns.values()), strict=True)]
    rows = objects(read({"a.csv": "\n".join(map(",".join, lines)).encode()}))

    for name, (_, expected) in columns.items():
        assert [repr(row[name]) for row in rows] == list(map(repr, expected)), name


def test_a_table_gives_the_same_records_however_it_was_saved(read: Read) -> None:
    files = {
        "clean.csv": "id,name\n1,Zoë\n2,Al\n".encode(),
        "windows.CSV": "\ufeffid,name\r\n1,Zoë\r\n2,Al".encode(),
        "mixed endings.csv": "id,name\r\n1,Zoë\n2,Al\r\n".encode(),
        "semicolons.csv": "id;name\n1;Zoë\n2;Al\n".encode(),
        "tabs.tsv": "id\tname\n1\tZoë\n2\tAl\n".encode(),
        "reordered.csv": "name, id\nZoë, 1\nAl, 2\n".encode(),
        "spaced.csv": 'id, "name"\n1, "Zoë"\n2, Al\n'.encode(),
        "trailing.csv": "id,name,\n1,Zoë,\n2,Al,\n".encode(),
        "blank.csv": "\nid,name\n1,Zoë\n\n,\n2,Al\n\n".encode(),
        "quoted.csv": '\ufeff"id","name"\n"1","Zoë"\n"2","Al"\n'.encode(),
        "packed.csv.gz": gzip.compress("id,name\n1,Zoë\n2,Al\n".encode()),
        "10:30.csv": "id,name\n1,Zoë\n2,Al\n".encode(),
        "odd [1]{a,b}*?%20\\.csv": "id,name\n1,Zoë\n2,Al\n".encode(),
    }
    rows = sorted(objects(read(files)), key=lambda row: row["id"])
    assert rows == [{"id": 1, "name": "Zoë"}] * len(files) + [{"id": 2, "name": "Al"}] * len(files)


@pytest.mark.parametrize(
    ("content", "notes"),
    [
        (b'note,n\n"a\nb",1\n"say ""hi"", ok",2\n"C:\\",3\n', ["a\nb", 'say "hi", ok', "C:\\"]),
        (b'\xef\xbb\xbfn,note\r\n1,"a\r\nb"\r\n\r\n2,c\r\n', ["a\nb", "c"]),
        (b'"n\no",note\r\n1,a\r\n2,"b"\r\n3,\r\n', ["a", "b", None]),
        (b'note,n\n5" pipe,1\n#1,2\n x ,3\n"""q""",4\n', ['5" pipe', "#1", " x ", '"q"']),
    ],
    ids=["line-break", "windows-line-break", "mixed-line-breaks", "one-line"],
)
def test_text_arrives_whole(read: Read, content: bytes, notes: list[str | None]) -> None:
    assert [row["note"] for row in objects(read({"a.csv": content}))] == notes


def test_numbers_that_would_need_a_guess_stay_text_and_are_reported(
    spark: SparkSession, tmp_path: Path
) -> None:
    (tmp_path / "a.csv").write_text("comma;point;plain;word\n1,5;1.234;1.234;x\n2,5;7;0.5;y\n")
    records = read_records(spark, find_input_files([str(tmp_path)]))
    first = json.loads(records.frame.collect()[0].value)
    assert first == {"comma": "1,5", "point": "1.234", "plain": 1.234, "word": "x"}
    assert records.kept_as_text == ("comma", "point")


def test_a_header_alone_gives_no_records(read: Read) -> None:
    assert read({"a.csv": b"a,b\n"}) == []


def test_column_names_are_only_text(read: Read) -> None:
    names = ["a.b", "`x` --", "id", "ID", "value", "problem", "cell0", "*"]
    content = ",".join(names) + "\n" + ",".join(map(str, range(len(names))))
    ((key, value),) = read({"a.csv": content.encode()}, key="`x` --")
    assert key == "1"
    assert list(json.loads(value).items()) == list(zip(names, range(len(names)), strict=True))


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a b.csv", b"a,b\n1,2\n3\n", r"a b\.csv: .* 2 fields .*'3'"),
        ("a.csv", b"a,b\n1,2,3\n4,5,6\n", r"2 fields .* \(and 1 more"),
        ("a.csv", b'a,b\n"x\ny",2\n3\n', r"2 fields .*'3"),
        ("a.csv", b"Report\na,b\n1,2\n", r"the first row"),
        ("a.csv", b"Report,,\na,b,c\n", r"column 2 has no name"),
        ("a.csv", b"Report,\na,b\n", r"no name for a value: 'a,b'"),
        ("a.csv", b"a,b\n1,2\na,b\n", r"repeats the header"),
        ("a.csv", b"a,a\n1,2\n", r"two columns 'a'"),
        ("a.csv", b'a,b\n1,"open\n2,x\n', r"quote is never closed"),
        ("a.csv", b'a,b\n1,"x"y\n', r"stray quote"),
        ("a.csv", b"a,b\n" + b"1,x\n" * 9000 + b"2,Zo\xeb\n", r"not UTF-8"),
        ("a.csv", "a,b\n1,2\n".encode("utf-16"), r"not UTF-8"),
        ("a.csv", b"", r"is empty"),
        ("a.csv.gz", b"a,b\n", r"cannot read the header"),
        ("a.jsonl", b'{"a": 1}\n{"a": \n', r"""a\.jsonl: not one whole JSON .*'\{"a": '"""),
        ("a.jsonl", b'{"a":1}{"a":2}\n{"a":1},{"a":2}\n{"a":1}x\n[{}]\n7\n', r"and 4 more"),
        ("a.jsonl", b'{"a": "Zo\xeb"}\n', r"not UTF-8"),
        ("a.parquet", b"not really", r"cannot read .*a\.parquet"),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else None,
)
def test_a_bad_file_is_refused_in_one_line(
    read: Read, name: str, content: bytes, cause: str
) -> None:
    with pytest.raises(FloodmarkError, match=cause) as failure:
        read({name: content})
    assert "\n" not in str(failure.value)


def test_files_with_different_columns_are_refused(read: Read) -> None:
    with pytest.raises(FloodmarkError, match="do not both have the columns 'b', 'c'"):
        read({"1.csv": b"a,b\n1,2\n", "2.csv": b"a,c\n1,2\n"})


def test_a_schema_sets_types_by_name(read: Read) -> None:
    content = b"at,zip,price\n2024-04-03T10:00:00.123456+02:00,501,99999999999999.99\nNA,NA,\n"
    pairs = read({"a.csv": content}, schema="zip STRING, price DECIMAL(16,2), at TIMESTAMP")
    assert [value for _, value in pairs] == [
        '{"zip":"501","price":99999999999999.99,"at":"2024-04-03T08:00:00.123456Z"}',
        '{"zip":"NA","price":null,"at":null}',
    ]


@pytest.mark.parametrize(
    ("files", "options", "error", "cause"),
    [
        ({"a.csv": b"a\n1.5\n"}, {"schema": "a INT"}, FloodmarkError, "'a' is not int: '1.5'"),
        ({"a.csv": b"a,b\n1,2\n"}, {"schema": "a INT"}, UsageError, "has 'a', 'b'"),
        ({"a.csv": b"a\n1\n"}, {"schema": "a WHAT"}, UsageError, "--schema is not valid"),
        ({"a.csv": b"a\n1\n"}, {"key": "b"}, UsageError, "'b' is not among the columns 'a'"),
        ({"a.jsonl": b'{"a":"x"}'}, {"schema": "a INT"}, FloodmarkError, "does not fit"),
        ({"a.jsonl": b'{"a":1,"b":2}'}, {"schema": "a INT"}, FloodmarkError, "lacks the field b"),
        ({"a.jsonl": b'{"a":1}'}, {"key": "b"}, UsageError, "not a field of any row"),
    ],
)
def test_options_that_do_not_fit_the_file_are_refused(
    read: Read, files: dict[str, bytes], options: dict[str, str], error: type[Exception], cause: str
) -> None:
    with pytest.raises(error, match=cause):
        read(files, **options)


def test_json_lines_go_as_they_are(read: Read) -> None:
    first = '{"z": 1.10, "a.b": 12345678901234567890123, "n": {"x": [null]}}'
    second = '{"late": "é"}'
    content = f"\ufeff{first}\r\n\r\n{second}".encode()
    assert read({"a.jsonl": content}, key="a.b") == [
        ("12345678901234567890123", first),
        (None, second),
    ]


def test_parquet_keeps_digits_nulls_and_every_column(read: Read) -> None:
    moment = datetime.datetime(2024, 4, 3, 10, 0, 0, 123456)
    files = {
        "zip=00501/a.parquet": parquet(
            price=[Decimal("99999999999999.99")],
            local=[moment],
            utc=[moment.replace(tzinfo=datetime.UTC)],
        ),
        "zip=10001/b.parquet": parquet(tags=[["x"]]),
    }
    rows = {key: json.loads(value, parse_float=Decimal) for key, value in read(files, key="zip")}
    assert rows["00501"] == {
        "price": Decimal("99999999999999.99"),
        "local": "2024-04-03T10:00:00.123456",
        "utc": "2024-04-03T10:00:00.123456Z",
        "tags": None,
        "zip": "00501",
    }
    assert rows["10001"]["tags"] == ["x"]


def test_nanosecond_timestamps_are_refused_with_a_way_on(read: Read) -> None:
    moments = pyarrow.array([1234567890123456789], pyarrow.timestamp("ns"))
    with pytest.raises(FloodmarkError, match="save them as microseconds"):
        read({"a.parquet": parquet(at=moments)})
