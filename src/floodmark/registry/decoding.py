"""Framed keys and values as JSON, for people to read."""

from floodmark.client.fetching import ConsumerRecord
from floodmark.errors import FloodmarkError
from floodmark.registry.client import RegistryClient
from floodmark.registry.codecs import Codecs
from floodmark.schemas.framing import SchemaId, split_frame, with_frame
from floodmark.schemas.json_text import dump
from floodmark.schemas.schema import BadValue, Source


class RecordDecoder:
    """What cannot be decoded stays as it is: any bytes may begin with a zero."""

    def __init__(
        self, client: RegistryClient, sources: dict[SchemaId, Source] | None = None
    ) -> None:
        self.failure: str | None = None
        """Why the first such value was not decoded."""
        self._codecs: Codecs | None = Codecs(client, sources)

    def as_json(self, record: ConsumerRecord) -> ConsumerRecord:
        return record._replace(
            key=self._decoded(record, "key"), value=self._decoded(record, "value")
        )

    def _decoded(self, record: ConsumerRecord, part: str) -> bytes | None:
        data: bytes | None = getattr(record, part)
        if (
            data is None
            or self._codecs is None
            or not split_frame(framed := with_frame(data, part, record.headers))
        ):
            return data
        try:
            codec, payload = self._codecs.open(framed)
            return dump(codec.decode(payload)).encode()
        except FloodmarkError as error:
            if not isinstance(error, BadValue):
                # A registry that fails would be asked again for every record.
                self._codecs = None
            if self.failure is None and (part == "value" or self._codecs is None):
                place = f"partition {record.partition}, offset {record.offset}"
                self.failure = f"some records are not decoded, such as at {place}: {error}"
            return data
