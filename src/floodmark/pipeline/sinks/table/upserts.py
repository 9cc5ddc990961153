"""A batch of changes, and the files that hold its keys. Only their names come to the driver."""

from collections.abc import Mapping, Sequence

from pyspark.sql import Column, DataFrame, functions

from floodmark.pipeline.sinks.table.files import FILE, TableFiles
from floodmark.pipeline.sinks.table.table import KEY, DataFile, Version
from floodmark.pipeline.sources.topic.decoded import free_name

DELETED, _PLACE, _RANK = "_floodmark_deleted", "_floodmark_place", "_floodmark_rank"


def as_changes(
    fields: Mapping[str, Column], key: Column, is_deleted: Column, place: Column | None = None
) -> dict[str, Column]:
    """`place` is a record's partition, offset and timestamp. Without it, the rows' order counts."""
    names = {name: free_name(KEY, fields) if name.lower() == KEY else name for name in fields}
    changes = {names[name]: each for name, each in fields.items()} | {KEY: key, DELETED: is_deleted}
    return changes if place is None else changes | {_PLACE: place}


def last_changes(changes: DataFrame) -> DataFrame:
    """As for a compacted topic: offsets decide, and between partitions the timestamps do."""
    if _PLACE not in changes.columns:
        place = "struct(0 AS partition, monotonically_increasing_id() AS offset, 0 AS timestamp)"
        changes = changes.withColumn(_PLACE, functions.expr(place))
    changes = changes.repartition(KEY)
    for window in (
        f"PARTITION BY {KEY}, {_PLACE}.partition ORDER BY {_PLACE}.offset DESC",
        f"PARTITION BY {KEY} ORDER BY {_PLACE}.timestamp DESC, {_PLACE}.partition DESC",
    ):
        rank = functions.expr(f"row_number() OVER ({window})")
        changes = changes.withColumn(_RANK, rank).where(f"{_RANK} = 1")
    return changes.drop(_PLACE, _RANK)


def files_with_keys(
    store: TableFiles, version: Version, candidates: Sequence[DataFile], changes: DataFrame
) -> list[DataFile]:
    if not candidates or KEY not in version.schema.names:
        return []
    least, greatest = changes.agg(functions.min(KEY), functions.max(KEY)).collect()[0]
    if least is None:
        return []
    near = [
        each
        for each in candidates
        if each.keys is None or (each.keys[0] <= greatest and least <= each.keys[1])
    ]
    if not near:
        return []
    rows = store.read(changes.sparkSession, version, near).select(KEY, FILE)
    numbers = rows.join(changes.select(KEY), KEY, "semi").select(FILE).distinct().collect()
    return [near[number] for (number,) in sorted(numbers)]
