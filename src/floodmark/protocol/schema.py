"""The terms in which message classes describe their wire form."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeAlias, TypeVar

from msgspec import Struct

from floodmark.runtime.world import Part

Element = TypeVar("Element")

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
    shared: bool = False
    """The array may be a `SharedArray`."""


class SharedArray(list[Element]):
    """An array that many replies hold. It is encoded once, so it must not be changed."""

    def __init__(self, elements: Iterable[Element]) -> None:
        super().__init__(elements)
        self.encoded: dict[int, bytes] = {}
        """By version."""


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
