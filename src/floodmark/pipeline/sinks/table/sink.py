"""A table as a sink: each batch is one commit, which carries the job's marker.

A commit succeeds only on the version that it was checked against. If another writer came first, the
new version is checked in turn: the marker must not have moved, and files that no longer suit it are
written again.
"""

import random
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import NamedTuple

from pyspark.sql import DataFrame, SparkSession, functions

from floodmark.errors import FloodmarkError, UsageError, warn
from floodmark.pipeline.batch import Batch
from floodmark.pipeline.checkpoint.store import Checkpoint, Identity
from floodmark.pipeline.identifiers import short_hash
from floodmark.pipeline.location import HIDDEN_PREFIXES, Location
from floodmark.pipeline.schema.names import listed, named
from floodmark.pipeline.sinks.folder import folders_between, not_empty
from floodmark.pipeline.sinks.sink import Sink, Staged
from floodmark.pipeline.sinks.table import maintenance
from floodmark.pipeline.sinks.table.evolution import conformed, evolved, gains_defaults, storable
from floodmark.pipeline.sinks.table.files import FILE, TableFiles, check_partitioning
from floodmark.pipeline.sinks.table.table import (
    KEY,
    Change,
    DataFile,
    Marker,
    Table,
    Version,
    is_made_by,
)
from floodmark.pipeline.sinks.table.upserts import DELETED, files_with_keys, last_changes
from floodmark.pipeline.spark.errors import spark_errors
from floodmark.pipeline.spark.plans import materialized

ATTEMPTS = 50
_MIXED = "mixed"
"""Marks a job whose files hold rows that it has taken over from another writer's."""


class _Prepared(NamedTuple):
    base: Version | None
    change: Change
    examined: frozenset[DataFile]
    """The table's files at that time, if the change depends on them."""


