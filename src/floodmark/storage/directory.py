"""A node's data directory: its lock, and the stamp that says whose it is (Q14)."""

import re

from msgspec import DecodeError, Struct, json, structs

from floodmark.config.properties import format_properties
from floodmark.errors import FloodmarkError
from floodmark.runtime.world import Disk
from floodmark.storage.files import parent_of, read_file, replace_file

FORMAT_VERSION = 1
STAMP_FILE = "floodmark.json"
KAFKA_STAMP_FILE = "meta.properties"
LOCK_FILE = ".lock"
METADATA_DIRECTORY = "__cluster_metadata-0"
PARTITION_DIRECTORY = re.compile(r"([A-Za-z0-9._-]+)-([0-9]+)")


class _Version(Struct):
    format_version: int


class Stamp(_Version):
    node_id: int
    voters: list[int]
    """Empty once the metadata log names them."""
    cluster_id: str | None = None


class DataDirectory:
    def __init__(self, disk: Disk, path: str, node_id: int, voters: list[int]) -> None:
        """Take the directory, or raise with nothing in it touched."""
        self.path = path
        self._disk = disk
        self._stamp = Stamp(FORMAT_VERSION, node_id, voters)
        disk.make_directory(path)
        # Checked before the lock, which creates a file, and again once no one else can write.
        self._read_stamp()
        if not disk.lock(f"{path}/{LOCK_FILE}"):
            raise FloodmarkError(f"{path} is locked: another process is using it")
        self._stamp = self._read_stamp() or self._stamp

    @property
    def cluster_id(self) -> str | None:
        return self._stamp.cluster_id

    @property
    def voters(self) -> list[int]:
        return self._stamp.voters

    def for_metadata(self, path: str | None) -> "DataDirectory":
        """Return the directory that holds the metadata log, which metadata.log.dir may name."""
        if path is None or path == self.path:
            return self
        if self._disk.exists(f"{self.path}/{METADATA_DIRECTORY}"):
            # A voter that started without it would forget its votes, and a sole one everything.
            raise FloodmarkError(
                f"metadata.log.dir is {path}, but the metadata log is in {self.path}: move "
                f"{METADATA_DIRECTORY} over and copy {STAMP_FILE} beside it, or unset the setting"
            )
        return DataDirectory(self._disk, path, self._stamp.node_id, self._stamp.voters)

    async def claim(self) -> None:
        if not self._disk.exists(f"{self.path}/{STAMP_FILE}"):
            await self._write(self._stamp)
        await self._disk.sync([self.path, parent_of(self.path)], urgent=True)

    async def join(self, cluster_id: str) -> None:
        if self.cluster_id is None:
            await self._write(structs.replace(self._stamp, cluster_id=cluster_id))
        elif self.cluster_id != cluster_id:
            raise self.of_another_cluster()

    async def forget_voters(self) -> None:
        if self.voters:
            await self._write(structs.replace(self._stamp, voters=[]))

    async def describe_for_kafka(self, directory_id: str) -> None:
        """kafka-metadata-quorum reads this file when it adds a voter."""
        values = {"version": "1", "cluster.id": self.cluster_id or ""}
        values |= {"node.id": str(self._stamp.node_id), "directory.id": directory_id}
        content = format_properties(values).encode()
        await replace_file(self._disk, f"{self.path}/{KAFKA_STAMP_FILE}", content)

    def of_another_cluster(self) -> FloodmarkError:
        return FloodmarkError(
            f"{self.path} belongs to cluster {self.cluster_id}, but the voters run another"
        )

    async def _write(self, stamp: Stamp) -> None:
        content = json.encode(stamp) + b"\n"
        await replace_file(self._disk, f"{self.path}/{STAMP_FILE}", content, urgent=True)
        self._stamp = stamp

    def _read_stamp(self) -> Stamp | None:
        content = read_file(self._disk, f"{self.path}/{STAMP_FILE}")
        if content is None:
            for name in self._disk.names(self.path):
                if name == KAFKA_STAMP_FILE or PARTITION_DIRECTORY.fullmatch(name):
                    raise FloodmarkError(
                        f"{self.path} is not a Floodmark data directory: it holds {name} "
                        f"but no {STAMP_FILE}"
                    )
            return None
        try:
            version = json.decode(content, type=_Version).format_version
            if version > FORMAT_VERSION:
                raise FloodmarkError(
                    f"{self.path} has format version {version}, and this Floodmark reads up to "
                    f"{FORMAT_VERSION}: upgrade it"
                )
            found = json.decode(content, type=Stamp)
        except DecodeError as error:
            raise FloodmarkError(f"{self.path}/{STAMP_FILE} is damaged: {error}") from None
        if found.node_id != self._stamp.node_id:
            raise FloodmarkError(
                f"{self.path} belongs to node {found.node_id}, not node {self._stamp.node_id}"
            )
        # A sole voter may have only its own address to bootstrap from.
        if found.voters not in ([], self._stamp.voters or [found.node_id]):
            raise FloodmarkError(
                f"{self.path} belongs to a cluster with voters {found.voters}, not "
                f"{self._stamp.voters}: keep controller.quorum.voters as it was, run floodmark "
                "upgrade, and change them with floodmark quorum"
            )
        return found
