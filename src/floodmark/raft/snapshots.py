"""Snapshots of the committed metadata, which let the log before them go.

The log is cut only up to a snapshot that is whole and synced, so a node can always rebuild its
image from the latest snapshot and the log after it. A snapshot file holds ordinary batches of the
records that build its image (Q9).
"""

import re
from itertools import islice
from typing import NamedTuple

from floodmark.config.node import NodeConfig
from floodmark.errors import FloodmarkError
from floodmark.metadata.image import Changes, Image
from floodmark.metadata.records import decode_record, encode_record
from floodmark.metadata.view import MetadataView
from floodmark.protocol import batch as batches
from floodmark.runtime.marks import Mark
from floodmark.runtime.tasks import Signal, yield_to_loop
from floodmark.runtime.world import File, World
from floodmark.storage.files import TEMPORARY_SUFFIX, read_file, replace_file
from floodmark.storage.log import Log

SNAPSHOT_NAME = re.compile(r"([0-9]{20})-([0-9]{10})\.snapshot")
RECORDS_PER_BATCH = 500
END_MARK = b""
"""The last value, without which a file that was cut between two batches would look whole."""


class SnapshotId(NamedTuple):
    end_offset: int
    epoch: int


class Snapshots:
    def __init__(self, world: World, config: NodeConfig, log: Log, view: MetadataView) -> None:
        self.latest: SnapshotId | None = None
        self._world = world
        self._config = config
        self._log = log
        self._view = view
        self._applied_bytes = 0
        self._grown = Signal()
        self._writing = False

    def path_of(self, snapshot: SnapshotId) -> str:
        return f"{self._log.directory}/{snapshot.end_offset:020}-{snapshot.epoch:010}.snapshot"

    def open(self, snapshot: SnapshotId) -> File:
        return self._world.disk.open(self.path_of(snapshot))

    async def load(self) -> None:
        """Start the image from the latest snapshot on disk."""
        names = self._world.disk.names(self._log.directory)
        found = [each for each in map(SNAPSHOT_NAME.fullmatch, names) if each]
        if found:
            snapshot = SnapshotId(int(found[-1][1]), int(found[-1][2]))
            content = read_file(self._world.disk, self.path_of(snapshot)) or b""
            if (image := await self._decode(content, snapshot)) is None:
                raise FloodmarkError(f"{self.path_of(snapshot)} is corrupt")
            # The name may not have been synced before the last run ended.
            await self._world.disk.sync([self._log.directory], urgent=True)
            Mark.Q9_SNAPSHOT_LOADED.reach()
            self._adopt(snapshot, image)
        if self._log.start_offset > self._view.image.end_offset:
            raise FloodmarkError(f"{self._log.directory} lacks the snapshot that its log follows")

    async def install(self, snapshot: SnapshotId, content: bytes) -> None:
        """Take the leader's snapshot, unless it came damaged or is of no use by now."""
        image = await self._decode(content, snapshot)
        if image is not None and await self._store(snapshot, content):
            Mark.Q9_SNAPSHOT_FETCHED.reach()
            self._adopt(snapshot, image)

    def note_applied(self, size: int) -> None:
        self._applied_bytes += size
        self._grown.notify()

    async def keep_taking(self) -> None:
        max_bytes = self._config.metadata_log_max_record_bytes_between_snapshots
        interval = self._config.metadata_log_max_snapshot_interval_ms / 1000 or None
        while True:
            await self._grown.until(lambda: self._applied_bytes)
            await self._grown.until(lambda: self._applied_bytes >= max_bytes, interval)
            self._applied_bytes = 0
            await self._take()

    async def _take(self) -> None:
        log, image, previous = self._log, self._view.image.copy(), self.latest
        snapshot = SnapshotId(image.end_offset, log.epochs.epoch_at(image.end_offset - 1))
        values, content = map(encode_record, image.as_records()), bytearray()
        while some := list(islice(values, RECORDS_PER_BATCH)):
            content += batches.build_batch(some, 0)
            await yield_to_loop()
        content += batches.build_batch([END_MARK], 0)
        if await self._store(snapshot, bytes(content)):
            self._make_latest(snapshot)
            # The log since the previous snapshot stays, for fetchers that are a little behind.
            if previous is not None and previous.end_offset > log.start_offset:
                await log.raise_start(previous.end_offset)

    async def _store(self, snapshot: SnapshotId, content: bytes) -> bool:
        if self._writing or (self.latest is not None and self.latest >= snapshot):
            return False
        self._writing = True
        try:
            await replace_file(self._world.disk, self.path_of(snapshot), content)
        finally:
            self._writing = False
        return True

    async def _decode(self, content: bytes, snapshot: SnapshotId) -> Image | None:
        image = self._view.image.empty()
        for header, batch in batches.split_batches(content):
            if not batches.is_intact(header, batch):
                break
            for record in batches.read_records(header, batch):
                if not record.value:
                    image.end_offset = snapshot.end_offset
                    return image
                image.replay(decode_record(record.value), Changes())
            await yield_to_loop()
        return None

    def _adopt(self, snapshot: SnapshotId, image: Image) -> None:
        log, (end_offset, epoch) = self._log, snapshot
        self._make_latest(snapshot)
        if log.start_offset < end_offset and (
            log.end_offset < end_offset or log.epochs.epoch_at(end_offset - 1) != epoch
        ):
            log.restart_at(end_offset)
        if log.start_offset == end_offset and log.epochs.epoch_at(end_offset - 1) != epoch:
            # Votes and fetches name the last epoch, which an empty log alone would not know.
            later = [entry for entry in log.epochs.entries if entry[0] > epoch]
            log.epochs.entries = [(epoch, end_offset - 1), *later]
        if end_offset > self._view.image.end_offset:
            self._view.jump_to(image)

    def _make_latest(self, snapshot: SnapshotId) -> None:
        self.latest = snapshot
        for name in self._world.disk.names(self._log.directory):
            path = f"{self._log.directory}/{name}"
            is_snapshot = SNAPSHOT_NAME.fullmatch(name.removesuffix(TEMPORARY_SUFFIX))
            if is_snapshot and path != self.path_of(snapshot):
                self._world.disk.remove(path)
