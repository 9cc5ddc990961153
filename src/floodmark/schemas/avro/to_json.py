"""A stored Avro value as JSON, under the names and with the defaults of a reader's schema."""

from collections.abc import Iterator

from floodmark.schemas import scalars
from floodmark.schemas.avro.columns import branches, member_name
from floodmark.schemas.avro.defaults import has_usable_default, stored_default
from floodmark.schemas.avro.logical import logical_type
from floodmark.schemas.avro.types import Type
from floodmark.schemas.json_text import dump, exact_float
from floodmark.schemas.schema import ColumnPath, Json


def as_json(writer: Type, reader: Type, value: Json) -> Json:
    return _convert(writer, reader, value, None)


def as_row(writer: Type, reader: Type, value: Json) -> Json:
    """As `as_json`, in the shape of the reader's columns."""
    return _convert(writer, reader, value, ())


def column_defaults(
    avro: Type, path: ColumnPath = (), around: tuple[Type, ...] = ()
) -> Iterator[tuple[ColumnPath, Json]]:
    for field in () if avro in around else avro.fields:
        within = (*around, avro)
        if has_usable_default(field):
            yield (
                (*path, field.name),
                _convert(field.type, field.type, stored_default(field), within),
            )
        yield from column_defaults(field.type, (*path, field.name), within)
    if avro.kind != "union":
        for each in avro.members:
            yield from column_defaults(each, (*path, None), around)
        return
    for each in (present := branches(avro)):
        inner = (*path, member_name(avro, each)) if len(present) > 1 else path
        yield from column_defaults(each, inner, around)


def _convert(writer: Type, reader: Type, value: Json, around: tuple[Type, ...] | None) -> Json:
    """In a row, `around` has the records that hold this value. In plain JSON it is None."""
    if reader.kind == "union":
        number = 0
        if writer.kind == "union":
            label, value = value
            number = [each.label for each in writer.members].index(label)
            writer = writer.members[number]
        # The reader's first branches are the writer's.
        result = _convert(writer, branch := reader.members[number], value, around)
        is_struct = around is not None and value is not None and len(branches(reader)) > 1
        return {member_name(reader, branch): result} if is_struct else result
    if writer.kind == "record":
        return _record(writer, reader, value, around)
    if writer.kind == "array":
        return [_convert(writer.members[0], reader.members[0], each, around) for each in value]
    if writer.kind == "map":
        return {
            key: _convert(writer.members[0], reader.members[0], value[key], around) for key in value
        }
    if writer.properties and (logical := logical_type(writer)):
        return logical.to_json(value)
    if (writer.kind, reader.kind) == ("string", "bytes"):
        value = value.encode()
    elif (writer.kind, reader.kind) == ("bytes", "string"):
        value = value.decode()
    if isinstance(value, bytes):
        return scalars.bytes_text(value)
    return exact_float(value) if isinstance(value, float) else value


def _record(writer: Type, reader: Type, value: Json, around: tuple[Type, ...] | None) -> Json:
    if around is not None and (reader in around or not reader.fields):
        return dump(as_json(writer, reader, value))
    within = None if around is None else (*around, reader)
    written, row = {each.name: each.type for each in writer.fields}, {}
    for field in reader.fields:
        if name := next((each for each in reversed(field.names) if each in written), None):
            row[field.name] = _convert(written[name], field.type, value[name], within)
        else:
            row[field.name] = _convert(field.type, field.type, stored_default(field), within)
    return row
