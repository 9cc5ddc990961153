"""The types that hold a table's rows and a batch's, and the way of either to them."""

from functools import partial

from pyspark.sql import Column, DataFrame, functions
from pyspark.sql.types import (
    ByteType,
    DataType,
    DecimalType,
    IntegerType,
    NullType,
    NumericType,
    ShortType,
    StringType,
    StructType,
)

from floodmark.pipeline.schema.conversion import (
    Defaults,
    converted,
    default_of,
    with_leaves_converted,
)
from floodmark.pipeline.schema.merging import common_type, merged_by
from floodmark.pipeline.schema.names import named, with_distinct_names
from floodmark.pipeline.schema.types import Path, leaves, mapped, plain


def storable(rows: DataFrame, table: StructType | None) -> DataFrame:
    """Both formats ignore the case of names and lack VOID, and Iceberg has no small integers."""
    simpler = {NullType(): StringType(), ByteType(): IntegerType(), ShortType(): IntegerType()}
    types = with_distinct_names(mapped(plain(rows.schema), lambda kind, _: simpler.get(kind, kind)))
    spelled = {name.lower(): name for name in (table.names if table else ())}
    rows = rows.toDF(*(spelled.get(name.lower(), name) for name in types.names))
    return rows.select(
        *(
            named(name).cast(each.dataType).alias(name)
            for name, each in zip(rows.columns, types, strict=True)
        )
    )


def evolved(table: StructType, batch: StructType) -> StructType:
    def choose(old: DataType, new: DataType) -> DataType:
        # A column that has had only nulls is text until its values show its type.
        gives_way = old == StringType() or (
            isinstance(old, NumericType) and isinstance(new, DecimalType)
        )
        return common_type(old, new) or (new if gives_way else old)

    return merged_by(table, batch, choose)


def gains_defaults(table: StructType, schema: StructType, defaults: Defaults) -> bool:
    """Return whether a new column is not null in the table's rows."""

    def paths(kind: StructType) -> set[Path]:
        return {path[:end] for path, _ in leaves(kind) for end in range(len(path) + 1)}

    before = paths(table)
    return any(path in defaults and path[:-1] in before for path in paths(schema) - before)


def conformed(rows: DataFrame, schema: StructType, defaults: Defaults | None = None) -> DataFrame:
    """A value that would change fails the job."""
    own = {each.name: each.dataType for each in rows.schema}
    return rows.select(
        *(
            with_leaves_converted(
                named(each.name),
                own[each.name],
                each.dataType,
                partial(_leaf, each.name),
                defaults,
                (each.name,),
            ).alias(each.name)
            if each.name in own
            else default_of(each.dataType, defaults, (each.name,)).alias(each.name)
            for each in schema
        )
    )


def _leaf(name: str, value: Column, old: DataType, new: DataType) -> Column:
    if common_type(old, new) == new or (
        isinstance(old, NumericType) and isinstance(new, NumericType)
    ):
        return converted(value, old, new, name)
    kinds = " and ".join(sorted(each.simpleString().upper() for each in (old, new)))
    message = (
        f"the table and the new rows have {kinds} in column {name}: give it the table's type, with "
        "--types or a cast"
    )
    return functions.when(value.isNotNull(), functions.raise_error(message)).cast(new)
