"""A place in a JSON Schema, from which `$ref` can be followed. No address is ever fetched."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple
from urllib.parse import unquote, urljoin

from floodmark.schemas.schema import MAX_DEPTH, InvalidSchema, Json

_VALUES = ("const", "default", "enum", "examples")
"""What stands under these is data, in which a `$ref` means nothing."""

_BY_NAME = ("properties", "definitions", "$defs")


@dataclass(frozen=True, eq=False)
class Document:
    root: Json
    references: Mapping[str, "Document"]

    @cached_property
    def all_references(self) -> dict[str, "Document"]:
        found = {
            name: one
            for each in self.references.values()
            for name, one in each.all_references.items()
        }
        return found | dict(self.references)

    def referenced(self, address: str) -> "Document | None":
        """A reference's name may be relative to this schema's `$id`, or the address be."""
        base = self.root.get("$id", "") if isinstance(self.root, dict) else ""
        wanted = urljoin(base, address)
        if wanted == base:
            return self
        known = self.all_references
        return next((known[name] for name in known if wanted in (name, urljoin(base, name))), None)


class Node(NamedTuple):
    schema: Json
    document: Document

    def within(self, schema: Json) -> "Node":
        return Node(schema, self.document).resolved()

    def resolved(self) -> "Node":
        node = self
        for _ in range(MAX_DEPTH):
            if not isinstance(node.schema, dict) or not isinstance(node.schema.get("$ref"), str):
                return node
            node = node.follow(node.schema["$ref"])
        raise InvalidSchema("a $ref leads only to itself")

    def follow(self, reference: str) -> "Node":
        address, _, fragment = reference.partition("#")
        document = self.document.referenced(address) if address else self.document
        if document is None or (fragment and not fragment.startswith("/")):
            return self._by_id(reference, fragment, document or self.document)
        found = document.root
        try:
            for part in unquote(fragment).split("/")[1:]:
                name = part.replace("~1", "/").replace("~0", "~")
                found = found[int(name) if isinstance(found, list) else name]
        except (LookupError, TypeError, ValueError):
            raise InvalidSchema(f"$ref {reference} leads nowhere") from None
        return Node(found, document)

    @staticmethod
    def _by_id(reference: str, anchor: str, document: Document) -> "Node":
        for each in objects_in(document.root):
            if each.get("$id") == reference or (anchor and each.get("$anchor") == anchor):
                return Node(each, document)
        raise InvalidSchema(f"$ref {reference} is not among the schema's references")


def objects_in(schema: Json) -> Iterator[dict[str, Json]]:
    if isinstance(schema, dict):
        yield schema
        schema = [
            list(value.values()) if name in _BY_NAME and isinstance(value, dict) else value
            for name, value in schema.items()
            if name not in _VALUES
        ]
    for each in schema if isinstance(schema, list) else ():
        yield from objects_in(each)
