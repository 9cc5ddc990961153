"""The registry's REST API, on a real cluster."""

import asyncio
import json
import socket
import sys
from itertools import count

import pytest
from confluent_kafka import Producer
from confluent_kafka.schema_registry import AsyncSchemaRegistryClient
from confluent_kafka.schema_registry.avro import AsyncAvroDeserializer, AsyncAvroSerializer
from confluent_kafka.schema_registry.json_schema import AsyncJSONDeserializer, AsyncJSONSerializer
from confluent_kafka.schema_registry.protobuf import (
    AsyncProtobufDeserializer,
    AsyncProtobufSerializer,
)
from confluent_kafka.serialization import SerializationContext

from floodmark import Cluster
from floodmark.admin.admin_client import Admin
from floodmark.registry.client import RegistryClient
from floodmark.registry.records import Content
from tests.support.commands import run
from tests.support.pipeline import messages
from tests.support.registry import Confluent, Http, Refused, message_class, proto, record
from tools.rig import wait_for

NUMBERS = count()
V1, V2 = record(id="long"), record(id="long", note=("string", ""))
OBJECT = {"title": "Payment", "type": "object", "properties": {"id": {"type": "integer"}}}
PAYMENT = proto("message Payment { int64 id = 1; }")


@pytest.fixture(scope="module")
def http(rig):
    return Http(rig.schema_registry_url)


@pytest.fixture
def subject():
    return f"subject-{next(NUMBERS)}"


@pytest.fixture
def own(subject):
    """A schema that no other test has."""
    return V1 | {"doc": subject}


def test_confluents_serializers_round_trip_all_three_formats(rig, topic):
    payment = message_class(PAYMENT)
    for name, make, value in (
        ("avro", lambda each: each.avro(V1), {"id": 7}),
        ("json", lambda each: each.json(OBJECT), {"id": 7}),
        ("protobuf", lambda each: each.protobuf(payment), payment(id=7)),
    ):
        producer = Producer(rig.producer_settings)
        producer.produce(topic, make(Confluent(rig.schema_registry_url, topic + name))(value))
        assert producer.flush(30) == 0
        read = Confluent(rig.schema_registry_url, topic + name).reader(name)
        found = read(messages(rig.bootstrap_servers, topic)[-1].value())
        assert (found.id if name == "protobuf" else found["id"]) == 7


def test_so_do_the_asynchronous_ones(rig, subject):
    async def trips():
        payment = message_class(PAYMENT)
        writing, reading = (
            AsyncSchemaRegistryClient({"url": rig.schema_registry_url}) for _ in "12"
        )
        for number, (write, read, value) in enumerate(
            [
                (
                    await AsyncAvroSerializer(writing, json.dumps(V1)),
                    await AsyncAvroDeserializer(reading),
                    {"id": 7},
                ),
                (
                    await AsyncJSONSerializer(json.dumps(OBJECT), writing),
                    await AsyncJSONDeserializer(None, schema_registry_client=reading),
                    {"id": 7},
                ),
                (
                    await AsyncProtobufSerializer(payment, writing),
                    await AsyncProtobufDeserializer(payment, schema_registry_client=reading),
                    payment(id=7),
                ),
            ]
        ):
            context = SerializationContext(f"{subject}-{number}", "value")
            assert await read(await write(value, context), context) == value

    asyncio.run(trips())


def test_one_schema_has_one_id_in_every_subject_and_spelling(http, subject, own):
    first = http.register(subject, own)
    assert http.register(subject, json.dumps(own, indent=4)) == first
    assert http.register(f"{subject}%2F%C3%A9", own) == first
    assert http("GET", f"/schemas/ids/{first}/subjects") == [subject, f"{subject}/é"]
    assert http.register(subject, V2) != first
    assert http("GET", f"/subjects/{subject}/versions") == [1, 2]
    found = http("POST", f"/subjects/{subject}", {"schema": json.dumps(own)})
    assert (found["version"], found["id"]) == (1, first)
    assert json.loads(http("GET", f"/schemas/guids/{found['guid']}")["schema"]) == own


