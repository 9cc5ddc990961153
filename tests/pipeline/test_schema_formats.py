"""Avro, Protobuf and JSON Schema through Spark, with confluent-kafka at the other end."""

import json
from datetime import UTC, date, datetime, time
from decimal import Decimal

import pyarrow.parquet
import pytest
from confluent_kafka.schema_registry import Schema, SchemaReference, header_schema_id_serializer

from floodmark import Cluster, FloodmarkError, pipeline
from floodmark.pipeline.formats.framed import on_jvm
from floodmark.pipeline.jobs.ingest import IngestJob
from floodmark.pipeline.jobs.sql.job import as_objects
from floodmark.pipeline.sinks.topic.target import Target
from floodmark.pipeline.sources.files.options import FileOptions
from tests.support import lakehouse
from tests.support.feeds import TABLE
from tests.support.pipeline import messages, run_job
from tests.support.registry import Confluent, decimal, message_class, proto, record

NOON = datetime(2026, 1, 2, 12, 0, 0, 123456, UTC)
STATE = {"type": "enum", "name": "State", "symbols": ["OPEN", "PAID"]}


@pytest.fixture
def confluent(cluster, feeds):
    feeds.create("$in")
    return Confluent(cluster.schema_registry_url, feeds.named("$in"))


def rows(table):
    return [json.loads(each, parse_float=Decimal) for each in as_objects(table)]


def read_both_ways(spark, topic, monkeypatch):
    """Return the types and the rows, which Spark's own functions and Python must agree on."""
    on_the_jvm = pipeline.read(spark, topic, rejected_column="bad")
    monkeypatch.setattr(on_jvm, "can_decode", lambda *_: False)
    in_python = pipeline.read(spark, topic, rejected_column="bad")
    found = [
        [None if row.pop("bad") else row for row in rows(each)] for each in (on_the_jvm, in_python)
    ]
    assert found[0] == found[1] and on_the_jvm.dtypes == in_python.dtypes
    return dict(on_the_jvm.drop("bad").dtypes), found[0]


def test_avro_versions_make_one_table_and_a_bad_value_makes_no_row(
    spark, feeds, confluent, monkeypatch
):
    first = confluent.avro(
        record(id="int", who="string", extra="string", fee=decimal(5, 1), gone="int")
    )
    old = first({"id": 1, "who": "é", "extra": "x", "fee": Decimal("1.5"), "gone": 9})
    second = record(
        id="long",
        payer="string",
        extra=["null", "string", "long"],
        fee=decimal(22, 2),
        state=(STATE, "OPEN"),
        tags=({"type": "map", "values": {"type": "array", "items": "double"}}, {}),
        day=(["null", {"type": "int", "logicalType": "date"}], None),
        at=(["null", {"type": "long", "logicalType": "timestamp-micros"}], None),
    )
    second["fields"][1]["aliases"] = ["who"]
    fee = Decimal("12345678901234567890.12")
    value = {
        "id": 2**40,
        "payer": "b",
        "extra": 5,
        "fee": fee,
        "state": "PAID",
        "tags": {"k": [0.5]},
    }
    new = confluent.avro(second)(value | {"day": date(1500, 1, 2), "at": NOON})
    huge_text = old[:6] + b"\xfe\xff\xff\xff\x07"
    feeds.send("$in", old, new, new[:-1], old + b"\0", old[:5], huge_text)

    types, found = read_both_ways(spark, confluent.topic, monkeypatch)
    assert (types["id"], types["fee"], types["at"]) == ("bigint", "decimal(22,2)", "timestamp")
    assert found == [
        {
            "id": 1,
            "payer": "é",
            "extra": {"member_string": "x", "member_long": None},
            "fee": Decimal("1.5"),
        }
        | {"state": "OPEN", "tags": {}, "day": None, "at": None, "gone": 9},
        value
        | {"extra": {"member_string": None, "member_long": 5}, "day": "1500-01-02", "gone": None}
        | {"at": "2026-01-02T12:00:00.123456Z"},
        *[None] * 4,
    ]


