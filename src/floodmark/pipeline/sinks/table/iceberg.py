"""Iceberg tables, through pyiceberg. A job's marker is a property, which outlives snapshots."""

import time
from collections.abc import Callable, Sequence
from datetime import date
from functools import cached_property
from typing import Any

from pyiceberg.exceptions import (
    CommitFailedException,
    NoSuchTableError,
    TableAlreadyExistsError,
    ValidationException,
)
from pyiceberg.io import pyarrow as arrow_io
from pyiceberg.manifest import DataFile as IcebergFile
from pyiceberg.manifest import DataFileContent, FileFormat
from pyiceberg.table.update.snapshot import ExpireSnapshots
from pyiceberg.transforms import IdentityTransform
from pyiceberg.typedef import Record
from pyspark.sql.types import BooleanType, DataType, DateType, DecimalType, IntegralType, StructType

from floodmark.errors import FloodmarkError
from floodmark.pipeline.lakehouse.iceberg_folder import FolderCatalog
from floodmark.pipeline.location import Location
from floodmark.pipeline.s3.location import S3Location
from floodmark.pipeline.schema.types import leaves
from floodmark.pipeline.sinks.table import iceberg_schemas
from floodmark.pipeline.sinks.table.table import (
    KEY,
    Change,
    DataFile,
    Marker,
    Table,
    Version,
    library_errors,
    own_uuid,
    partition_text,
)

MAX_SNAPSHOTS = 100
"""Of one job. Every commit writes the list of all snapshots again."""
MAX_MANIFESTS = 20
_MARKER, _JOB, _BATCH = "floodmark.marker.", "floodmark.job", "floodmark.batch"
_PROPERTIES = {"write.metadata.delete-after-commit.enabled": "true"}
# For our own commits alone. pyiceberg's retries would not notice that the marker has moved.
_WHILE_COMMITTING = {
    "commit.retry.num-retries": "0",
    "commit.manifest-merge.enabled": "true",
    "commit.manifest.min-count-to-merge": str(MAX_MANIFESTS),
}
_EPOCH = date(1970, 1, 1)
_PROMOTIONS = (("integer", "long"), ("float", "double"))


class IcebergVersion(Version):
    def __init__(self, native: Any, locate: Callable[[str], Location]) -> None:
        self.native, self._locate = native, locate
        self.schema = iceberg_schemas.to_spark(native.schema())
        fields = native.spec().fields
        if not all(isinstance(each.transform, IdentityTransform) for each in fields):
            raise FloodmarkError(
                "Floodmark writes only tables that are partitioned by whole columns"
            )
        self.partition_by = [native.schema().find_column_name(each.source_id) for each in fields]
        self.retention_seconds = (
            int(native.properties.get("history.expire.max-snapshot-age-ms", 5 * 86_400_000)) / 1000
        )

    def marker(self, job_id: str) -> Marker:
        return Marker(*map(int, self.native.properties.get(_MARKER + job_id, "").split()))

    def has_jobs(self) -> bool:
        return any(each.startswith(_MARKER) for each in self.native.properties)

    def required_columns(self) -> Sequence[str]:
        return [each.name for each in self.native.schema().fields if each.required]

    def files(self) -> Sequence[DataFile]:
        return self._files

    @cached_property
    def _listed(self) -> list[Any]:
        with library_errors("cannot list the table's files"):
            snapshot, io = self.native.current_snapshot(), self.native.io
            manifests = snapshot.manifests(io) if snapshot else ()
            return [
                entry.data_file for each in manifests for entry in each.fetch_manifest_entry(io)
            ]

    @cached_property
    def _files(self) -> list[DataFile]:
        key = self.native.schema().find_field(KEY).field_id if KEY in self.schema.names else None
        kinds = [self.schema[name].dataType for name in self.partition_by]
        found = []
        for each in (one for one in self._listed if one.content == DataFileContent.DATA):
            low, high = ((side or {}).get(key) for side in (each.lower_bounds, each.upper_bounds))
            is_current = each.spec_id == self.native.spec().spec_id
            values = (
                _partition_text(each.partition[number], kind)
                for number, kind in enumerate(kinds)
                if is_current
            )
            keys = None if low is None or high is None else (low.decode(), high.decode())
            address = self._locate(each.file_path).address
            found.append(
                DataFile(
                    address, each.file_size_in_bytes, each.record_count, tuple(values), keys, each
                )
            )
        return found

    def why_not_rewritable(self) -> str | None:
        if any(each.content != DataFileContent.DATA for each in self._listed):
            return (
                "another writer has left delete files in it, which Iceberg's rewrite_data_files "
                "applies"
            )
        spec = self.native.spec().spec_id
        if any(
            each.file_format != FileFormat.PARQUET or each.spec_id != spec for each in self._listed
        ):
            return "it has files of another format or partitioning"
        if iceberg_schemas.has_renames(self.native.schema(), self.native.metadata.schemas):
            return "a column of it was renamed, or dropped and added again"
        return None

    def can_become(self, schema: StructType) -> bool:
        later = dict(leaves(schema))
        return all(_is_promotion(kind, later.get(path)) for path, kind in leaves(self.schema))

    def names_in_use(self) -> set[str]:
        snapshots, io = self.native.snapshots(), self.native.io
        with library_errors("cannot list the table's files"):
            manifests = {
                each.manifest_path: each for one in snapshots for each in one.manifests(io)
            }
            files = (
                entry.data_file.file_path
                for each in manifests.values()
                for entry in each.fetch_manifest_entry(io)
            )
            paths = (*files, *manifests, *(each.manifest_list for each in snapshots))
            return {each.rpartition("/")[2] for each in paths}


