"""The terms in which message classes describe their wire form."""

from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeAlias, TypeVar

from msgspec import Struct

from floodmark.runtime.world import Part

LATEST = 0x7FFF
ZERO_ID = bytes(16)

Records: TypeAlias = Part
"""Record batches. Decoding gives a view of the receive buffer, never a copy."""


class Wire(NamedTuple):
    """How one field travels."""

    kind: str
    """int8 to int64, uint16, float64, bool, uuid, string, bytes, records or struct; [] for many."""
    since: int = 0
    until: int = LATEST
    null_since: int | None = None
    tag: int | None = None


class Message(Struct, gc=False):
    """A request, a response or a part of one. Each field is annotated with its `Wire`."""


Request = TypeVar("Request", bound=Message)
Response = TypeVar("Response", bound=Message)


@dataclass(frozen=True, eq=False, slots=True)
class Api(Generic[Request, Response]):
    name: str
    key: int
    oldest: int
    newest: int
    flexible_since: int
    request: type[Request]
    response: type[Response]
