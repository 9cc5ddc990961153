"""JSON files become records with every digit and field in its place."""

import gzip

import pytest

from floodmark.errors import FloodmarkError
from tests.support.files import objects, pairs, rejects


def test_json_goes_as_it_is(read):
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


def test_bad_json_is_set_aside(read):
    lines = [
        b'{"a":1}{"a":2}',
        b'{"a":1},{"a":2}',
        b'{"a":1}x',
        b"[{}]",
        b"{'a':1}",
        b'{"a":"\x81"}',
    ]
    files = {
        "1.jsonl": b"\n".join([*lines, b'{"a":"%s"}' % (b"x" * 30), '{"a":"é"}'.encode()]),
        "2.json": b'[\n{"a":"b"},\n{"a": 1, "a": 2}]',
        "3.json": b"[1]",
    }
    records = read(files, key="a", keep_going=True, max_bytes=60)
    assert objects(records) == [{"a": "é"}, {"a": "b"}]
    bad = rejects(records)
    assert [content for _, _, content, _ in bad[:6]] == lines
    assert [(name, row, reason[:18]) for name, row, _, reason in bad[5:]] == [
        ("1.jsonl", 6, "not UTF-8 or Windo"),
        ("1.jsonl", 7, "the record is long"),
        ("2.json", 2, "not one whole JSON"),
        ("3.json", 1, "not one whole JSON"),
    ]


def test_a_schema_types_json(read):
    content = b'{"a":1}\n{"a":"x"}\n{"a":1,"c":2}\n'
    records = read({"a.jsonl": content}, schema="a DOUBLE, b DATE", key="A", keep_going=True)
    assert pairs(records) == [("1.0", '{"a":1.0,"b":null}')]
    misfit, unlisted = (reason for *_, reason in rejects(records))
    assert "does not fit" in misfit
    assert "lacks the field c" in unlisted


def test_a_broken_document_is_refused_with_the_place(read):
    with pytest.raises(FloodmarkError, match=r"a\.json: Expecting ',' delimiter: line 3 column 9"):
        read({"a.json": '[\n{"a":"b"},\n{"a": 1 2}]'}, keep_going=True)


def test_what_python_writes_for_nan_is_mended_and_no_text_changed(read):
    files = {
        "1.jsonl": '{"a": NaN, "b": [-Infinity], "c": "NaN"}\n{"c": "x: NaN, y"}\n'
        '{"a": NaN, "c": ": NaN,"}',
        "2.json": '[{"a": NaN, "c": ": NaN,"}]',
    }
    records = read(files, keep_going=True)
    assert objects(records) == [
        {"a": None, "b": ["-Infinity"], "c": "NaN"},
        {"c": "x: NaN, y"},
        {"a": None, "c": ": NaN,"},
    ]
    assert [row for _, row, _, _ in rejects(records)] == [3]


def test_folders_become_fields_unless_an_object_has_its_own(read):
    files = {
        'land=D"E/a.jsonl': '{"n":1.0} \n{}\n{"land":"AT"}',
        "land=FR/b.json": '[{"n": 2}]',
        "c.jsonl": "{}",
    }
    assert [value for _, value in pairs(read(files))] == [
        "{}",
        '{"n":1.0,"land":"D\\"E"}',
        '{"land":"D\\"E"}',
        '{"land":"AT"}',
        '{"n":2,"land":"FR"}',
    ]


def test_lines_that_many_tasks_share_keep_their_numbers(read, small_splits):
    lines = [f'{{"n":{number}}}' for number in range(6000)]
    records = read(
        {"a.jsonl": "\n".join([*lines[:5000], "", "bad", *lines[5000:]])}, keep_going=True
    )
    assert [value for _, value in pairs(records)] == lines
    assert [row for _, row, _, _ in rejects(records)] == [5002]
