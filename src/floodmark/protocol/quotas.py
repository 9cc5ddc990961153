"""Whose a quota is, and what it limits, in the words of Kafka's requests."""

from collections.abc import Iterable
from enum import StrEnum
from typing import NamedTuple, Protocol

from floodmark.protocol.errors import ApiError, ErrorCode

USER, CLIENT_ID = "user", "client-id"


class Quota(StrEnum):
    PRODUCE = "producer_byte_rate"
    FETCH = "consumer_byte_rate"
    REQUEST_TIME = "request_percentage"
    MUTATIONS = "controller_mutation_rate"


class EntityPart(NamedTuple):
    type: str
    name: str | None
    """None for the default, which gives each user or client id a quota of its own."""


Entity = tuple[EntityPart, ...]
"""The user comes before the client id."""


class _OnTheWire(Protocol):
    entity_type: str
    entity_name: str | None


def entity_from(given: Iterable[_OnTheWire]) -> Entity:
    parts = [EntityPart(each.entity_type, each.entity_name) for each in given]
    types = [each.type for each in parts]
    if not parts or len(set(types)) < len(types) or not set(types) <= {USER, CLIENT_ID}:
        raise ApiError(ErrorCode.INVALID_REQUEST, "A quota is for a user, a client-id or both.")
    return tuple(sorted(parts, key=lambda each: each.type != USER))


def entities_for(user: str, client_id: str) -> list[Entity]:
    """Return those whose quotas could apply to a client, the first to count first."""
    users = [(EntityPart(USER, each),) for each in (user, None)]
    clients = [(EntityPart(CLIENT_ID, each),) for each in (client_id, None)]
    return [*(one + other for one in users for other in (*clients, ())), *clients]
