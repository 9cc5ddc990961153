"""A schema in a user's file."""

from collections.abc import Sequence
from pathlib import Path

from bs4.dammit import UnicodeDammit

from floodmark.errors import UsageError
from floodmark.registry.records import Content, Reference
from floodmark.schemas.schema import MAX_SCHEMA_BYTES, SchemaType

ENDINGS = {".avsc": SchemaType.AVRO, ".proto": SchemaType.PROTOBUF, ".json": SchemaType.JSON}


def read_schema(
    path: Path, kind: SchemaType | None, references: Sequence[Reference] = ()
) -> Content:
    if (kind := kind or ENDINGS.get(path.suffix.lower())) is None:
        raise UsageError(f"{path} ends in none of {', '.join(ENDINGS)}: give --type")
    try:
        with path.open("rb") as file:
            data = file.read(MAX_SCHEMA_BYTES + 1)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    if len(data) > MAX_SCHEMA_BYTES:
        raise UsageError(f"{path} is longer than {MAX_SCHEMA_BYTES:,} bytes")
    text = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""
    return Content(schema=text, schema_type=kind, references=tuple(references))