class IcebergTable(Table):
    keeps_partition_columns = True

    def __init__(
        self,
        name: str,
        catalog: Callable[[], Any],
        locate: Callable[[str], Location],
        identity: str,
    ) -> None:
        """`catalog` is called for each load, since the credentials in it may expire."""
        self._name, self._catalog, self._locate, self._identity = name, catalog, locate, identity
        self._folder: Location | None = None

    def __str__(self) -> str:
        return f"Iceberg table {self._name}"

    def identity(self) -> str:
        return f"iceberg {self._identity}"

    def folder(self) -> Location | None:
        if self._folder is None:
            with library_errors(f"cannot read {self}"):
                if isinstance(catalog := self._catalog(), FolderCatalog):
                    self._folder = catalog.folder
                elif version := self.load():
                    self._folder = _on_one_store(self._locate(version.native.location()), version)
        return self._folder

    def load(self) -> IcebergVersion | None:
        with library_errors(f"cannot read {self}"):
            try:
                native = self._catalog().load_table(self._name)
            except NoSuchTableError:
                return None
            properties = native.metadata.properties | _WHILE_COMMITTING
            native.metadata = native.metadata.model_copy(update={"properties": properties})
            return IcebergVersion(native, self._locate)

    def recover(self) -> None:
        with library_errors(f"cannot read {self}"):
            if isinstance(catalog := self._catalog(), FolderCatalog):
                catalog.mend_hint()

    def reserve(self, schema: StructType, partition_by: Sequence[str]) -> None:
        """A catalog chooses a table's folder, so there the table is first made empty."""
        if self.folder() is None:
            self._create(schema, partition_by)

    def place_of(self, name: str, partition: Sequence[tuple[str, str | None]]) -> Location:
        folder = self.folder()
        assert folder is not None
        return folder / "data" / name

    def commit(
        self, base: Version | None, change: Change, job_id: str, marker: Marker | None
    ) -> bool:
        if not isinstance(base, IcebergVersion):
            self._create(change.schema, change.partition_by)
            return False
        summary = {_JOB: job_id} | ({_BATCH: str(marker.batches - 1)} if marker else {})
        with library_errors(f"cannot commit to {self}"):
            transaction = base.native.transaction()
            iceberg_schemas.evolve(transaction, base.schema, change.schema)
            if marker is not None:
                transaction.set_properties({_MARKER + job_id: " ".join(map(str, marker))})
            update, own = transaction.update_snapshot(summary), own_uuid(job_id)
            producer = update.overwrite(own) if change.removed else update.merge_append()
            producer.commit_uuid = own
            for each in change.removed:
                producer.delete_data_file(each.native)
            for each in change.added:
                producer.append_data_file(self._described(each, transaction.table_metadata, change))
            try:
                producer.commit()
                self._sync(transaction.table_metadata.current_snapshot(), base.native.io)
                if expired := _expired(base, job_id):
                    ExpireSnapshots(transaction).by_ids(expired).commit()
                transaction.commit_transaction()
            except (CommitFailedException, ValidationException):
                return False
        return True

    def replace_files(self, base: Version, change: Change, job_id: str) -> bool:
        return self.commit(base, change, job_id, None)

    def tidy(self, base: Version, job_id: str) -> None:
        """pyiceberg merges manifests only when it appends."""
        assert isinstance(base, IcebergVersion)
        snapshot = base.native.current_snapshot()
        if snapshot and len(snapshot.manifests(base.native.io)) > MAX_MANIFESTS:
            self.commit(base, Change(base.schema, base.partition_by, []), job_id, None)

    def _create(self, schema: StructType, partition_by: Sequence[str]) -> None:
        with library_errors(f"cannot create {self}"):
            catalog = self._catalog()
            if not isinstance(catalog, FolderCatalog):
                catalog.create_namespace_if_not_exists(catalog.namespace_from(self._name))
            types, spec = iceberg_schemas.new_schema(schema, partition_by)
            try:
                catalog.create_table(self._name, types, partition_spec=spec, properties=_PROPERTIES)
            except TableAlreadyExistsError:
                return

    def _described(self, file: DataFile, metadata: Any, change: Change) -> Any:
        schema = metadata.schema()
        statistics = arrow_io.data_file_statistics_from_parquet_metadata(
            file.native,
            arrow_io.compute_statistics_plan(schema, metadata.properties),
            arrow_io.parquet_path_to_id_mapping(schema),
        )
        kinds = (change.schema[name].dataType for name in change.partition_by)
        place = self._locate(file.address)
        return IcebergFile.from_args(
            content=DataFileContent.DATA,
            file_path=str(place),
            file_format=FileFormat.PARQUET,
            partition=Record(*map(_partition_value, file.partition, kinds)),
            file_size_in_bytes=file.size,
            spec_id=metadata.default_spec_id,
            **statistics.to_serialized_dict(),
        )

    def _sync(self, snapshot: Any, io: Any) -> None:
        listing = self._locate(snapshot.manifest_list)
        if listing.has_renames:
            new = (
                each
                for each in snapshot.manifests(io)
                if each.added_snapshot_id == snapshot.snapshot_id
            )
            for each in (
                *(self._locate(one.manifest_path) for one in new),
                listing,
                listing.parent,
            ):
                each.sync()


