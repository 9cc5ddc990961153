"""Follows a field through the names that a subject's versions have given it."""

from collections.abc import Iterable
from copy import deepcopy

from floodmark.schemas import columns
from floodmark.schemas.avro.columns import branches, member_name
from floodmark.schemas.avro.types import Type
from floodmark.schemas.schema import ColumnType


def with_former_names(newest: Type, earlier: Iterable[Type], kept: ColumnType) -> Type:
    """A version need only name the one before it, so the aliases of all are gathered."""
    newest = deepcopy(newest)
    records = [each for each in newest.walk() if each.fields]
    for version in earlier:
        by_name = {each.short_name: each for each in version.walk() if each.fields}
        for record in records:
            names = (each.rpartition(".")[2] for each in record.properties.get("aliases", ()))
            if old := next(filter(None, map(by_name.get, (record.short_name, *names))), None):
                _gather_aliases(record, old)
    _keep_names(newest, kept, set())
    return newest


def _gather_aliases(record: Type, old: Type) -> None:
    taken = {name for each in record.fields for name in each.names}
    before = {each.name: each for each in old.fields}
    for field in record.fields:
        former = next((before[name].names for name in field.names if name in before), ())
        if more := [name for name in former if name not in taken]:
            field.properties["aliases"] = [*field.names[1:], *more]
            taken.update(more)


def _keep_names(avro: Type, kept: ColumnType, seen: set[Type]) -> None:
    fields = columns.fields_within(kept)
    if avro.kind == "record" and avro not in seen:
        seen.add(avro)
        free = fields.keys() - {each.name for each in avro.fields}
        for field in avro.fields:
            former = next((name for name in field.names if name in free), None)
            if former and field.name not in fields:
                field.properties["aliases"] = [name for name in field.names if name != former]
                field.name = former
                free.remove(former)
            _keep_names(field.type, fields.get(field.name), seen)
    elif avro.kind == "union" and len(branches(avro)) > 1:
        for each in branches(avro):
            _keep_names(each, fields.get(member_name(avro, each)), seen)
    else:
        for each in avro.members:
            _keep_names(each, kept, seen)