class TableSink(Sink):
    """With `upsert`, a batch has the columns of `upserts.as_changes`."""

    def __init__(
        self, table: Table, partition_by: Sequence[str], run_name: str | None, *, upsert: bool
    ) -> None:
        """A command without a checkpoint has a `run_name`, and appends only to an empty table."""
        self._table, self._partition_by = table, partition_by
        self._upsert, self._is_command = upsert, run_name is not None
        self._store = TableFiles(table, short_hash(run_name or table.identity()), upsert)
        self._checkpoint: Checkpoint | None = None

    def __str__(self) -> str:
        return str(self._table)

    def identity(self) -> Identity:
        options = {"output": self._table.identity(), "--upsert": "on" if self._upsert else None}
        return Identity(options | {"--partition-by": ",".join(self._partition_by) or None}, {})

    def has_job_at(self, folder: Location, identity: Identity) -> bool:
        """A run without a checkpoint leaves no marker, and its rows would be appended again too."""
        if (version := self._table.load()) is None:
            return False
        ours = (is_made_by(None, each.address) for each in version.files())
        return version.has_jobs() or (not self._upsert and any(ours))

    def create(self) -> None:
        """The table appears with its first batch, which has its types."""
        folder = self._table.folder()
        if folder is None or self._table.load():
            return
        # Another job may be making the table right now.
        if any(_is_foreign(folder, each) for each in folder.walk()) and not self._table.load():
            raise not_empty(folder)

    def open(self, checkpoint: Checkpoint) -> int:
        self._checkpoint = checkpoint
        self._store = TableFiles(self._table, checkpoint.id, self._upsert)
        if self._table.folder() is not None:
            self._store.discard_staged()
        self._table.recover()
        marker, batch = self._marker_in(self._table.load()), checkpoint.next_batch()
        if (
            marker.batches == batch + 1
            and checkpoint.is_planned(batch)
            and marker != self._marker_after(batch)
        ):
            raise self._another_copy()
        return marker.batches

    def mark(self, batches: int) -> None:
        """A table without the job's marker holds none of its batches."""

    def check_empty(self) -> None:
        self.create()
        self._check_no_rows(self._table.load())

    def published(self, spark: SparkSession) -> DataFrame | None:
        """Return the keys in this job's files, in the form of a history."""
        if (version := self._table.load()) is None:
            return None
        own = [each for each in version.files() if is_made_by(self._store.job_id, each.address)]
        is_mixed = self._store.own(_MIXED).exists()
        if is_mixed or len(own) < len(version.files()):
            warn(
                f"{self} has been written by others too, so a key whose tombstone has expired "
                "cannot be told from theirs, and its row may stay"
            )
        if is_mixed or not own:
            return None
        rows = self._store.read(spark, version, own)
        if not self._upsert:
            return rows.select(*_history_columns(version))
        keys = rows.where(functions.isnotnull(KEY))
        return keys.selectExpr(KEY, "0 AS _partition", "0L AS _offset", "false AS _deleted")

    @contextmanager
    def open_once(self) -> Iterator[None]:
        self.check_empty()
        yield

    @contextmanager
    def stage(self, batch: Batch) -> Iterator[Staged]:
        with spark_errors(f"cannot write to {self}"), ExitStack() as held:
            rows = given = batch.rows
            if self._upsert:
                # Several passes follow, and the source must be read, and counted, only once.
                given = held.enter_context(materialized(rows))
                rows = held.enter_context(materialized(last_changes(given)))
            batch = replace(batch, rows=rows)
            prepared = self._prepare(batch, self._table.load())

            def commit(number: int) -> int:
                change = self._commit(batch, prepared, number)
                if self._checkpoint is not None and (number + 1) % maintenance.BATCHES_BETWEEN == 0:
                    self._maintain(rows.sparkSession)
                return (
                    given.count() if self._upsert else _count(change.added) - _count(change.removed)
                )

            yield Staged(commit)

    def _prepare(self, batch: Batch, base: Version | None) -> _Prepared:
        changes = batch.rows
        rows = changes.where(f"NOT {DELETED}").drop(DELETED) if self._upsert else changes
        rows = storable(rows, base.schema if base else None)
        schema = evolved(base.schema, rows.schema) if base else evolved(rows.schema, rows.schema)
        partition_by = self._partitioning(base)
        check_partitioning(schema, partition_by)
        rows = conformed(rows, schema)
        if base is None:
            self._table.reserve(schema, partition_by)
            return _Prepared(
                None,
                Change(schema, partition_by, self._store.write(rows, partition_by)),
                frozenset(),
            )

        replaces_all = not base.can_become(schema) or gains_defaults(
            base.schema, schema, batch.defaults
        )
        files = base.files() if replaces_all or self._upsert else ()
        if self._upsert and files and KEY not in base.schema.names:
            raise UsageError(
                f"{self} has rows without the column {KEY}, so their keys are unknown: name a new "
                "table"
            )
        removed = files if replaces_all else files_with_keys(self._store, base, files, changes)
        if self._upsert and not all(
            is_made_by(self._store.job_id, each.address) for each in removed
        ):
            self._store.own(_MIXED).write_text("")
        if removed:
            old = self._store.read(changes.sparkSession, base, removed).drop(FILE)
            old = old.join(changes.select(KEY), KEY, "anti") if self._upsert else old
            rows = conformed(old, schema, batch.defaults).union(rows)
        added = self._store.write(_with_required(rows, base.required_columns()), partition_by)
        return _Prepared(
            base, Change(schema, partition_by, added, removed, replaces_all), frozenset(files)
        )

    def _commit(self, batch: Batch, prepared: _Prepared, number: int) -> Change:
        marker, version = self._marker_after(number), prepared.base
        for attempt in range(ATTEMPTS):
            if marker is not None and self._marker_in(version).batches != number:
                raise self._another_copy()
            self._check_no_rows(version)
            if version is not prepared.base and not self._still_suits(
                prepared, version, batch.rows
            ):
                prepared = self._prepare(batch, version)
            if self._table.commit(version, prepared.change, self._store.job_id, marker):
                return prepared.change
            time.sleep(random.uniform(0, 0.01 * attempt))
            version = self._table.load()
            if marker is not None and self._marker_in(version) == marker:
                # It had arrived, and only the answer was lost.
                return prepared.change
            if marker is None and version and set(prepared.change.added) & set(version.files()):
                return prepared.change
        raise FloodmarkError(f"other writers to {self} came first {ATTEMPTS} times: run again")

    def _still_suits(self, prepared: _Prepared, version: Version | None, rows: DataFrame) -> bool:
        base, change, examined = prepared
        if version is None or list(version.partition_by) != list(change.partition_by):
            return False
        if version.schema not in (change.schema, base.schema if base else None):
            return False
        if set(version.required_columns()) - set(base.required_columns() if base else ()):
            return False
        if not (self._upsert or change.replaces_all):
            return True
        files = set(version.files())
        if not files.issuperset(change.removed) or (
            change.removed and version.why_not_rewritable()
        ):
            return False
        new = list(files - examined)
        return not (
            new if change.replaces_all else files_with_keys(self._store, version, new, rows)
        )

    def _maintain(self, spark: SparkSession) -> None:
        """The batch has arrived, whatever becomes of this."""
        try:
            with spark_errors():
                if version := self._table.load():
                    maintenance.merge_small_files(spark, self._store, version)
                if version := self._table.load():
                    maintenance.delete_unused_files(self._store, version)
                    self._table.tidy(version, self._store.job_id)
        except FloodmarkError as error:
            warn(f"{self} was not tidied: {error}")

    def _check_no_rows(self, version: Version | None) -> None:
        is_plain_run = self._is_command and self._checkpoint is None and not self._upsert
        if is_plain_run and version is not None and version.files():
            raise FloodmarkError(
                f"{self} has rows already, and a run without --checkpoint cannot tell which of its "
                "own are among them: name a new table"
            )

    def _partitioning(self, base: Version | None) -> Sequence[str]:
        if base is None:
            return self._partition_by
        if self._partition_by and list(self._partition_by) != list(base.partition_by):
            raise UsageError(
                f"{self} is partitioned by {listed(base.partition_by) or 'nothing'}: leave "
                "--partition-by out"
            )
        return base.partition_by

    def _marker_in(self, version: Version | None) -> Marker:
        return version.marker(self._store.job_id) if version else Marker()

    def _marker_after(self, batch: int) -> Marker | None:
        if self._checkpoint is None:
            return None
        return Marker(batch + 1, int(short_hash(self._checkpoint.plan_text(batch))[:15], 16))

    def _another_copy(self) -> FloodmarkError:
        return FloodmarkError(
            f"another copy of this job has written to {self}, so checkpoint {self._checkpoint} is "
            "out of date: "
            "go on with that copy's"
        )


def _is_foreign(folder: Location, file: Location) -> bool:
    """A killed first commit leaves our data files, and perhaps a partial one of the format's."""
    if is_made_by(None, file.name) or file.name.startswith(".") or "#" in file.name:
        return False
    top, *_ = *folders_between(folder, file), file.name
    return top == "_delta_log" or not top.startswith(HIDDEN_PREFIXES)


def _history_columns(version: Version) -> list[str]:
    """A field of the values may have taken a name, and ours then has more underscores."""
    return [
        max((each for each in version.schema.names if each.lstrip("_") == name), key=len)
        for name in ("key", "partition", "offset", "deleted")
    ]


def _count(files: Sequence[DataFile]) -> int:
    return sum(each.rows or 0 for each in files)


def _with_required(rows: DataFrame, names: Sequence[str]) -> DataFrame:
    for name in names:
        failure = functions.raise_error(f"column {name} of the table may not be null")
        rows = rows.withColumn(name, functions.coalesce(named(name), failure))
    return rows
