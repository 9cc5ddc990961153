"""Opens a log after any kind of stop, reading only the bytes that no checkpoint covers."""

import logging
import re

from floodmark.config.topic import TopicConfig
from floodmark.protocol.batch import HEADER_BYTES, Header, is_intact, read_header
from floodmark.runtime.marks import Mark
from floodmark.runtime.tasks import Tasks, yield_to_loop
from floodmark.runtime.world import World
from floodmark.storage.checkpoint import Checkpoint, read_checkpoint
from floodmark.storage.compaction.history import read_history
from floodmark.storage.compaction.rewrite import finish_rewrites
from floodmark.storage.discarding import DELETED_SUFFIX
from floodmark.storage.epochs import EpochTable
from floodmark.storage.log import Log
from floodmark.storage.log_start import read_log_start
from floodmark.storage.producers import ProducerStates
from floodmark.storage.segment import Segment

logger = logging.getLogger(__name__)

SLICE_BYTES = 256 * 1024
SEGMENT_NAME = re.compile(r"[0-9]{20}\.log")


async def open_log(
    world: World, tasks: Tasks, directory: str, config: TopicConfig, *, urgent: bool = False
) -> Log:
    world.disk.make_directory(directory)
    finish_rewrites(world.disk, directory)
    names = world.disk.names(directory)
    for name in names:
        if name.endswith(DELETED_SUFFIX):
            tasks.start(world.disk.discard(f"{directory}/{name}"))
    log_start = read_log_start(world.disk, directory)
    log = Log(world, tasks, directory, config, urgent=urgent)
    base_offsets = [int(name[:20]) for name in names if SEGMENT_NAME.fullmatch(name)]
    while base_offsets and base_offsets[0] < log_start.base_offset:
        log.remove_files(Segment(world.disk, directory, base_offsets.pop(0)))
    base_offsets = base_offsets or [log_start.base_offset]

    log.start_offset = log.end_offset = log.flushed_offset = log.producers_offset = base_offsets[0]
    if base_offsets[0] == log_start.base_offset:
        log.epochs, log.producers = (
            EpochTable(log_start.epochs),
            ProducerStates(log_start.producers),
        )
    unloaded: Checkpoint | None = None
    for number, base_offset in enumerate(base_offsets):
        if base_offset < log.end_offset:
            # Compaction had merged it into the one before.
            log.remove_files(Segment(world.disk, directory, base_offset))
            continue
        if base_offset != log.end_offset:
            _drop_segments(log, base_offsets[number:])
            break
        if log.segments:
            log.finish_segment()
        segment = log.add_segment(base_offset)
        unloaded = _adopt_checkpoint(log, segment) or unloaded
        if segment.file.size() > segment.size:
            _load_tables(log, unloaded)
            unloaded = None
            await _read_tail(log, segment)
        await yield_to_loop()
    _load_tables(log, unloaded)
    log.start_offset = max(log.start_offset, log_start.start_offset)
    if log.end_offset < log.start_offset:
        log.restart_at(log.start_offset)
    log.cleaned_offset = read_history(log).cleaned_offset
    log.mark_unsynced(log.segments[-1])
    return log


def create_log(world: World, tasks: Tasks, directory: str, config: TopicConfig) -> Log:
    log = Log(world, tasks, directory, config, urgent=False)
    log.add_segment(0)
    return log


def _adopt_checkpoint(log: Log, segment: Segment) -> Checkpoint | None:
    disk = log.world.disk
    checkpoint = read_checkpoint(disk, segment.checkpoint_path)
    if checkpoint is not None and segment.matches(checkpoint.segment):
        segment.adopt(checkpoint.segment)
        if log.flushed_offset == segment.base_offset:
            log.flushed_offset = segment.end_offset
        log.end_offset = log.producers_offset = segment.end_offset
        return checkpoint
    if disk.exists(segment.checkpoint_path):
        disk.remove(segment.checkpoint_path)
        disk.sync_now(log.directory)
    for index in segment.indexes:
        index.adopt(0)
    return None


def _load_tables(log: Log, checkpoint: Checkpoint | None) -> None:
    if checkpoint is not None:
        log.epochs = EpochTable(checkpoint.epochs)
        log.producers = checkpoint.producer_table()


async def _read_tail(log: Log, segment: Segment) -> None:
    """Accept batches for as long as they are whole and in order, and cut off the rest."""
    file_size = segment.file.size()
    while file_size - segment.size >= HEADER_BYTES:
        first = read_header(segment.file.read(segment.size, HEADER_BYTES))
        if first.base_offset != log.end_offset or first.size > file_size - segment.size:
            break
        data = segment.file.read(segment.size, max(first.size, SLICE_BYTES))
        headers = valid_batches(data, log.end_offset, log.epochs.last_epoch)
        if not headers:
            break
        log.note(headers, log.world.clock.wall_milliseconds())
        await yield_to_loop()
    if segment.size < file_size:
        Mark.B3_TORN_TAIL_DROPPED.reach()
        logger.warning(
            "%s: dropping %d bytes that are not whole batches, from offset %d at byte %d",
            *(segment.path, file_size - segment.size, log.end_offset, segment.size),
        )
        segment.file.truncate(segment.size)
        # Later writes must not be able to join up with what lay behind the damage.
        await log.world.disk.sync([segment.path])


def valid_batches(data: bytes | memoryview, end_offset: int, last_epoch: int) -> list[Header]:
    """Return the leading batches that pass their CRC and continue a log.

    The CRC covers neither offset nor epoch, so those are held to the order of the log.
    """
    headers, rest = [], memoryview(data)
    while len(rest) >= HEADER_BYTES:
        header = read_header(rest)
        size = header.size
        if header.base_offset != end_offset or header.leader_epoch < last_epoch:
            break
        if not HEADER_BYTES <= size <= len(rest) or not is_intact(header, rest[:size]):
            break
        headers.append(header)
        end_offset, last_epoch, rest = header.end_offset, header.leader_epoch, rest[size:]
    return headers


def _drop_segments(log: Log, base_offsets: list[int]) -> None:
    logger.warning(
        "%s: dropping %d segments that do not follow offset %d",
        *(log.directory, len(base_offsets), log.end_offset),
    )
    for base_offset in reversed(base_offsets):
        log.remove_files(Segment(log.world.disk, log.directory, base_offset))
    log.world.disk.sync_now(log.directory)
