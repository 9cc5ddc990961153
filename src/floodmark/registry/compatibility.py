"""Decides whether a schema may follow a subject's earlier versions."""

from collections.abc import Sequence

from floodmark.registry.records import Content, Object, SchemaVersion
from floodmark.registry.state import State
from floodmark.schemas.parsing import parse

LEVELS = (
    "NONE",
    *(
        f"{each}{reach}"
        for each in ("BACKWARD", "FORWARD", "FULL")
        for reach in ("", "_TRANSITIVE")
    ),
)
MAX_REASONS = 20


def conflicts(
    state: State, config: Object, new: Content, earlier: Sequence[SchemaVersion]
) -> list[str]:
    """Return a sentence for each, about the newest version that has any."""
    direction, _, transitive = config["compatibilityLevel"].partition("_")
    if direction == "NONE":
        return []
    if group := config.get("compatibilityGroup"):
        earlier = [each for each in earlier if _property(each, group) == _property(new, group)]
    schema = parse(state.source(new))
    for old in reversed(earlier if transitive else earlier[-1:]):
        if old.schema_type is not new.schema_type:
            return [
                f"Incompatible because of different schema type: version {old.version} is "
                f"{old.schema_type}"
            ]
        other, found = parse(state.source(old)), []
        if direction != "FORWARD":
            why = f"the new schema cannot read version {old.version}"
            found += [f"{each} ({each.kind}: {why})" for each in schema.incompatibilities(other)]
        if direction != "BACKWARD":
            why = f"version {old.version} cannot read the new schema"
            found += [f"{each} ({each.kind}: {why})" for each in other.incompatibilities(schema)]
        if found:
            return found[:MAX_REASONS]
    return []


def _property(content: Content, name: str) -> object:
    properties = (content.metadata or {}).get("properties")
    return properties.get(name) if isinstance(properties, dict) else None
