"""Schemas to test with, and calls to a registry as any HTTP client makes them."""

import json
import ssl
from base64 import b64encode
from contextlib import contextmanager
from urllib.error import HTTPError
from urllib.request import HTTPSHandler, ProxyHandler, Request, build_opener

from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONDeserializer, JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer, ProtobufSerializer
from confluent_kafka.serialization import SerializationContext
from google.protobuf.message_factory import GetMessageClass

from floodmark.schemas.parsing import parse
from floodmark.schemas.schema import SchemaType, Source
from tests.support.commands import started


def record(name="Payment", /, **fields):
    """A field is its type, or a tuple of its type and its default."""
    listed = [
        {"name": field}
        | (
            dict(zip(("type", "default"), each, strict=True))
            if isinstance(each, tuple)
            else {"type": each}
        )
        for field, each in fields.items()
    ]
    return {"type": "record", "name": name, "fields": listed}


def decimal(precision, scale):
    return {"type": "bytes", "logicalType": "decimal", "precision": precision, "scale": scale}


def proto(body, syntax="proto3"):
    return f'syntax = "{syntax}"; package shop; {body}'


def text_of(schema):
    return schema if isinstance(schema, str) else json.dumps(schema)


def parsed(kind, schema, **references):
    others = tuple(
        (name, Source(SchemaType(kind), text_of(each))) for name, each in references.items()
    )
    return parse(Source(SchemaType(kind), text_of(schema), others))


def message_class(text, indexes=(0,)):
    return GetMessageClass(parsed("PROTOBUF", text).message_at(indexes))


class Http:
    def __init__(self, url, login=None, authority=None):
        self.url = url
        self.headers = {"Content-Type": "application/vnd.schemaregistry.v1+json"}
        if login:
            self.headers["Authorization"] = "Basic " + b64encode(":".join(login).encode()).decode()
        context = ssl.create_default_context(cafile=authority)
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        self._opener = build_opener(ProxyHandler({}), HTTPSHandler(context=context))

    def __call__(self, method, path, body=None, **headers):
        """Return the reply, or else its error code."""
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        request = Request(self.url + path, data, self.headers | headers, method=method)
        try:
            with self._opener.open(request, timeout=60) as reply:
                return json.load(reply)
        except HTTPError as error:
            with error:
                self.error = json.load(error)
            assert str(self.error["error_code"]).startswith(str(error.code))
            return Refused(self.error["error_code"])

    def register(self, subject, schema, query="", **more):
        """Return the id, or else the error code."""
        reply = self(
            "POST", f"/subjects/{subject}/versions{query}", {"schema": text_of(schema), **more}
        )
        return reply if isinstance(reply, Refused) else reply["id"]


class Refused:
    def __init__(self, code):
        self.code = code

    def __eq__(self, other):
        return isinstance(other, Refused) and self.code == other.code

    def __repr__(self):
        return f"Refused({self.code})"


@contextmanager
def registry_process(servers, *options):
    with started("registry", "-b", servers, "--port", 0, "--json", *options) as process:
        line = process.stdout.readline()
        assert line, process.communicate()
        yield process, json.loads(line)["schema_registry"]


class Confluent:
    """confluent-kafka's serializers, as functions of one value."""

    def __init__(self, url, topic):
        self.client, self.topic = SchemaRegistryClient({"url": url}), topic

    def avro(self, schema, part="value", headers=None, **settings):
        schema = schema if hasattr(schema, "references") else text_of(schema)
        return self._bound(AvroSerializer(self.client, schema, conf=settings), part, headers)

    def json(self, schema):
        return self._bound(JSONSerializer(text_of(schema), self.client))

    def protobuf(self, kind):
        return self._bound(ProtobufSerializer(kind, self.client))

    def reader(self, value_format):
        if value_format == "protobuf":
            kind = message_class(
                self.client.get_latest_version(f"{self.topic}-value").schema.schema_str
            )
            return self._bound(ProtobufDeserializer(kind))
        if value_format == "avro":
            return self._bound(AvroDeserializer(self.client))
        return self._bound(JSONDeserializer(None, schema_registry_client=self.client))

    def _bound(self, function, part="value", headers=None):
        return lambda value: function(value, SerializationContext(self.topic, part, headers))
