"""The part of a schema that a query uses.

It is a schema itself, with only the used fields. A struct that is used whole, as by `*`, also has
the field OTHERS: only there does a field that the schema lacks matter.
"""

from pyspark.sql.types import ArrayType, BooleanType, DataType, MapType, StructField, StructType

OTHERS = "_floodmark_others"


def whole(schema: StructType) -> StructType:
    """Return the usage of a query that takes everything."""
    return _structs(schema, add=True)


def used_fields(usage: StructType) -> StructType:
    return _structs(usage, add=False)


def with_unused_names(usage: StructType, schema: StructType) -> StructType:
    """`* EXCEPT (a)` uses OTHERS but not `a`, which the schema has all the same."""

    def visit(used: DataType, kind: DataType) -> DataType:
        if isinstance(used, StructType) and isinstance(kind, StructType):
            return with_unused_names(used, kind)
        if isinstance(used, ArrayType) and isinstance(kind, ArrayType):
            return ArrayType(visit(used.elementType, kind.elementType))
        if isinstance(used, MapType) and isinstance(kind, MapType):
            return MapType(used.keyType, visit(used.valueType, kind.valueType))
        return used

    kinds = {each.name: each.dataType for each in schema}
    fields = [StructField(f.name, visit(f.dataType, kinds.pop(f.name, f.dataType))) for f in usage]
    return StructType([*fields, *(StructField(name, BooleanType()) for name in kinds)])


def _structs(schema: StructType, *, add: bool) -> StructType:
    def visit(kind: DataType) -> DataType:
        if isinstance(kind, StructType):
            return _structs(kind, add=add)
        if isinstance(kind, ArrayType):
            return ArrayType(visit(kind.elementType))
        return MapType(kind.keyType, visit(kind.valueType)) if isinstance(kind, MapType) else kind

    fields = [StructField(f.name, visit(f.dataType)) for f in schema if f.name != OTHERS]
    return StructType([*fields, StructField(OTHERS, BooleanType())] if add else fields)


def where_used(schema: StructType, grown: StructType, usage: StructType | None) -> StructType:
    """Take only those new and wider fields of `grown` that matter to the query."""
    if usage is None or OTHERS in usage.names:
        return grown
    return StructType([(grown if f.name in usage.names else schema)[f.name] for f in schema])
