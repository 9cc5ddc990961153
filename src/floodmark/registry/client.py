"""A registry's client: of the cluster's own `_schemas`, or of any server with Confluent's API."""

import os
from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar
from urllib.parse import quote

from msgspec import ValidationError, convert, json, to_builtins

from floodmark.admin.admin_client import Admin
from floodmark.config.endpoints import REGISTRY_VARIABLE
from floodmark.errors import FloodmarkError
from floodmark.registry.api.routes import answer
from floodmark.registry.errors import Code, RegistryError
from floodmark.registry.records import Content, SchemaVersion
from floodmark.registry.remote import call_remote
from floodmark.registry.store import SchemaStore
from floodmark.schemas.framing import SchemaId
from floodmark.schemas.schema import MAX_DEPTH, InvalidSchema, Json, Source

Kind = TypeVar("Kind", bound=Content)

_ABSENT = (Code.SUBJECT_NOT_FOUND, Code.VERSION_NOT_FOUND, Code.SCHEMA_NOT_FOUND)


def registry_url(given: str | None = None) -> str | None:
    return given or os.environ.get(REGISTRY_VARIABLE) or None


class RegistryClient:
    def __init__(self, admin: Admin, url: str | None = None) -> None:
        self._send: Callable[[str, str, bytes], Json] = (
            partial(call_remote, url)
            if url
            else partial(answer, SchemaStore(admin), admin.connections)
        )
        self._referenced: dict[tuple[str, int], Source] = {}

    def subjects(self) -> list[str]:
        return list(self._call("GET", "subjects"))

    def versions(self, subject: str) -> list[int]:
        return list(self._find("GET", "subjects", subject, "versions") or ())

    def version(
        self, subject: str, number: int | None = None, *, deleted: bool = False
    ) -> SchemaVersion | None:
        """Without a number, the latest."""
        query = "deleted=true" if deleted else ""
        found = self._find("GET", "subjects", subject, "versions", number or "latest", query=query)
        return _as(SchemaVersion, found)

    def by_id(self, schema_id: SchemaId) -> Content | None:
        found = self._find(
            "GET", "schemas", "ids" if isinstance(schema_id, int) else "guids", schema_id
        )
        return _as(Content, found)

    def look_up(self, subject: str, content: Content) -> SchemaVersion | None:
        found = self._find("POST", "subjects", subject, body=content)
        return _as(SchemaVersion, found)

    def register(self, subject: str, content: Content) -> int:
        """Return its id."""
        return int(self._call("POST", "subjects", subject, "versions", body=content)["id"])

    def conflicts(self, subject: str, content: Content) -> Sequence[str]:
        """Return why it could not be registered."""
        reply = self._call(
            "POST",
            "compatibility",
            "subjects",
            subject,
            "versions",
            query="verbose=true",
            body=content,
        )
        return [] if reply["is_compatible"] else reply.get("messages") or ["it is incompatible"]

    def compatibility(self, subject: str) -> str:
        return str(
            self._call("GET", "config", subject, query="defaultToGlobal=true").get(
                "compatibilityLevel", ""
            )
        )

    def delete(self, subject: str, number: int | None, *, permanent: bool) -> list[int]:
        """Return the versions that went."""
        path = (
            ("subjects", subject) if number is None else ("subjects", subject, "versions", number)
        )
        reply = self._call("DELETE", *path, query="permanent=true" if permanent else "")
        return list(reply) if number is None else [reply]

    def source(self, content: Content, depth: int = 0) -> Source:
        """Return it together with all that it refers to."""
        if depth > MAX_DEPTH:
            raise InvalidSchema(f"its references lead more than {MAX_DEPTH} deep")
        for each in content.references:
            if (key := (each.subject, each.version)) not in self._referenced:
                if (other := self.version(*key, deleted=True)) is None:
                    raise InvalidSchema(
                        f"reference {each.name} names a version that does not exist"
                    )
                self._referenced[key] = self.source(other, depth + 1)
        references = tuple(
            (each.name, self._referenced[each.subject, each.version]) for each in content.references
        )
        return Source(content.schema_type, content.schema, references)

    def _find(
        self, method: str, *path: object, query: str = "", body: Content | None = None
    ) -> Json:
        try:
            return self._call(method, *path, query=query, body=body)
        except RegistryError as error:
            if error.code not in _ABSENT:
                raise
            return None

    def _call(
        self, method: str, *path: object, query: str = "", body: Content | None = None
    ) -> Json:
        target = "/".join(quote(str(each), safe="", errors="replace") for each in path) + (
            query and f"?{query}"
        )
        return to_builtins(
            self._send(method, f"/{target}", json.encode(body.content) if body else b"")
        )


def _as(kind: type[Kind], reply: Json) -> Kind | None:
    if reply is None:
        return None
    reply = {"deleted": False} | reply
    try:
        return convert({name: each for name, each in reply.items() if each is not None}, kind)
    except ValidationError as error:
        raise FloodmarkError(f"the schema registry's reply is not as expected: {error}") from None
