"""Tells of joins that treat a topic of changes as if each of its records were a row."""

from pyspark.sql import functions

from floodmark.errors import warn
from floodmark.pipeline.jobs.sql.plan import Plan, Table
from floodmark.pipeline.sources.topic.reader import View


def warn_of_plain_joins(plan: Plan) -> None:
    syntax = plan.query.syntax
    plain = [each for each in plan.tables if each.reader.view is View.RECORDS]
    if not syntax.joins or len(plain) < 2:
        return
    if plan.result.isStreaming:
        bounded = {name for each in syntax.watermarks for name in each.topics}
        if any(each.name not in bounded for each in plain):
            warn(
                "a join of two streams matches each record with every record of the other, older "
                "versions too, and keeps them all for ever. To look up each key's current row, "
                f"join latest({plain[-1].name})"
            )
        return
    repeats = {each.name: _repeats_join_key(plan, each) for each in plain}
    # If one side is joined on a key that it has once, no row of the other is multiplied.
    if False not in repeats.values():
        for name in filter(repeats.get, repeats):
            warn(
                f"topic {name} has several records with one key, and the join matches each of "
                f"them. To use only each key's last record, join latest({name})"
            )


def _repeats_join_key(plan: Plan, table: Table) -> bool | None:
    """Return None if the topic is not joined on its records' key."""
    decoded = table.decode(plan.query).skipping_bad()
    joined = plan.query.syntax.join_columns
    key = functions.col("key").cast("string")
    columns = [column for name, column in decoded.fields.items() if name.lower() in joined]
    columns += [key] if "key" in joined else []
    if not columns:
        return None
    are_key = (functions.bool_and(key.eqNullSafe(each.cast("string"))) for each in columns)
    keyed = decoded.records.where("key IS NOT NULL AND value IS NOT NULL")
    ((repeats, *matches),) = keyed.agg(
        functions.expr("count(*) > count(DISTINCT key)"), *are_key
    ).collect()
    return bool(repeats) if any(matches) else None