def _on_one_store(folder: Location, version: IcebergVersion) -> Location:
    """Spark writes the data by AWS's settings, and pyiceberg the metadata by the catalog's."""
    theirs = version.native.io.properties.get("s3.endpoint", "").rstrip("/")
    if isinstance(folder, S3Location) and theirs not in (
        "",
        folder.access.client.meta.endpoint_url.rstrip("/"),
    ):
        raise FloodmarkError(
            "the catalog names another s3.endpoint than AWS_ENDPOINT_URL does: set both alike"
        )
    return folder


def _expired(base: IcebergVersion, job_id: str) -> list[int]:
    native = base.native
    named = {each.snapshot_id for each in native.metadata.refs.values()}
    own = [each for each in native.snapshots() if each.summary and each.summary.get(_JOB) == job_id]
    own.sort(key=lambda each: -each.sequence_number)
    least = int(native.properties.get("history.expire.min-snapshots-to-keep", 1))
    oldest_ms = 1000 * (time.time() - base.retention_seconds)
    return [
        each.snapshot_id
        for age, each in enumerate(own, 1)
        if age >= least
        and each.snapshot_id not in named
        and (age >= MAX_SNAPSHOTS or each.timestamp_ms < oldest_ms)
    ]


def _is_promotion(old: DataType, new: DataType | None) -> bool:
    if isinstance(old, DecimalType) and isinstance(new, DecimalType):
        # Files with few digits store them as integers, which not every reader widens.
        return old.scale == new.scale and (old == new or old.precision > 18)
    return old == new or (new is not None and (old.typeName(), new.typeName()) in _PROMOTIONS)


def _partition_value(text: str | None, kind: DataType) -> object:
    if text is not None and isinstance(kind, DateType):
        return (date.fromisoformat(text) - _EPOCH).days
    if text is not None and isinstance(kind, IntegralType | BooleanType):
        return text == "true" if isinstance(kind, BooleanType) else int(text)
    return text


def _partition_text(value: Any, kind: DataType) -> str | None:
    if value is not None and isinstance(kind, DateType):
        return date.fromordinal(_EPOCH.toordinal() + value).isoformat()
    return partition_text(value)
