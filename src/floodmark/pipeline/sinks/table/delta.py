"""Delta tables, through deltalake. A job's marker is an application transaction."""

import json
import math
import re
import time
from collections.abc import Sequence
from functools import cached_property
from typing import Any
from urllib.parse import quote, unquote

from pyspark.sql.types import StructField, StructType, TimestampNTZType

from floodmark.errors import FloodmarkError, UsageError
from floodmark.pipeline.lakehouse import delta as library
from floodmark.pipeline.location import Location
from floodmark.pipeline.schema.types import contains, leaves, plain
from floodmark.pipeline.sinks.table.delta_statistics import statistics
from floodmark.pipeline.sinks.table.table import (
    KEY,
    Change,
    DataFile,
    Marker,
    Table,
    Version,
    library_errors,
    partition_text,
)

_ANY_JOB = "floodmark"
_PROPERTIES = {"delta.checkpointInterval": "10", "delta.logRetentionDuration": "interval 7 days"}
_SECONDS = {"second": 1, "minute": 60, "hour": 3600, "day": 86400, "week": 7 * 86400}
_RULES_OF_COLUMNS = (
    "delta.invariants",
    "delta.generationExpression",
    "delta.identity",
    "delta.columnMapping",
)
_UNESCAPED = "/!$&'()+,;=:@~"
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


class DeltaVersion(Version):
    def __init__(self, folder: Location, native: Any) -> None:
        self._folder, self.native = folder, native
        self._declared = StructType.fromJson(json.loads(native.schema().to_json()))
        self._settings: dict[str, str] = native.metadata().configuration
        self.schema, self.partition_by = plain(self._declared), native.metadata().partition_columns
        retention = self._settings.get("delta.deletedFileRetentionDuration", "7 days").lower()
        found = re.fullmatch(rf"(?:interval )?(\d+) ({'|'.join(_SECONDS)})s?", retention)
        self.retention_seconds = int(found[1]) * _SECONDS[found[2]] if found else math.inf
        rules = [each for each in _RULES_OF_COLUMNS if f'"{each}' in self._declared.json()]
        rules += [each for each in self._settings if each.startswith("delta.constraints.")]
        if rules or self.schema.simpleString() != self._declared.simpleString():
            raise FloodmarkError(
                f"the table uses {(rules or ['a map whose keys are no text'])[0]}, which Floodmark "
                "cannot write"
            )

    def marker(self, job_id: str) -> Marker:
        return Marker(
            *(self.native.transaction_version(each) or 0 for each in _application_ids(job_id))
        )

    def has_jobs(self) -> bool:
        return self.native.transaction_version(_ANY_JOB) is not None

    def required_columns(self) -> Sequence[str]:
        return [each.name for each in self._declared if not each.nullable]

    def files(self) -> Sequence[DataFile]:
        return self._files

    @cached_property
    def _files(self) -> list[DataFile]:
        import pyarrow

        actions = pyarrow.table(self.native.get_add_actions(flatten=True))
        wanted = ["path", "size_bytes", "num_records", f"min.{KEY}", f"max.{KEY}"]
        wanted += [f"partition.{name}" for name in self.partition_by]
        columns = (
            actions[name].to_pylist() if name in actions.column_names else [None] * len(actions)
            for name in wanted
        )
        return [
            DataFile(
                (self._folder / unquote(path)).address,
                size,
                rows,
                tuple(map(partition_text, values)),
                _key_range(least, greatest),
                path,
            )
            for path, size, rows, least, greatest, *values in zip(*columns, strict=True)
        ]

    def why_not_rewritable(self) -> str | None:
        if self._settings.get("delta.appendOnly", "").lower() == "true":
            return "it has delta.appendOnly"
        if "deletionVectors" in (self.native.protocol().reader_features or ()):
            return "it has deletion vectors"
        # A removal counts only if it spells the path as the log does, and deltalake has one way.
        for path in (each.native for each in self.files()):
            if quote(unquote(path), _UNESCAPED) != path or re.match(r"\w+:/", path):
                return f"another writer has added {path}, which deltalake cannot remove"
        return None

    def with_declarations(self, schema: StructType) -> StructType:
        """Give the columns their comments and NOT NULL back."""
        known = {each.name: each for each in self._declared}
        return StructType(
            [
                StructField(each.name, each.dataType, old.nullable, old.metadata)
                if (old := known.get(each.name))
                else each
                for each in schema
            ]
        )

    def can_become(self, schema: StructType) -> bool:
        """Delta's type widening would shut out most readers."""
        return dict(leaves(self.schema)).items() <= dict(leaves(schema)).items()

    def names_in_use(self) -> set[str]:
        return {each.address.rpartition("/")[2] for each in self.files()}