def test_protobuf_keeps_zeros_and_knows_its_nested_and_well_known_types(
    spark, feeds, confluent, monkeypatch
):
    text = proto(
        """import "google/protobuf/timestamp.proto"; import "google/protobuf/wrappers.proto";
        message Other { string a = 1; }
        message Payment {
            enum State { OPEN = 0; PAID = 1; }
            message Line { uint64 cents = 1; }
            int64 id = 1; optional int32 tip = 2; State state = 3; repeated Line lines = 4;
            map<int32, string> notes = 5; google.protobuf.Timestamp at = 6;
            google.protobuf.Int32Value count = 7; oneof by { string card = 8; bool cash = 9; }
        }"""
    )
    payment = message_class(text, (1,))
    write = confluent.protobuf(payment)
    full = write(
        payment(
            id=1,
            tip=0,
            state=1,
            lines=[{"cents": 2**64 - 1}],
            notes={3: "x"},
            at=NOON,
            count={},
            cash=False,
        )
    )
    feeds.send("$in", write(payment()), full, full[:-1])

    types, found = read_both_ways(spark, confluent.topic, monkeypatch)
    assert (types["at"], types["count"]) == ("timestamp", "int")
    empty = dict.fromkeys(types) | {"id": 0, "state": "OPEN", "lines": [], "notes": {}}
    assert found == [
        empty,
        {"id": 1, "tip": 0, "state": "PAID", "lines": [{"cents": 2**64 - 1}], "notes": {"3": "x"}}
        | {"at": "2026-01-02T12:00:00.123456Z", "count": 0, "card": None, "cash": False},
        None,
    ]


@pytest.mark.full
def test_a_protobuf_field_is_known_by_its_number(feeds, confluent):
    for body, values in (
        ("int32 amount = 1; string gone = 2;", {"amount": 5, "gone": "x"}),
        ("int64 cents = 1; int32 tip = 3;", {"cents": 6, "tip": 1}),
    ):
        payment = message_class(proto(f"message Payment {{ {body} }}"))
        feeds.send("$in", confluent.protobuf(payment)(payment(**values)))
        feeds.export("$in", checkpoint="state")
    assert pyarrow.parquet.read_table(feeds.folder / "out").to_pylist() == [
        {"amount": 5, "gone": "x", "tip": 0},
        {"amount": 6, "gone": None, "tip": 1},
    ]
    assert feeds.sql("SELECT * FROM $in") == [(5, 0, "x"), (6, 1, None)]


@pytest.mark.full
def test_references_headers_plain_json_and_unknown_ids_in_one_export(feeds, confluent):
    money = json.dumps(record("Money", cents="long"))
    confluent.client.register_schema(feeds.named("$money"), Schema(money))
    text = json.dumps(record(total="Money", at={"type": "int", "logicalType": "time-millis"}))
    schema = Schema(text, references=[SchemaReference("Money", feeds.named("$money"), 1)])
    feeds.send("$in", {"total": {"cents": 1}}, {"other": 1}, b"\0\0\x7f\0\0\2")
    feeds.send("$in", confluent.avro(schema)({"total": {"cents": 2}, "at": time(8, 30)}))
    headers = []
    in_header = confluent.avro(
        schema, headers=headers, **{"schema.id.serializer": header_schema_id_serializer}
    )
    feeds.send("$in", in_header({"total": {"cents": 3}, "at": time(9)}), headers=headers)

    with pytest.raises(FloodmarkError, match="offset 1: it has no schema id"):
        feeds.export("$in", "stopped")
    assert feeds.export("$in", rejects="bad").rejected == 2
    assert pyarrow.parquet.read_table(feeds.folder / "out").to_pylist() == [
        {"total": {"cents": cents}, "at": at}
        for cents, at in ((1, None), (2, "08:30:00"), (3, "09:00:00"))
    ]
    assert feeds.rejects()[1]["reason"] == "the registry has no schema with id 8323072"


