"""Lines of JSON as framed values."""

from collections.abc import Sequence
from contextlib import suppress

from floodmark.errors import FloodmarkError
from floodmark.registry.client import RegistryClient
from floodmark.registry.records import Content
from floodmark.registry.writers import WriterSchema, latest_schema, registered, subject_of
from floodmark.schemas.columns import type_of_values
from floodmark.schemas.json_text import load_value
from floodmark.schemas.parsing import parse, schema_for
from floodmark.schemas.schema import BadValue, SchemaType


class LineEncoder:
    def __init__(
        self, client: RegistryClient, topic: str, kind: SchemaType, given: Content | None
    ) -> None:
        self._client, self._topic, self._kind, subject = client, topic, kind, subject_of(topic)
        if (
            schema := registered(client, subject, given)
            if given
            else latest_schema(client, subject)
        ):
            if schema.source.type is not kind:
                raise FloodmarkError(
                    f"subject {subject} is {schema.source.type.format_name}, not {kind.format_name}"
                )
            self._use(schema)
        self._has_schema = schema is not None

    def choose_schema(self, lines: Sequence[bytes]) -> None:
        """If the subject has none yet, register one that holds these lines."""
        objects = []
        for line in () if self._has_schema else lines:
            with suppress(BadValue):
                objects += [value] if isinstance(value := load_value(line), dict) and value else []
        if objects:
            made = schema_for(self._kind, type_of_values(objects), self._topic, None)
            content = Content(schema=made.text, schema_type=self._kind)
            self._use(registered(self._client, subject_of(self._topic), content))

    def encode(self, line: bytes) -> bytes:
        if not self._has_schema:
            raise BadValue("is no JSON object to make a schema from: give --schema")
        try:
            return self._frame + self._codec.encode(load_value(line))
        except BadValue as error:
            raise BadValue(
                f"does not fit the schema ({error}); --schema registers another"
            ) from None

    def _use(self, schema: WriterSchema) -> None:
        self._has_schema = True
        self._frame = schema.frame
        self._codec = parse(schema.source).codec()
