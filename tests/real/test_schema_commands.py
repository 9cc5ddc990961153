"""`floodmark schemas`, and `produce` and `consume` with schemas."""

import json
from decimal import Decimal

import pytest
from confluent_kafka import Producer

from tests.support.operator import Operator
from tests.support.pipeline import messages
from tests.support.registry import Confluent, decimal, record


@pytest.fixture
def operator(rig):
    return Operator(rig.bootstrap_servers)


@pytest.fixture
def saved(tmp_path):
    def saved(schema, encoding="utf-8"):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.avsc"
        path.write_text(json.dumps(schema, ensure_ascii=False), encoding)
        return path

    return saved


def test_a_subjects_life(operator, saved, topic):
    first = record(id="long") | {"doc": "é"}
    assert operator.json("schemas", "register", topic, saved(first, "utf-16"))["version"] == 1
    assert operator.json("schemas", "register", topic, saved(first, "utf-8-sig"))["version"] == 1
    assert json.loads(operator("schemas", "show", topic)) == first
    assert topic in operator("schemas", "list")
    assert "It is compatible" in operator("schemas", "check", topic, saved(record(id="double")))
    breaking = saved(record(id="long", currency="string"))
    for command in ("check", "register"):
        assert "currency" in operator("schemas", command, topic, breaking, status=1)
    assert f"did you mean {topic}" in operator("schemas", "show", topic + "x", status=1)
    operator("schemas", "delete", topic, "--permanent", "--yes")
    assert topic not in [each["subject"] for each in operator.json("schemas", "list")]


def test_a_reference_is_named_by_its_subject(rig, operator, saved, topic):
    elsewhere = ("--schema-registry", rig.schema_registry_url)
    operator("schemas", "register", topic, saved(record("Money", cents="long")), *elsewhere)
    user = ("schemas", "register", f"{topic}-value", saved(record(total="Money")))
    assert "type Money is not defined" in operator(*user, status=1)
    operator(*user, "--reference", f"Money={topic}")
    operator("produce", topic, "--value-format", "avro", given='{"total": {"cents": 5}}')
    assert operator("consume", topic, *elsewhere) == '{"total":{"cents":5}}\n'


@pytest.mark.parametrize("value_format", ["avro", "protobuf", "json-schema"])
def test_produce_makes_a_schema_that_confluent_reads_by(rig, operator, topic, value_format):
    lines = '{"id":1,"who":"é"}\n{"id":2,"who":null}\n'
    operator("produce", topic, "--value-format", value_format, given=lines)
    assert operator("consume", topic) == lines
    stored = [each.value() for each in messages(rig.bootstrap_servers, topic)]
    assert operator.run("consume", topic, "--raw").stdout == b"\n".join([*stored, b""])
    first = Confluent(rig.schema_registry_url, topic).reader(value_format)(stored[0])
    assert (first.who if value_format == "protobuf" else first["who"]) == "é"
    refusal = operator(
        "produce", topic, "--value-format", value_format, given='{"id":3}\n{"id":"x"}', status=1
    )
    assert "line 2 does not fit the schema (field id" in refusal and "so far: 1 record" in refusal


def test_consume_decodes_keys_and_exact_numbers_and_shows_what_it_cannot(rig, operator, topic):
    confluent, producer = Confluent(rig.schema_registry_url, topic), Producer(rig.producer_settings)
    value = confluent.avro(record(total=decimal(30, 2)))(
        {"total": Decimal("12345678901234567890.10")}
    )
    producer.produce(topic, value, confluent.avro(record("Key", id="int"), "key")({"id": 4}))
    producer.produce(topic, b"\0\0\x7f\0\0x")
    assert producer.flush(30) == 0
    first, second, warning = operator("consume", topic, "--key-separator", " ").splitlines()
    assert first == '{"id":4} {"total":12345678901234567890.10}'
    assert (
        second.endswith("x") and "offset 1: the registry has no schema with id 8323072" in warning
    )


def test_a_password_in_the_address_reaches_no_message(operator):
    printed = operator(
        "schemas", "list", "--schema-registry", "http://u:hunter2/x@127.0.0.1:1", status=2
    )
    assert "hunter2" not in printed and "percent-encoding" in printed