class DeltaTable(Table):
    keeps_partition_columns = False

    def __init__(self, folder: Location) -> None:
        self._folder = folder
        library.required(f"writing {self}")
        if unquote(folder.address) != folder.address:
            raise UsageError(f"deltalake would misread the % in {folder}: name another folder")

    def __str__(self) -> str:
        return f"Delta table {self._folder}"

    def identity(self) -> str:
        return f"delta {self._folder.address}"

    def folder(self) -> Location:
        return self._folder

    def load(self) -> DeltaVersion | None:
        with library_errors(f"cannot read {self}"):
            native = library.load(self._folder)
            return None if native is None else DeltaVersion(self._folder, native)

    def recover(self) -> None:
        """A commit is one step."""

    def reserve(self, schema: StructType, partition_by: Sequence[str]) -> None:
        """The first commit makes the table."""

    def place_of(self, name: str, partition: Sequence[tuple[str, str | None]]) -> Location:
        folders = (
            f"{quote(column, safe='')}={_HIVE_NULL if value is None else quote(value, safe='')}"
            for column, value in partition
        )
        # The log has the values, so a name that is too long for a folder can be cut.
        return self._folder / "/".join([*(each[:200] for each in folders), name])

    def commit(
        self, base: Version | None, change: Change, job_id: str, marker: Marker | None
    ) -> bool:
        numbers = (
            {}
            if marker is None
            else dict(zip(_application_ids(job_id), marker, strict=True)) | {_ANY_JOB: 0}
        )
        return self._commit(base, change, numbers, changes_rows=True)

    def replace_files(self, base: Version, change: Change, job_id: str) -> bool:
        return self._commit(base, change, {}, changes_rows=False)

    def tidy(self, base: Version, job_id: str) -> None:
        """deltalake writes checkpoints, and deletes the expired log, as it commits."""

    def _commit(
        self, base: Version | None, change: Change, numbers: dict[str, int], *, changes_rows: bool
    ) -> bool:
        from deltalake import CommitProperties, Schema, Transaction
        from deltalake.exceptions import CommitFailedError, DeltaError
        from deltalake.transaction import create_table_with_add_actions

        # deltalake's own retries would not notice that the marker has moved.
        properties = CommitProperties(None, 0, [Transaction(*each) for each in numbers.items()])
        declared = (
            base.with_declarations(change.schema)
            if isinstance(base, DeltaVersion)
            else change.schema
        )
        with library_errors(f"cannot commit to {self}"):
            schema = Schema.from_json(declared.json())
            actions = self._actions(change, changes_rows)
            try:
                if not isinstance(base, DeltaVersion):
                    create_table_with_add_actions(
                        library.uri(self._folder),
                        schema,
                        actions,
                        "error",
                        list(change.partition_by),
                        configuration=_PROPERTIES,
                        storage_options=library.storage_options(self._folder),
                        commit_properties=properties,
                    )
                elif self._alter(base, change, schema):
                    return False
                else:
                    mode = "overwrite" if change.replaces_all else "append"
                    base.native.create_write_transaction(
                        actions,
                        mode,
                        schema,
                        list(change.partition_by),
                        commit_properties=properties,
                    )
            except DeltaError as error:
                if isinstance(error, CommitFailedError) or (
                    base is None and self.load() is not None
                ):
                    return False
                raise
        self._sync(base.native.version() + 1 if isinstance(base, DeltaVersion) else 0)
        return True

    def _alter(self, base: DeltaVersion, change: Change, schema: Any) -> bool:
        """Return whether the table needed a commit of its own first, which changes no row."""
        from deltalake import CommitProperties, TableFeatures

        once, version = CommitProperties(max_commit_retries=0), base.native.version()
        features = base.native.protocol().reader_features or ()
        if contains(change.schema, TimestampNTZType) and "timestampNtz" not in features:
            base.native.alter.add_feature(
                TableFeatures.TimestampWithoutTimezone, True, commit_properties=once
            )
        elif change.schema != base.schema and not change.replaces_all:
            changed = [
                each
                for each, ours in zip(schema.fields, change.schema, strict=True)
                if ours not in base.schema.fields
            ]
            base.native.alter.add_columns(changed, commit_properties=once)
        else:
            return False
        self._sync(version + 1)
        return True

    def _actions(self, change: Change, changes_rows: bool) -> list[Any]:
        from deltalake.transaction import AddAction, RemoveAction

        def values(file: DataFile) -> dict[str, str | None]:
            return dict(zip(change.partition_by, file.partition, strict=True))

        now, top = time.time_ns() // 10**6, f"{self._folder.address.rstrip('/')}/"
        added = [
            AddAction(
                each.address.removeprefix(top),
                each.size,
                values(each),
                now,
                changes_rows,
                statistics(each.native, change.schema),
            )
            for each in change.added
        ]
        removed = (
            RemoveAction(unquote(each.native), changes_rows, now, each.size, values(each))
            for each in change.removed
        )
        return [*added, *(() if change.replaces_all else removed)]

    def _sync(self, version: int) -> None:
        log = self._folder / "_delta_log"
        for each in (log / f"{version:020}.json", log, self._folder):
            each.sync()


def _key_range(least: str | None, greatest: str | None) -> tuple[str, str] | None:
    """Another writer may have cut a long bound short."""
    if least is None or greatest is None:
        return None
    return least, greatest + "\U0010ffff" * (len(greatest) >= 32)


def _application_ids(job_id: str) -> tuple[str, str]:
    return f"floodmark-{job_id}", f"floodmark-{job_id}-plan"
