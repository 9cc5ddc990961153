"""Whether one Avro schema can read what another wrote, by the rules of schema resolution."""

from collections.abc import Iterator

from floodmark.schemas.avro.types import Type
from floodmark.schemas.schema import Incompatibility

PROMOTIONS = {
    "long": ("int",),
    "float": ("int", "long"),
    "double": ("int", "long", "float"),
    "bytes": ("string",),
    "string": ("bytes",),
}
"""By the reader's type, the others that it can read."""


def incompatibilities(reader: Type, writer: Type) -> list[Incompatibility]:
    return _Comparison().of(reader, writer, "")


class _Comparison:
    def __init__(self) -> None:
        self._found: dict[tuple[Type, Type], list[Incompatibility]] = {}

    def of(self, reader: Type, writer: Type, path: str) -> list[Incompatibility]:
        if (reader, writer) not in self._found:
            # A type that holds itself is compatible unless something else in it is not.
            self._found[reader, writer] = []
            self._found[reader, writer] = list(dict.fromkeys(self._compare(reader, writer, path)))
        return self._found[reader, writer]

    def _compare(self, reader: Type, writer: Type, path: str) -> Iterator[Incompatibility]:
        if writer.kind == "union":
            for branch in writer.members:
                yield from self.of(reader, branch, path)
        elif reader.kind == "union":
            if all(self.of(branch, writer, path) for branch in reader.members):
                reason = f"no type of the reader's union can read {writer.short_name}"
                yield Incompatibility("MISSING_UNION_BRANCH", path, reason)
                for branch in (
                    each for each in reader.members if each.name and each.is_called(writer)
                ):
                    yield from self.of(branch, writer, path)
        elif reader.kind == writer.kind:
            yield from self._compare_alike(reader, writer, path)
        elif writer.kind not in PROMOTIONS.get(reader.kind, ()):
            yield Incompatibility(
                "TYPE_MISMATCH", path, f"{writer.kind} cannot be read as {reader.kind}"
            )

    def _compare_alike(self, reader: Type, writer: Type, path: str) -> Iterator[Incompatibility]:
        if reader.name and not reader.is_called(writer):
            yield Incompatibility(
                "NAME_MISMATCH", path, f"{writer.name} cannot be read as {reader.name}"
            )
        if reader.size != writer.size:
            reason = f"{writer.size} bytes cannot be read as {reader.size}"
            yield Incompatibility("FIXED_SIZE_MISMATCH", path, reason)
        missing = sorted(set(writer.symbols) - set(reader.symbols))
        if missing and reader.properties.get("default") is None:
            reason = f"the reader's enum lacks {', '.join(missing)}, and has no default"
            yield Incompatibility("MISSING_ENUM_SYMBOLS", path, reason)
        if reader.members:
            yield from self.of(reader.members[0], writer.members[0], path)
        written = {each.name: each.type for each in writer.fields}
        for field in reader.fields:
            within = f"{path}.{field.name}" if path else f"field {field.name}"
            if name := next((each for each in field.names if each in written), None):
                yield from self.of(field.type, written[name], within)
            elif "default" not in field.properties:
                reason = "the reader has no default for it, and the writer lacks it"
                yield Incompatibility("READER_FIELD_MISSING_DEFAULT_VALUE", within, reason)
