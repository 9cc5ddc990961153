"""The columns that a change event's schema declares, and how their values become plain JSON."""

from collections.abc import Callable
from decimal import Decimal
from functools import partial
from typing import NamedTuple

from floodmark.schemas import columns, scalars
from floodmark.schemas.avro.columns import AvroColumns, branches
from floodmark.schemas.avro.logical import logical_type
from floodmark.schemas.avro.types import Type
from floodmark.schemas.schema import ColumnType, Json

_DECIMAL = "org.apache.kafka.connect.data.Decimal"
_SCALARS = {
    "int8": "integer",
    "int16": "integer",
    "int32": "integer",
    "int64": "long",
    "bytes": "binary",
}


def _same(value: Json) -> Json:
    return value


class Column(NamedTuple):
    type: ColumnType
    convert: Callable[[Json], Json] = _same

    def value(self, given: Json) -> Json:
        return None if given is None else self.convert(given)


def _timestamp(per_second: int, *, local: bool = True) -> Column:
    return Column(
        "timestamp_ntz" if local else "timestamp",
        lambda units: scalars.timestamp_text(units * 10**6 // per_second, local=local),
    )


def _time(per_second: int) -> Column:
    return Column("string", lambda units: scalars.time_text(units * 10**6 // per_second))


def _decimal(scale: int, value: Json) -> Json:
    """It is a number already under the converter's `decimal.format=NUMERIC`."""
    return (
        scalars.decimal_of(scalars.bytes_from(value), scale)
        if isinstance(value, str)
        else Decimal(value)
    )


_BY_NAME = {
    "io.debezium.data.VariableScaleDecimal": Column(
        "decimal(38,18)", lambda each: _decimal(each["scale"], each["value"])
    ),
    "io.debezium.time.Date": Column("date", scalars.date_text),
    "io.debezium.time.Time": _time(10**3),
    "io.debezium.time.MicroTime": _time(10**6),
    "io.debezium.time.NanoTime": _time(10**9),
    "io.debezium.time.Timestamp": _timestamp(10**3),
    "io.debezium.time.MicroTimestamp": _timestamp(10**6),
    "io.debezium.time.NanoTimestamp": _timestamp(10**9),
    "io.debezium.time.ZonedTimestamp": Column("timestamp"),
    "org.apache.kafka.connect.data.Date": Column("date", scalars.date_text),
    "org.apache.kafka.connect.data.Time": _time(10**3),
    "org.apache.kafka.connect.data.Timestamp": _timestamp(10**3, local=False),
}


def from_connect(schema: Json) -> Column:
    """`schema` is as Kafka Connect's JSON converter puts it beside each payload."""
    if known := _BY_NAME.get(schema.get("name")):
        return known
    if schema.get("name") == _DECIMAL:
        scale, most = int(schema["parameters"]["scale"]), columns.MAX_DECIMAL_DIGITS
        digits = min(int(schema["parameters"].get("connect.decimal.precision", most)), most)
        return Column(f"decimal({digits},{min(max(scale, 0), digits)})", partial(_decimal, scale))
    match schema["type"]:
        case "struct":
            return _struct({each["field"]: from_connect(each) for each in schema["fields"]})
        case "array":
            return _array(from_connect(schema["items"]))
        case "map":
            return _map(from_connect(schema["values"]))
    return Column(_SCALARS.get(schema["type"], schema["type"]))


def from_avro(avro: Type) -> Column:
    """The codec has converted Avro's own logical types. Debezium's are named in a property."""
    if avro.kind == "union" and len(present := branches(avro)) == 1:
        return from_avro(present[0])
    if not logical_type(avro) and (known := _BY_NAME.get(avro.properties.get("connect.name", ""))):
        return known
    match avro.kind:
        case "record":
            return _struct({each.name: from_avro(each.type) for each in avro.fields})
        case "array":
            return _array(from_avro(avro.members[0]))
        case "map":
            return _map(from_avro(avro.members[0]))
    return Column(AvroColumns(avro).type)


def _struct(fields: dict[str, Column]) -> Column:
    return Column(
        columns.struct({name: each.type for name, each in fields.items()}),
        lambda row: {name: each.value(row.get(name)) for name, each in fields.items()},
    )


def _array(item: Column) -> Column:
    return Column(columns.array(item.type), lambda items: list(map(item.value, items)))


def _map(item: Column) -> Column:
    return Column(
        columns.mapping(item.type), lambda items: {key: item.value(items[key]) for key in items}
    )
