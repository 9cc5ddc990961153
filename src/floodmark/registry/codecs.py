"""Finds the codec of a framed key or value, and asks a registry once for each schema."""

from floodmark.registry.client import RegistryClient
from floodmark.schemas.framing import SchemaId, split_frame, split_indexes
from floodmark.schemas.parsing import parse
from floodmark.schemas.schema import BadValue, Codec, InvalidSchema, SchemaType, Source

MAX_UNKNOWN_IDS = 10_000


class Codecs:
    def __init__(
        self,
        client: RegistryClient,
        sources: dict[SchemaId, Source] | None = None,
        newest: Source | None = None,
    ) -> None:
        """`sources` gains what is fetched. The `newest` version lends its names and defaults."""
        self._client, self._newest = client, newest
        self._sources = {} if sources is None else sources
        self._unknown: set[SchemaId] = set()
        self._codecs: dict[tuple[SchemaId, tuple[int, ...]], Codec] = {}

    def open(self, data: bytes) -> tuple[Codec, bytes]:
        """Return the codec, and the payload that follows the frame."""
        if (framed := split_frame(data)) is None:
            raise BadValue("it does not begin with a schema's id")
        schema_id, payload = framed
        try:
            source = self._source(schema_id)
            indexes, payload = (
                split_indexes(payload) if source.type is SchemaType.PROTOBUF else ((), payload)
            )
            if (schema_id, indexes) not in self._codecs:
                newest = parse(self._newest) if self._newest else None
                self._codecs[schema_id, indexes] = parse(source).codec(indexes, newest)
        except InvalidSchema as error:
            raise BadValue(f"schema {schema_id} cannot be used: {error}") from None
        return self._codecs[schema_id, indexes], payload

    def _source(self, schema_id: SchemaId) -> Source:
        if schema_id not in self._sources:
            if schema_id in self._unknown or (content := self._client.by_id(schema_id)) is None:
                if len(self._unknown) < MAX_UNKNOWN_IDS:
                    self._unknown.add(schema_id)
                raise BadValue(f"the registry has no schema with id {schema_id}")
            self._sources[schema_id] = self._client.source(content)
        return self._sources[schema_id]
