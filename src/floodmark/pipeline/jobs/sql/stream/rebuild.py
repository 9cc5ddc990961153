"""Builds a stream's state anew from its topics, when a wider type no longer fits the old one.

Spark runs one batch for each period in which the setup stayed the same, from plans that are
written for it here, and the output is thrown away. So each record meets the tables that it met at
first, a rejected one stays out, and the watermark closes the same windows. All that happens in a
new folder, to which the checkpoint switches only at the end.
"""

import shlex
from collections.abc import Callable, Sequence
from dataclasses import replace

from pyspark.sql import DataFrame
from pyspark.sql.types import StructField, StructType

from floodmark.errors import FloodmarkError
from floodmark.pipeline.checkpoint.spark_log import initial_offset_files, initial_offsets
from floodmark.pipeline.checkpoint.store import START_OVER, Checkpoint
from floodmark.pipeline.identifiers import new_id, short_hash
from floodmark.pipeline.jobs.sql.plan import Plan, Table
from floodmark.pipeline.jobs.sql.stream.setups import Period, Setup, Setups
from floodmark.pipeline.schema.types import readable
from floodmark.pipeline.schema.usage import OTHERS
from floodmark.pipeline.topic import Topic

_PREFIX = "rebuilt-"


def rebuild(
    setups: Setups,
    batch: int,
    plan: Plan,
    output_mode: str,
    replan: Callable[[Sequence[Table], bool], Plan],
) -> None:
    """Make the state that the batches before this one would have left, had they run this plan."""
    checkpoint, periods = setups.checkpoint, setups.periods_before(batch)
    for table in plan.tables:
        if periods and table.records.isStreaming and not _holds_all(table.reader.topic, checkpoint):
            raise _cannot_rebuild(table.reader.topic, periods[-1], plan.tables)
    for name in checkpoint.folder.names():
        if name.startswith(_PREFIX) and name != checkpoint.log_name:
            checkpoint.discard(name)

    log = checkpoint.folder / (name := _name_for(batch, plan) + new_id())
    if periods:
        (log / "metadata").write_text((checkpoint.log / "metadata").read_bytes().decode())
    for path, text in initial_offset_files(checkpoint).items():
        (log / path).write_text(text)
    for number, period in enumerate(periods):
        (log / f"offsets/{number}").write_text(period.last_plan)
        then = replan([_as_it_was(setups, each, period) for each in plan.tables], True)
        tables = [
            replace(
                now,
                records=old.decode(then.query).skipping_bad().records.select(*old.records.columns),
            )
            for now, old in zip(plan.tables, then.tables, strict=True)
        ]
        _run_planned_batch(replan(tables, False).result, output_mode, log.address)
    log.sync_changes(since=0)
    # Spark plans the next batch anew, so that gets the tables of its own time.
    setups.unsettle()
    checkpoint.switch_log(name, batch - len(periods))


def is_rebuilt_for(checkpoint: Checkpoint, batch: int, plan: Plan) -> bool:
    return checkpoint.log_name.startswith(_name_for(batch, plan))


def changed_fields(before: Setup, table: Table) -> list[StructField]:
    """Return the used fields whose types have changed, as they were."""
    used = table.schema.names if table.usage is None else table.usage.names
    return [
        field
        for field in before.schemas[table.name]
        if field.name in used and field.dataType != table.schema[field.name].dataType
    ]


def _name_for(batch: int, plan: Plan) -> str:
    return f"{_PREFIX}{short_hash(repr([batch, *(each.schema.json() for each in plan.tables)]))}-"


def _as_it_was(setups: Setups, table: Table, period: Period) -> Table:
    records = table.records
    if table.name in period.setup.snapshots:
        records = setups.records_as_of(table.name, period.first_batch)
    return replace(table, schema=period.setup.schemas[table.name], records=records)


def _run_planned_batch(result: DataFrame, output_mode: str, log: str) -> None:
    writer = result.writeStream.format("noop").outputMode(output_mode).trigger(once=True)
    query = writer.start(checkpointLocation=log)
    try:
        query.awaitTermination()
    finally:
        query.stop()


def _holds_all(topic: Topic, checkpoint: Checkpoint) -> bool:
    first = dict(enumerate(initial_offsets(checkpoint, topic.name)))
    is_whole = all(span.start <= first.get(index, 0) for index, span in enumerate(topic.offsets()))
    return is_whole and "compact" not in topic.setting("cleanup.policy")


def _cannot_rebuild(topic: Topic, period: Period, tables: Sequence[Table]) -> FloodmarkError:
    flags = ""
    for table in tables:
        old = period.setup.schemas[table.name]
        # Only a whole schema keeps a new column out.
        has_new_column = len(table.schema) > len(old) and (
            table.usage is None or OTHERS in table.usage.names
        )
        flag, fields = (
            ("--schema", old.fields)
            if has_new_column
            else ("--types", changed_fields(period.setup, table))
        )
        if fields:
            definition = f"{table.reader.topic.name}={readable(StructType(fields)).toDDL()}"
            flags += f"{flag} {shlex.quote(definition)} "
    return FloodmarkError(
        f"the columns have changed, so the query's state must be built anew, but topic "
        f"{topic.name} may no longer hold every record that was read. To keep the old types and "
        f"set aside what does not fit them, pass {flags}--rejects DIR. {START_OVER}"
    )
