"""Sets aside the rows that a stream's watermark has left out."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache, reduce

from pyspark.sql import DataFrame

from floodmark.errors import warn
from floodmark.pipeline.batch import Batch
from floodmark.pipeline.checkpoint.loop import Loop
from floodmark.pipeline.checkpoint.spark_log import planned_watermark_ms
from floodmark.pipeline.counts import Counts
from floodmark.pipeline.jobs.sql.event_time import late_records
from floodmark.pipeline.jobs.sql.plan import Plan
from floodmark.pipeline.spark.plans import dropped_by_watermark


def with_late_rows(
    batch: Batch, plan: Plan, read: Mapping[str, DataFrame], loop: Loop, number: int
) -> Batch:
    """Spark only counts them, so they are looked for once it has dropped some."""
    if not plan.query.syntax.watermarks:
        return batch

    @cache
    def late() -> tuple[int, list[DataFrame]]:
        if not (dropped := dropped_by_watermark(plan.result.sparkSession)):
            return 0, []
        # Spark judges lateness by the watermark of the batch before.
        watermark_ms = planned_watermark_ms(loop.checkpoint, number - 1)
        decoded = (t.decode(plan.query, read[t.name]) for t in plan.tables if t.name in read)
        found = (late_records(each, plan.query.syntax.windows, watermark_ms) for each in decoded)
        tables = [each for each in found if each is not None]
        count = sum(each.count() for each in tables)
        # If a subquery computes the time, only Spark knows which rows they were.
        fate = f"are in {loop.job.rejects}" if count else "are left out"
        warn(
            f"batch {number}: rows came after the watermark had passed their window, and {fate} "
            f"({count or dropped:,}); a longer DELAY would keep such rows"
        )
        return count or dropped, tables

    def rejects() -> DataFrame:
        assert batch.rejects is not None
        return reduce(lambda first, second: first.union(second), late()[1], batch.rejects())

    return replace(batch, count=lambda: batch.count() + Counts(late=late()[0]), rejects=rejects)