@pytest.mark.full
def test_keys_have_their_schemas_types(cluster, feeds):
    feeds.create("$in", TABLE)
    confluent = Confluent(cluster.schema_registry_url, feeds.named("$in"))
    key = confluent.avro(record("Key", shop="string", id="long"), "key")
    value = confluent.json(
        {"title": "P", "type": "object", "properties": {"total": {"type": "number"}}}
    )
    one, other = (key({"shop": "a", "id": each}) for each in (1, 2))
    feeds.send("$in", (one, value({"total": 1})), (other, value({"total": 2.5})), (one, None))
    assert feeds.sql("SELECT key.id, total FROM $in") == [(2, 2.5)]
    later = json.dumps(record("Key", shop="string", id="long", region=("string", "eu")))
    confluent.client.register_schema(f"{confluent.topic}-key", Schema(later))
    assert feeds.sql("SELECT _key FROM history($in) WHERE _deleted") == [('{"shop":"a","id":1}',)]


@pytest.mark.full
def test_a_stream_goes_on_through_new_versions(spark, feeds, confluent, tmp_path):
    feeds.send("$in", confluent.avro(record(id="int"))({"id": 1}))
    stream = pipeline.read_stream(spark, confluent.topic)
    feeds.send("$in", confluent.avro(record(id="int") | {"doc": "unseen"})({"id": 2}))
    copying = {"checkpoint": tmp_path / "copy", "available_now": True, "value_format": "avro"}
    pipeline.write_stream(stream, feeds.named("$copy"), **copying).awaitTermination()
    assert feeds.into("SELECT * FROM $copy", value_format="avro").written == 2
    pipeline.write(
        spark.sql("SELECT 5000000000 AS id, 'x' AS note"), feeds.named("$copy"), value_format="avro"
    )
    assert feeds.into("SELECT * FROM $copy", value_format="avro").written == 1
    read = confluent.reader("avro")
    assert [read(each.value()) for each in messages(feeds.servers, feeds.named("$out"))] == [
        {"id": 1},
        {"id": 2},
        {"id": 5_000_000_000, "note": "x"},
    ]
    with pytest.raises(FloodmarkError, match="--value-format"):
        feeds.into("SELECT * FROM $copy")


@pytest.mark.parametrize("value_format", ["avro", "protobuf", "json-schema"])
def test_a_table_comes_back_as_it_was_written(spark, feeds, confluent, value_format):
    table = spark.sql(
        """SELECT 'é' AS who, 12345678901234567890.10 AS total, DATE'2026-01-02' AS day,
        TIMESTAMP'2026-01-02 12:00:00.123456' AS at, TIMESTAMP_NTZ'2026-01-02 03:00' AS local,
        X'00ff' AS raw, bigint(NULL) AS tip, array(named_struct('n', 0.1D)) AS lines,
        map('k', 0L) AS tags"""
    )
    assert pipeline.write(table, confluent.topic, value_format=value_format) == 1
    [written] = messages(feeds.servers, confluent.topic)
    theirs = confluent.reader(value_format)(written.value())
    assert (theirs.who if value_format == "protobuf" else theirs["who"]) == "é"
    ours = pipeline.read(spark, confluent.topic)
    assert (ours.dtypes, rows(ours)) == (table.dtypes, rows(table))


def test_ingest_keeps_to_a_registered_schema_and_stops_at_an_incompatible_change(
    spark, feeds, confluent
):
    def ingest(name, text):
        (path := feeds.folder / name).write_text(text)
        target = Target.find(feeds.servers, confluent.topic)
        target.write_as("avro")
        return run_job(IngestJob([str(path)], target, FileOptions()), spark).counts.written

    confluent.client.register_schema(
        f"{confluent.topic}-value",
        Schema(json.dumps(record(id="int", total=decimal(9, 2), state=STATE))),
    )
    assert ingest("a.csv", "total,id,state\n1.5,1,OPEN\n") == 1
    assert ingest("b.jsonl", '{"id": 2, "total": 2.25, "state": "PAID"}\n') == 1
    for text, cause in (
        ("id,total,state\n3,1,OPEN\n4,1,LOST\n", "field state does not fit"),
        ("id,total,state\nthree,1,OPEN\n", "incompatible .* id"),
        ("id,total,state\n3,0.1255,OPEN\n", r"total: it is DECIMAL\(9,2\)"),
    ):
        with pytest.raises(FloodmarkError, match=cause):
            ingest("c.csv", text)
    assert confluent.client.get_versions(f"{confluent.topic}-value") == [1]
    assert feeds.sql("SELECT sum(total) FROM $in") == [(Decimal("3.75"),)]