def test_normalizing_ignores_the_order_of_properties(http, subject):
    one, other = V1 | {"a": 1, "b": 2}, V1 | {"b": 2, "a": 1}
    assert http.register(subject, one, "?normalize=true") == http.register(
        subject, other, "?normalize=true"
    )
    assert http.register(f"{subject}-plain", one) != http.register(f"{subject}-plain", other)


def test_a_transitive_level_looks_at_every_version(http, subject):
    http.register(subject, V1)
    http.register(subject, V2)
    third = record(id="long", note="string")
    http("PUT", f"/config/{subject}", {"compatibility": "BACKWARD_TRANSITIVE"})
    assert http.register(subject, third) == Refused(409)
    assert "note" in http.error["message"] and "version 1" in http.error["message"]
    http("DELETE", f"/config/{subject}")
    assert http.register(subject, third) != Refused(409)


def test_a_soft_deletion_keeps_the_id_and_a_hard_one_never_gives_it_again(http, subject, own):
    first = http.register(subject, own)
    assert http("DELETE", f"/subjects/{subject}?permanent=true") == Refused(40405)
    assert http("DELETE", f"/subjects/{subject}") == [1]
    assert http("GET", f"/subjects/{subject}/versions") == Refused(40401)
    assert "schema" in http("GET", f"/schemas/ids/{first}")
    assert http("DELETE", f"/subjects/{subject}?permanent=true") == [1]
    assert http("GET", f"/schemas/ids/{first}") == Refused(40403)
    assert http.register(subject, own) > first


def test_a_version_stays_while_another_refers_to_it(http, subject):
    http.register(subject, record("Money", cents="long"))
    references = [{"name": "Money", "subject": subject, "version": 1}]
    assert http.register(f"{subject}-user", record(total="Money")) == Refused(42201)
    user = http.register(f"{subject}-user", record(total="Money"), references=references)
    assert http("GET", f"/subjects/{subject}/versions/1/referencedby") == [user]
    assert http("DELETE", f"/subjects/{subject}") == Refused(42206)
    assert http("DELETE", f"/subjects/{subject}-user") == http("DELETE", f"/subjects/{subject}")
    assert http("DELETE", f"/subjects/{subject}?permanent=true") == Refused(42206)


def test_modes_decide_what_may_be_written(http, subject, own):
    assert http.register(subject, own, id=70_000) == Refused(42205)
    http("PUT", f"/mode/{subject}", {"mode": "IMPORT"})
    assert http.register(subject, own, id=70_000, version=5) == 70_000
    assert http.register(subject, V2, id=70_000, version=6) == Refused(42205)
    http("PUT", f"/mode/{subject}", {"mode": "READONLY"})
    assert http.register(subject, V2) == http("DELETE", f"/subjects/{subject}") == Refused(42205)
    http("DELETE", f"/mode/{subject}")
    assert http.register(subject, V2 | {"doc": subject}) > 70_000
    assert http("GET", f"/subjects/{subject}/versions") == [5, 6]


@pytest.mark.parametrize(
    ("body", "code"),
    [
        (b"{", 400),
        ({"schema": 5}, 422),
        ({"schema": "{"}, 42201),
        ({"schema": '"string"', "schemaType": "XML"}, 42201),
        ({"schema": "[" * 100_000}, 42201),
        ({"schema": json.dumps({"type": "string", "doc": "x" * 1_000_000})}, 42209),
        ({"schema": "message M {" * 5000, "schemaType": "PROTOBUF"}, 42201),
        ({"schema": 'import "/etc/passwd";', "schemaType": "PROTOBUF"}, 42201),
    ],
    ids=lambda each: str(each)[:30],
)
def test_bad_input_is_refused_and_leaves_nothing(http, subject, body, code):
    assert http("POST", f"/subjects/{subject}/versions", body) == Refused(code)
    assert subject not in http("GET", "/subjects?deleted=true")


