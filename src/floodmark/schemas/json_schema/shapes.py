"""Takes a JSON Schema apart, into one kind of value or one way of combining others."""

from dataclasses import dataclass, field

from floodmark.schemas.json_schema.document import Node
from floodmark.schemas.json_text import dump
from floodmark.schemas.schema import Json

ANYTHING, NOTHING = "anything", "nothing"
COMBINATIONS = ("allOf", "anyOf", "oneOf")
IMPLYING = {
    "array": (
        "items",
        "prefixItems",
        "additionalItems",
        "minItems",
        "maxItems",
        "uniqueItems",
        "contains",
    ),
    "object": (
        *(
            "properties",
            "required",
            "minProperties",
            "maxProperties",
            "dependencies",
            "dependentRequired",
        ),
        *("dependentSchemas", "patternProperties", "additionalProperties", "unevaluatedProperties"),
    ),
    "number": ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
    "string": ("minLength", "maxLength", "pattern", "format"),
}
"""The keywords that show a schema's type, if it names none."""


@dataclass(eq=False, slots=True)
class Shape:
    kind: str
    node: Node
    parts: list["Shape"] = field(default_factory=list)
    """Of a combination."""

    def get(self, keyword: str, default: Json = None) -> Json:
        return (
            self.node.schema.get(keyword, default)
            if isinstance(self.node.schema, dict)
            else default
        )


class Shapes:
    """Gives the same shape each time for the same place, so that a comparison can remember it."""

    def __init__(self) -> None:
        self._known: dict[int, Shape] = {}

    def inside(self, shape: Shape, schema: Json) -> Shape:
        return self.of(shape.node.within(schema))

    def of(self, node: Node) -> Shape:
        if id(node.schema) not in self._known:
            shape = self._known[id(node.schema)] = Shape(
                NOTHING if node.schema is False else ANYTHING, node
            )
            parts = self._parts(node) if isinstance(node.schema, dict) else []
            if len(parts) == 1:
                shape.kind, shape.parts = parts[0].kind, parts[0].parts
            elif parts:
                shape.kind, shape.parts = "allOf", parts
        return self._known[id(node.schema)]

    def _parts(self, node: Node) -> list[Shape]:
        schema = node.schema
        parts = [
            Shape(each, node, [self.of(node.within(one)) for one in _distinct(schema[each])])
            for each in COMBINATIONS
            if each in schema
        ]
        parts += [Shape(each, node) for each in ("enum", "const", "not") if each in schema]
        if isinstance(named := schema.get("type"), list):
            return [*parts, Shape("anyOf", node, [Shape(each, node) for each in named])]
        implied = [
            kind for kind, keywords in IMPLYING.items() if any(each in schema for each in keywords)
        ]
        return parts + [Shape(each, node) for each in ([named] if named else implied)]


def _distinct(schemas: list[Json]) -> list[Json]:
    return list({dump(each, sort_keys=True): each for each in schemas}.values())
