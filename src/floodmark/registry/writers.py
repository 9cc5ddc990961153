"""Chooses and registers the schema under which rows are written."""

from typing import NamedTuple

from floodmark.errors import FloodmarkError
from floodmark.registry.client import RegistryClient
from floodmark.registry.errors import Code, RegistryError
from floodmark.registry.records import Content
from floodmark.schemas.framing import frame
from floodmark.schemas.schema import SchemaType, Source


class WriterSchema(NamedTuple):
    id: int
    source: Source

    @property
    def frame(self) -> bytes:
        return frame(self.id, (0,) if self.source.type is SchemaType.PROTOBUF else ())


def subject_of(topic: str, part: str = "value") -> str:
    return f"{topic}-{part}"


def latest_schema(client: RegistryClient, subject: str) -> WriterSchema | None:
    found = client.version(subject)
    return WriterSchema(found.id, client.source(found)) if found else None


def registered(client: RegistryClient, subject: str, content: Content) -> WriterSchema:
    """A user who may not register can still write under a schema that is there."""
    try:
        found = client.look_up(subject, content)
        return WriterSchema(
            found.id if found else client.register(subject, content), client.source(content)
        )
    except RegistryError as error:
        if error.status != Code.INCOMPATIBLE_SCHEMA:
            raise
        raise incompatible(
            subject, "; ".join(client.conflicts(subject, content)) or str(error)
        ) from None


def incompatible(subject: str, reason: str) -> FloodmarkError:
    return FloodmarkError(
        f"the schema is incompatible with subject {subject}, so it was not used: {reason}"
    )
