"""Reads one topic: which of its records, and in which types."""

import enum
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from pyspark.sql import DataFrame, SparkSession, functions
from pyspark.sql.types import DecimalType, DoubleType, StructType

from floodmark.admin.admin_client import Admin
from floodmark.admin.offset_reset import Target, target_offsets
from floodmark.errors import UsageError
from floodmark.pipeline.formats.detection import TopicFormats
from floodmark.pipeline.formats.format import Found
from floodmark.pipeline.output_formats import ChangeFormat
from floodmark.pipeline.schema.merging import widened
from floodmark.pipeline.schema.names import literal, with_distinct_names
from floodmark.pipeline.schema.store import stored_schema
from floodmark.pipeline.schema.types import (
    as_inferred,
    chosen_names,
    leaves,
    overlaid,
    readable,
)
from floodmark.pipeline.sources.topic import connector
from floodmark.pipeline.sources.topic.decoded import Decoded
from floodmark.pipeline.sources.topic.latest import latest_records
from floodmark.pipeline.topic import Topic

# On a rejected record that was replayed: the id of the job that had rejected it.
REPLAY_HEADER = "floodmark-replay-for"


class View(enum.StrEnum):
    RECORDS = "records"
    """A row for each record that has a value."""
    LATEST = "latest"
    """A row for each key that is not deleted."""
    HISTORY = "history"
    """A row for each record, deletions too."""
    UPSERTS = "upserts"
    """As a history, for a sink that applies each record to the row of its key."""

    @property
    def has_deletions(self) -> bool:
        return self in (View.HISTORY, View.UPSERTS)


@dataclass(frozen=True, slots=True)
class TopicReader:
    spark: SparkSession
    topic: Topic
    view: View = View.RECORDS
    schema: StructType | None = None
    """All of the columns, if the user has named them."""
    types: StructType | None = None
    """Some of them."""
    start: Target | None = None
    options: Mapping[str, str] | None = None
    """For Spark's Kafka connector."""
    job_id: str = ""
    schema_registry: str | None = field(default=None, repr=False)
    cdc: ChangeFormat | None = None
    _formats: list[TopicFormats] = field(default_factory=list, repr=False, compare=False)
    """Found at first need, and shared with every reader that is made from this one."""

    def __post_init__(self) -> None:
        if self.schema is not None and self.types is not None:
            raise UsageError("give --schema for all columns or --types for some, not both")

    @property
    def formats(self) -> TopicFormats:
        if not self._formats:
            self._formats.append(
                TopicFormats(self.spark, self.topic, self.schema_registry, self.cdc)
            )
        return self._formats[0]

    def ranges(self) -> list[range]:
        """Return the offsets that are committed now, from the start that the user has named."""
        held = self.topic.offsets()
        if self.start is None:
            return held
        with Admin(self.topic.servers) as admin:
            starts = admin.run(
                target_offsets(admin.connections, self.topic.name, None, self.start, {})
            )
        return [range(min(starts[index], span.stop), span.stop) for index, span in enumerate(held)]

    def records(self, ranges: Sequence[range]) -> DataFrame:
        records = self._ours(connector.read_ranges(self.spark, self.topic, ranges, self.options))
        return latest_records(records) if self.view is View.LATEST else records

    def stream(self) -> DataFrame:
        options = dict(self.options or {})
        if self.start is not None:
            starts = {index: span.start for index, span in enumerate(self.ranges())}
            options["startingOffsets"] = json.dumps({self.topic.name: starts})
        return self._ours(connector.read_stream(self.spark, self.topic, options))

    def with_given_types(self, schema: StructType) -> StructType:
        return self.schema or overlaid(schema, self.types or StructType())

    def known_schema(self, earlier: StructType | None = None) -> StructType | None:
        """Return the types that need no look at the records."""
        if self.schema is not None:
            return self.schema
        known = stored_schema(self.topic)
        self.formats.values.keep_names(earlier or self.types or StructType())
        if declared := self.formats.values.declared():
            # A field that has been renamed since must not be left as a column of nulls.
            stored = [each for each in known or () if each.name in declared.names]
            known = widened(StructType(stored), declared)
        if earlier is not None:
            chosen = StructType([each for each in earlier if each.name in chosen_names(earlier)])
            known = overlaid(as_inferred(widened(earlier, known or StructType())), chosen)
        elif known is not None:
            known = as_inferred(known)
        return self.types if known is None else self.with_given_types(known)

    def find_schema(self, records: DataFrame | None, earlier: StructType | None = None) -> Found:
        """Return the known types, widened and extended for these records."""
        known = self.known_schema(earlier)
        found = None if known is None else Found(known)
        if self.schema is None and records is not None:
            found = self.formats.values.examine(records, known)
            if earlier and found and not found.all_fit and _has_new_decimals(earlier, found.schema):
                # The doubles that came before may have more places than these records.
                everything = self.records(self.topic.offsets())
                found = self.formats.values.examine(everything, found.schema)
        if found is None:
            raise self.formats.no_columns()
        return Found(self.with_given_types(found.schema), found.all_fit)

    def decode(
        self,
        records: DataFrame,
        found: Found,
        usage: StructType | None = None,
        *,
        with_key: bool = False,
    ) -> Decoded:
        """A key is decoded, and so can be a bad one, only `with_key` or in a history."""
        types, values = readable(found.schema), self.formats.values
        values.keep_names(types)
        records = self.formats.with_keys(
            records, decoded=with_key or self.view.has_deletions, typed=with_key
        )
        if found.all_fit:
            records, columns = values.decode_fitting(records, types)
        else:
            records, columns = values.decode(records, types, usage)
        distinct = with_distinct_names(types)
        if distinct != types and self.spark.conf.get("spark.sql.caseSensitive") == "true":
            columns = [
                each.cast(field.dataType) for each, field in zip(columns, types, strict=True)
            ]
            distinct = types
        decoded = Decoded(
            records, dict(zip(distinct.names, columns, strict=True)), self.view.has_deletions
        )
        if with_key or self.view.has_deletions:
            decoded = decoded.with_problem(functions.expr("if(value IS NULL, NULL, key_problem)"))
        if self.view in (View.LATEST, View.UPSERTS):
            keyless = "it has no key, and so no place in a table"
            return decoded.with_problem(functions.when(functions.isnull("key"), keyless))
        return decoded.as_changes() if self.view is View.HISTORY else decoded

    def _ours(self, records: DataFrame) -> DataFrame:
        """Every other reader meets the original of a replayed record, and must not count both."""
        if "headers" not in records.columns:
            return records
        ours = f"named_struct('key', '{REPLAY_HEADER}', 'value', binary({literal(self.job_id)}))"
        return records.where(
            f"headers IS NULL OR NOT array_contains(headers.key, '{REPLAY_HEADER}') "
            f"OR array_contains(headers, {ours})"
        )


def _has_new_decimals(earlier: StructType, found: StructType) -> bool:
    before = dict(leaves(earlier))
    return any(
        isinstance(kind, DecimalType) and before.get(path) == DoubleType()
        for path, kind in leaves(found)
    )
