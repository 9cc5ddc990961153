"""Opens a log after any kind of stop, reading only the bytes that no checkpoint covers."""

import logging
import re
from contextlib import suppress

from floodmark.config.topic import TopicConfig
from floodmark.protocol.batch import CONTROL, HEADER_BYTES, Header, is_intact, read_header
from floodmark.runtime.marks import Mark
from floodmark.runtime.tasks import Tasks, yield_to_loop
from floodmark.runtime.world import World
from floodmark.storage.checkpoint import Checkpoint, SegmentSummary, read_checkpoint
from floodmark.storage.compaction.history import read_history
from floodmark.storage.compaction.rewrite import finish_rewrites
from floodmark.storage.discarding import DELETED_SUFFIX
from floodmark.storage.epochs import EpochTable
from floodmark.storage.errors import CorruptLog
from floodmark.storage.log import Log
from floodmark.storage.log_start import read_log_start
from floodmark.storage.producers import ProducerStates
from floodmark.storage.segment import Segment

logger = logging.getLogger(__name__)

SLICE_BYTES = 256 * 1024
SECTOR_BYTES = 512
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
        is_last = number == len(base_offsets) - 1
        if checkpoint := _adopt_checkpoint(log, segment, is_last=is_last, is_metadata=urgent):
            log.epochs = EpochTable(checkpoint.epochs)
            unloaded = unloaded if checkpoint.partial else checkpoint
        if segment.file.size() > segment.size:
            await _load_producers(log, unloaded)
            unloaded = None
            _resume_indexes(segment)
            await _read_tail(log, segment, keep_rotten=not urgent)
        await yield_to_loop()
    await _load_producers(log, unloaded)
    _resume_indexes(log.segments[-1])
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


def _adopt_checkpoint(
    log: Log, segment: Segment, *, is_last: bool, is_metadata: bool
) -> Checkpoint | None:
    disk = log.world.disk
    checkpoint = read_checkpoint(disk, segment.checkpoint_path)
    if (
        checkpoint is not None
        and segment.has_indexes_of(checkpoint.segment)
        # An older segment that is too short is damaged, which is no reason to drop the later ones.
        and (segment.file.size() >= checkpoint.segment.size or not (is_last or is_metadata))
    ):
        with suppress(CorruptLog):
            segment.adopt(checkpoint.segment)
            # The metadata log has no other time at which its indexes are rebuilt.
            for index in segment.indexes if is_metadata else ():
                index.verify()
            if log.flushed_offset == segment.base_offset:
                log.flushed_offset = segment.end_offset
            log.end_offset = segment.end_offset
            return checkpoint
    if disk.exists(segment.checkpoint_path):
        disk.remove(segment.checkpoint_path)
        disk.sync_now(log.directory)
    segment.adopt(SegmentSummary(0, segment.base_offset, -1, -1, -1, 0, 0, 0))
    return None


def _resume_indexes(segment: Segment) -> None:
    # A damaged index is rebuilt whole, with whatever is added to it meanwhile.
    with suppress(CorruptLog):
        segment.resume_indexes()


async def _load_producers(log: Log, checkpoint: Checkpoint | None) -> None:
    if checkpoint is not None:
        log.producers = checkpoint.producer_table()
        log.producers_offset = checkpoint.segment.end_offset
    # The replica meets the damage again when it starts, and then has it mended.
    with suppress(CorruptLog):
        await log.replay_producers()


async def _read_tail(log: Log, segment: Segment, *, keep_rotten: bool) -> None:
    """Accept batches for as long as they are whole and in order, and cut off the rest."""
    file_size = segment.file.size()
    while file_size - segment.size >= HEADER_BYTES:
        first = read_header(segment.file.read(segment.size, HEADER_BYTES))
        if first.base_offset != log.end_offset or first.size > file_size - segment.size:
            break
        data = segment.file.read(segment.size, max(first.size, SLICE_BYTES))
        headers = valid_batches(data, log.end_offset, log.epochs.last_epoch)
        if not headers and keep_rotten and _has_rotted(log, segment, first):
            headers = [first]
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
        log.cut_in_recovery = True
        # Later writes must not be able to join up with what lay behind the damage.
        await log.world.disk.sync([segment.path])


def _has_rotted(log: Log, segment: Segment, header: Header) -> bool:
    """Tell a batch that was once whole, and so may be committed, from one that a power cut tore.

    A power cut leaves sectors of zeros, or nothing sound behind it.
    """
    if header.attributes & CONTROL or header.size < HEADER_BYTES:
        return False
    end, file = segment.size + header.size, segment.file
    following = read_header(file.read(end, HEADER_BYTES).ljust(HEADER_BYTES, b"\0"))
    if not HEADER_BYTES <= following.size <= file.size() - end:
        return False
    return (
        header.leader_epoch >= log.epochs.last_epoch
        and bool(
            valid_batches(file.read(end, following.size), header.end_offset, header.leader_epoch)
        )
        and bytes(SECTOR_BYTES) not in file.read(segment.size, header.size)
    )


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
    log.cut_in_recovery = True
    for base_offset in reversed(base_offsets):
        log.remove_files(Segment(log.world.disk, log.directory, base_offset))
    log.world.disk.sync_now(log.directory)
