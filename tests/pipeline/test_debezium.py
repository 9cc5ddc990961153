"""Debezium's change events, in the forms that Kafka Connect's converters give them."""

from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

from floodmark.pipeline.output_formats import ChangeFormat
from tests.support import lakehouse
from tests.support.registry import Confluent, decimal, record

MONEY = {"name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "2"}}
COLUMNS = [
    {"field": "id", "type": "int32"},
    {"field": "total", "type": "bytes"} | MONEY,
    {"field": "day", "type": "int32", "name": "io.debezium.time.Date"},
    {"field": "at", "type": "int64", "name": "io.debezium.time.MicroTimestamp"},
    {"field": "zoned", "type": "string", "name": "io.debezium.time.ZonedTimestamp"},
]
TIMES = {"day": 20455, "at": 1767355200000001, "zoned": "2026-01-02T12:00:00Z"}
READ_AS = {"day": date(2026, 1, 2), "at": datetime(2026, 1, 2, 12, 0, 0, 1)}
READ_AS |= {"zoned": datetime(2026, 1, 2, 12, tzinfo=UTC)}


@pytest.fixture
def export(feeds):
    def export(format="delta"):
        options = {"checkpoint": "state", "rejects": "bad", "cdc": ChangeFormat.DEBEZIUM}
        feeds.export("$in", format=format, **options)
        return lakehouse.rows(format, feeds.folder / "out")

    feeds.create("$in")
    return export


def test_json_events_with_schemas_give_typed_rows(feeds, export):
    def event(op, id_, total=None):
        key = f'{{"schema":{{"type":"struct"}},"payload":{{"id":{id_}}}}}'
        schema = {"fields": [{"field": "after", "type": "struct", "fields": COLUMNS}]}
        after = total and {"id": id_, "total": total} | TIMES
        return key, {"schema": schema, "payload": {"op": op, "after": after}}

    feeds.send(
        "$in", event("r", 1, "AJY="), event("c", 2, "AJY="), event("u", 1, "/2o="), event("d", 2)
    )
    assert export() == [{"id": 1, "total": Decimal("-1.50")} | READ_AS | {"_key": '{"id":1}'}]


def test_events_without_schemas_and_those_that_cannot_be_applied(feeds, export):
    feeds.send(
        "$in",
        ('{"id":1}', {"op": "c", "after": {"id": 1, "note": "long"}}),
        ('{"id":2}', {"op": "c", "after": {"id": 2, "note": "gone"}}),
        ('{"id":2}', None),
        ('{"id":1}', {"op": "u", "after": {"id": 1, "note": "__debezium_unavailable_value"}}),
        ('{"id":1}', {"op": "u", "after": {"id": 1, "n": list(b"__debezium_unavailable_value")}}),
        {"op": "t"},
        ('{"id":3}', {"id": 3}),
    )
    assert export("iceberg") == [{"id": 1, "note": "long", "_key": '{"id":1}'}]
    reasons = [each["reason"] for each in feeds.rejects()]
    causes = (*["REPLICA IDENTITY FULL"] * 2, "truncated", "no change event")
    assert all(cause in reason for cause, reason in zip(causes, reasons, strict=True))


def test_avro_events(cluster, feeds, export):
    confluent = Confluent(cluster.schema_registry_url, feeds.named("$in"))
    named = {
        each["field"]: {"type": kind, "connect.name": each["name"]}
        for each, kind in zip(COLUMNS[2:], ("int", "long", "string"), strict=True)
    }
    row = record("Value", id="int", total=["null", decimal(9, 2)], **named)
    key = confluent.avro(record("Key", id="int"), "key")
    value = confluent.avro(
        record("Envelope", before=["null", row], after=["null", "Value"], op="string")
    )
    for op, id_ in (("c", 1), ("c", 2), ("d", 2)):
        after = None if op == "d" else {"id": id_, "total": Decimal("1.50")} | TIMES
        feeds.send("$in", (key({"id": id_}), value({"before": None, "after": after, "op": op})))
    assert export() == [{"id": 1, "total": Decimal("1.50")} | READ_AS | {"_key": '{"id":1}'}]