def test_no_address_in_a_schema_is_followed(http, subject, tmp_path):
    (tmp_path / "a.json").write_text("{}")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"http://127.0.0.1:{listener.getsockname()[1]}/a.json"
        for schema in (
            {"$ref": address},
            {"$schema": address},
            {"$ref": (tmp_path / "a.json").as_uri()},
        ):
            assert http.register(subject, schema, schemaType="JSON") == Refused(42201)
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_a_web_page_cannot_use_it(http, subject):
    body = {"schema": '"string"'}
    assert http(
        "POST", f"/subjects/{subject}/versions", body, Origin="http://page.test"
    ) == Refused(40301)
    assert http("GET", "/subjects", Host="page.test", **{"User-Agent": "Mozilla/5.0"}) == Refused(
        40301
    )


def test_an_existing_topic_is_taken_over_with_its_ids_and_written_in_its_format():
    def key(kind, **members):
        return json.dumps(
            {"keytype": kind, **members, "magic": int(kind == "SCHEMA")}, separators=",:"
        )

    def version(subject, number, schema_id, schema, **more):
        value = {
            "subject": subject,
            "version": number,
            "id": schema_id,
            "schema": schema,
            "deleted": False,
        }
        return key("SCHEMA", subject=subject, version=number), json.dumps(value | more)

    printed = 'syntax = "proto3";\npackage shop;\n\nmessage Payment {\n  int64 id = 1 ;\n}\n'
    with Cluster(1, 1) as cluster:
        cluster._admin.create_topic("_schemas", 1, settings={"cleanup.policy": "compact"})
        producer = Producer(cluster.producer_settings)
        for stored_key, value in [
            (key("NOOP"), None),
            version("a-value", 1, 41, json.dumps(V1)),
            version("b-value", 1, 42, printed, schemaType="PROTOBUF", references=[]),
            version("gone-value", 1, 43, '"int"'),
            (key("DELETE_SUBJECT", subject="gone-value"), '{"subject":"gone-value","version":1}'),
            (key("CONFIG", subject=None), '{"compatibilityLevel":"FULL"}'),
        ]:
            producer.produce("_schemas", value, stored_key)
        assert producer.flush(30) == 0
        http = Http(cluster.schema_registry_url)
        assert http("GET", "/subjects") == ["a-value", "b-value"]
        assert http("GET", "/config") == {"compatibilityLevel": "FULL"}
        assert (
            http.register("a-value", V1),
            http.register("b-value", PAYMENT, schemaType="PROTOBUF"),
        ) == (41, 42)
        assert http.register("c-value", '"string"') == 44
        last = messages(cluster.bootstrap_servers, "_schemas")[-1]
        expected_key, expected_value = version("c-value", 1, 44, '"string"')
        assert (last.key().decode(), json.loads(last.value())) == (
            expected_key,
            json.loads(expected_value),
        )


def test_an_idle_instance_learns_of_a_deletion_that_compaction_has_removed():
    settings = {"log.cleaner.backoff.ms": 50}
    with Cluster(1, 1, settings=settings) as cluster, Admin(cluster.bootstrap_servers) as admin:
        eager = {"delete.retention.ms": "0", "segment.ms": "1", "min.cleanable.dirty.ratio": "0"}
        admin.create_topic("_schemas", settings={"cleanup.policy": "compact"} | eager)
        idle, other = Http(cluster.schema_registry_url), RegistryClient(admin)
        idle.register("gone", V1)
        for permanent in (False, True):
            other.delete("gone", None, permanent=permanent)

        def is_compacted():
            other.register(f"more-{next(NUMBERS)}", Content(schema='"int"'))
            stored = messages(cluster.bootstrap_servers, "_schemas")
            return not any(b"gone" in each.key() for each in stored)

        wait_for(is_compacted, "the tombstone to go")
        assert "gone" not in idle("GET", "/subjects")


def test_a_cluster_loads_no_registry_until_its_address_is_asked_for():
    program = (
        "import sys, floodmark\n"
        "with floodmark.Cluster(1, 1):\n"
        "    print([each for each in sys.modules if 'registry' in each or 'uvicorn' in each])"
    )
    assert run("-c", program, program=[sys.executable]) == (0, "[]\n", "")
