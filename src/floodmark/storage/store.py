"""All of a broker's partition logs, and what it notes about them between runs (B7, H5)."""

import logging
import re
from base64 import urlsafe_b64decode
from operator import ne

from msgspec import DecodeError, json

from floodmark.config.settings import LONG_MAX
from floodmark.config.topic import TopicConfig
from floodmark.errors import FloodmarkError
from floodmark.protocol.ids import PartitionKey, id_text
from floodmark.runtime.marks import Mark
from floodmark.runtime.tasks import Tasks
from floodmark.runtime.world import World
from floodmark.storage.directory import METADATA_DIRECTORY, PARTITION_DIRECTORY
from floodmark.storage.discarding import DELETED_SUFFIX, discard
from floodmark.storage.files import read_file, replace_file, write_file
from floodmark.storage.log import TOPIC_ID_FILE, Log
from floodmark.storage.recovery import create_log, open_log

logger = logging.getLogger(__name__)

MARKER_FILE = "clean-shutdown"
HIGH_WATERMARKS_FILE = "high-watermarks.json"
NO_BROKER_EPOCH = -1
TOPIC_ID = re.compile(rb"version: 0\ntopic_id: ([A-Za-z0-9_-]{22})\n")
UNFLUSHED_FILE = re.compile(
    r"[0-9]{20}\.(log|index|timeindex|txnindex)|partition\.metadata|.*\.deleted"
)
PARALLEL_FLUSHES = 4


def _id_file(topic_id: bytes) -> bytes:
    return f"version: 0\ntopic_id: {id_text(topic_id)}\n".encode()


class LogStore:
    def __init__(self, world: World, tasks: Tasks, path: str) -> None:
        self.logs: dict[PartitionKey, Log] = {}
        self.high_watermarks: dict[PartitionKey, int] = {}
        """As last checkpointed."""
        self._world = world
        self._disk = world.disk
        self._tasks = tasks
        self._path = path

    async def recover(self, config: TopicConfig) -> int:
        """Open every log. Return the broker epoch of a clean stop that lost nothing, else -1."""
        marker = read_file(self._disk, f"{self._path}/{MARKER_FILE}") or b""
        self._disk.remove(f"{self._path}/{MARKER_FILE}")
        await self._disk.sync([self._path])

        whole = self._load_high_watermarks()
        for name in self._disk.names(self._path):
            path = f"{self._path}/{name}"
            if name.endswith(DELETED_SUFFIX):
                self._tasks.start(self._disk.discard(path))
            elif name != METADATA_DIRECTORY and (found := PARTITION_DIRECTORY.fullmatch(name)):
                await self._open(path, int(found[2]), config)

        whole = whole and self._has_lost_nothing()
        if marker and not whole:
            logger.warning("%s lost records after a clean stop: starting as unclean", self._path)
        return int(marker) if whole and marker.strip().isdigit() else NO_BROKER_EPOCH

    def create(self, topic_name: str, key: PartitionKey, config: TopicConfig) -> Log:
        path = f"{self._path}/{topic_name}-{key[1]}"
        # The controller checks names too; this is the last stop before the file system.
        if not PARTITION_DIRECTORY.fullmatch(f"{topic_name}-{key[1]}") or self._disk.exists(path):
            raise FloodmarkError(f"cannot create {path}: the name is invalid or taken")
        self._disk.make_directory(path)
        write_file(self._disk, f"{path}/{TOPIC_ID_FILE}", _id_file(key[0]))
        log = self.logs[key] = create_log(self._world, self._tasks, path, config)
        return log

    def delete(self, keys: list[PartitionKey]) -> None:
        for key in keys:
            Mark.R6_LOG_DELETED.reach()
            log = self.logs.pop(key)
            log.close()
            discard(self._world, self._tasks, log.directory)
        if keys:
            # R6: the old log must not come back beside the high watermark of a later one.
            self._disk.sync_now(self._path)

    async def save_high_watermarks(self, high_watermarks: dict[PartitionKey, int]) -> None:
        if high_watermarks != self.high_watermarks:
            rows = [(*key, offset) for key, offset in high_watermarks.items()]
            path = f"{self._path}/{HIGH_WATERMARKS_FILE}"
            await replace_file(self._disk, path, json.encode(rows))
            self.high_watermarks = high_watermarks

    async def stop_cleanly(
        self, high_watermarks: dict[PartitionKey, int], epoch: int, *, checkpoints: bool = True
    ) -> None:
        """Flush every log, and only then leave the marker."""
        remaining = iter(list(self.logs.values()))

        async def flush_some() -> None:
            for log in remaining:
                await log.flush(checkpoint_interval=1 if checkpoints else LONG_MAX)

        for worker in [self._tasks.start(flush_some()) for _ in range(PARALLEL_FLUSHES)]:
            await worker
        await self.save_high_watermarks(high_watermarks)
        if epoch != NO_BROKER_EPOCH:
            await replace_file(self._disk, f"{self._path}/{MARKER_FILE}", b"%d\n" % epoch)

    def close(self) -> None:
        for log in self.logs.values():
            log.close()

    async def _open(self, path: str, index: int, config: TopicConfig) -> None:
        if found := TOPIC_ID.fullmatch(self._read_id_file(f"{path}/{TOPIC_ID_FILE}", index)):
            key = (urlsafe_b64decode(found[1] + b"=="), index)
            if key in self.logs:
                raise FloodmarkError(f"{path} and {self.logs[key].directory} are one partition")
            self.logs[key] = await open_log(
                self._world, self._tasks, path, config, committed=self.high_watermarks.get(key, 0)
            )
        elif all(UNFLUSHED_FILE.fullmatch(name) for name in self._disk.names(path)):
            # The first flush syncs the id, so nothing here was ever promised to last.
            logger.warning("%s: dropping a log that lost its topic id before any flush", path)
            discard(self._world, self._tasks, path)
            self._disk.sync_now(self._path)
        else:
            raise FloodmarkError(f"{path} has no valid {TOPIC_ID_FILE}: restore it, or move it out")

    def _read_id_file(self, path: str, index: int) -> bytes:
        """A log whose id has rotted would be deleted, so the high watermarks vouch for the id."""
        content = read_file(self._disk, path) or b""
        found = TOPIC_ID.fullmatch(content)
        if found and (urlsafe_b64decode(found[1] + b"=="), index) in self.high_watermarks:
            return content
        for known in (_id_file(key[0]) for key in self.high_watermarks if key[1] == index):
            if len(known) == len(content) and sum(map(ne, known, content)) == 1:
                logger.error("%s is damaged: writing it again", path)
                write_file(self._disk, path, known)
                return known
        return content

    def _load_high_watermarks(self) -> bool:
        content = read_file(self._disk, f"{self._path}/{HIGH_WATERMARKS_FILE}") or b"[]"
        try:
            rows = json.decode(content, type=list[tuple[bytes, int, int]])
        except (DecodeError, UnicodeDecodeError):
            return False
        self.high_watermarks = {(topic_id, index): offset for topic_id, index, offset in rows}
        return True

    def _has_lost_nothing(self) -> bool:
        return not any(log.cut_in_recovery for log in self.logs.values()) and all(
            key in self.logs and self.logs[key].end_offset >= offset
            for key, offset in self.high_watermarks.items()
        )
