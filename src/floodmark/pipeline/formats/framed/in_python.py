"""Framed bytes to JSON and back, in the executors' Python. It is slower, and takes any schema."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from floodmark.errors import FloodmarkError
from floodmark.pipeline.formats.framed.registry import Registry
from floodmark.registry.codecs import Codecs
from floodmark.registry.writers import WriterSchema
from floodmark.schemas.columns import SOLE_COLUMN
from floodmark.schemas.framing import SchemaId
from floodmark.schemas.json_text import dump, load_value
from floodmark.schemas.parsing import parse
from floodmark.schemas.schema import BadValue, InvalidSchema, Source

DECODED = "STRUCT<text: STRING, problem: STRING>"


@dataclass(frozen=True, slots=True)
class Decoder:
    """It asks the registry for what the driver did not know, such as a stream's new version."""

    registry: Registry
    sources: dict[SchemaId, Source]
    newest: Source | None

    def __call__(self, arrays: Iterable[Any]) -> Iterator[Any]:
        import pyarrow

        kind = pyarrow.struct([("text", pyarrow.string()), ("problem", pyarrow.string())])
        with self.registry.client() as client:
            codecs = Codecs(client, self.sources, self.newest)
            for array in arrays:
                if array.null_count == len(array):
                    yield pyarrow.nulls(len(array), kind)
                else:
                    yield pyarrow.array([_decode(codecs, each) for each in array.to_pylist()], kind)


def _decode(codecs: Codecs, data: bytes | None) -> tuple[str | None, str | None]:
    if data is None:
        return None, None
    try:
        codec, payload = codecs.open(data)
        return dump(codec.row(payload)), None
    except (BadValue, InvalidSchema) as error:
        return None, str(error)


@dataclass(frozen=True, slots=True)
class Encoder:
    schema: WriterSchema

    def __call__(self, arrays: Iterable[Any]) -> Iterator[Any]:
        import pyarrow

        codec, frame = parse(self.schema.source).codec(), self.schema.frame

        def encode(text: str) -> bytes:
            row = load_value(text)
            try:
                return frame + codec.encode(row if codec.is_row else row[SOLE_COLUMN])
            except BadValue as error:
                raise FloodmarkError(
                    f"a row does not fit schema {self.schema.id}: {error}"
                ) from None

        for array in arrays:
            yield pyarrow.array(
                [each and encode(each) for each in array.to_pylist()], pyarrow.binary()
            )