def test_schemas_may_be_in_another_registry(spark, feeds):
    with Cluster(1, 1) as other:
        url, topic = other.schema_registry_url, feeds.named("$in")
        elsewhere = Confluent(url, "unrelated").client
        pipeline.write(spark.range(2), topic, value_format="avro", schema_registry=url)
        assert rows(pipeline.read(spark, topic, schema_registry=url)) == [{"id": 0}, {"id": 1}]
        assert elsewhere.get_subjects() == [f"{topic}-value"]


def test_an_older_record_takes_the_newest_names_branches_and_nested_defaults(
    spark, feeds, confluent, monkeypatch
):
    first = record(x="int", y=record("Old", a="int"), state=STATE)
    old = confluent.avro(first)({"x": 7, "y": {"a": 1}, "state": "OPEN"})
    second = record(
        x=["null", "long", "string"],
        y=["string", record("New", a="int") | {"aliases": ["Old"]}],
        state=STATE | {"symbols": ["OPEN", "PAID", "LOST"]},
        before=("State", "LOST"),
        fee=(record("Fee", cents=("long", 5)), {}),
    )
    confluent.client.register_schema(f"{confluent.topic}-value", Schema(json.dumps(second)))
    feeds.send("$in", old)
    assert read_both_ways(spark, confluent.topic, monkeypatch)[1] == [
        {
            "x": {"member_long": 7, "member_string": None},
            "y": {"member_string": None, "member_New": {"a": 1}},
        }
        | {"state": "OPEN", "before": "LOST", "fee": {"cents": 5}}
    ]


def renamed(schema, **aliases):
    fields = [each | {"aliases": aliases.get(each["name"], [])} for each in schema["fields"]]
    return schema | {"fields": fields}


@pytest.mark.full
def test_a_running_total_goes_on_through_renames(feeds, confluent):
    query = "SELECT shop, sum(amount) AS total FROM $in GROUP BY shop"
    feeds.send(
        "$in", confluent.avro(record(shop="string", amount="int"))({"shop": "a", "amount": 1})
    )
    feeds.into(query)
    second = renamed(record(seller="string", cents="int"), seller=["shop"], cents=["amount"])
    third = renamed(record(seller="string", units="double"), units=["cents"])
    feeds.send("$in", confluent.avro(second)({"seller": "a", "cents": 10}))
    feeds.send("$in", confluent.avro(third)({"seller": "a", "units": 0.5}))
    feeds.into(query)
    assert feeds.table("$out") == {"a": {"shop": "a", "total": 11.5}}
    assert feeds.sql("SELECT * FROM $in") == [("a", 1), ("a", 10), ("a", 0.5)]


def test_an_export_keeps_its_names_and_gives_earlier_rows_the_new_defaults(feeds, confluent):
    line = record("Line", n="int")
    first = record(who="string", lines={"type": "array", "items": line})
    line = renamed(record("Line", count="int", unit=("string", "kg")), count=["n"])
    second = record(
        payer="string", lines={"type": "array", "items": line}, fee=(decimal(5, 2), "\x96")
    )
    for schema, value in (
        (first, {"who": "a", "lines": [{"n": 1}]}),
        (renamed(second, payer=["who"]), {"payer": "b", "lines": [], "fee": Decimal(1)}),
    ):
        feeds.send("$in", confluent.avro(schema)(value))
        for format in ("parquet", "delta"):
            feeds.export("$in", format, format, checkpoint=f"{format}-state")
    expected = [
        {"who": "a", "lines": [{"n": 1, "unit": "kg"}], "fee": Decimal("-1.06")},
        {"who": "b", "lines": [], "fee": 1},
    ]
    assert pyarrow.parquet.read_table(feeds.folder / "parquet").to_pylist() == expected
    assert lakehouse.rows("delta", feeds.folder / "delta") == expected


def test_a_version_without_records_makes_none_bad(feeds, confluent):
    feeds.send("$in", confluent.avro(record(total=decimal(5, 2)))({"total": Decimal("1.50")}))
    confluent.client.register_schema(
        f"{confluent.topic}-value", Schema(json.dumps(record(total="string")))
    )
    assert feeds.sql("SELECT * FROM $in") == [(Decimal("1.50"),)]
