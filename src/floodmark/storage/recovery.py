"""Opens a log after any kind of stop, reading only the bytes that no checkpoint covers."""

import logging
import re
from contextlib import suppress

from floodmark.config.topic import TopicConfig
from floodmark.runtime.tasks import Tasks, yield_to_loop
from floodmark.runtime.world import World
from floodmark.storage.checkpoint import Checkpoint, SegmentSummary, read_checkpoint
from floodmark.storage.compaction.history import read_history
from floodmark.storage.compaction.rewrite import finish_rewrites
from floodmark.storage.discarding import DELETED_SUFFIX
from floodmark.storage.epochs import EpochTable
from floodmark.storage.errors import CorruptLog
from floodmark.storage.log import Log
from floodmark.storage.log_start import drop_if_damaged, read_log_start
from floodmark.storage.producers import ProducerStates
from floodmark.storage.segment import Segment
from floodmark.storage.tail import read_tail

logger = logging.getLogger(__name__)

SEGMENT_NAME = re.compile(r"[0-9]{20}\.log")


async def open_log(
    world: World,
    tasks: Tasks,
    directory: str,
    config: TopicConfig,
    *,
    urgent: bool = False,
    committed: int = 0,
) -> Log:
    world.disk.make_directory(directory)
    finish_rewrites(world.disk, directory)
    names = world.disk.names(directory)
    for name in names:
        if name.endswith(DELETED_SUFFIX):
            tasks.start(world.disk.discard(f"{directory}/{name}"))
    log = Log(world, tasks, directory, config, urgent=urgent)
    log.cut_in_recovery = drop_if_damaged(world.disk, directory)
    log_start = read_log_start(world.disk, directory)
    base_offsets = [int(name[:20]) for name in names if SEGMENT_NAME.fullmatch(name)]
    while base_offsets and base_offsets[0] < log_start.base_offset:
        log.remove_files(Segment(world.disk, directory, base_offsets.pop(0)))
    base_offsets = base_offsets or [log_start.base_offset]

    log.start_offset = log.end_offset = log.flushed_offset = log.producers_offset = base_offsets[0]
    if base_offsets[0] == log_start.base_offset:
        log.epochs = EpochTable(log_start.epochs)
        log.producers = ProducerStates(log_start.producers)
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
            await read_tail(log, segment, None if urgent else committed)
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


def _drop_segments(log: Log, base_offsets: list[int]) -> None:
    logger.warning(
        "%s: dropping %d segments that do not follow offset %d",
        *(log.directory, len(base_offsets), log.end_offset),
    )
    log.cut_in_recovery = True
    for base_offset in reversed(base_offsets):
        log.remove_files(Segment(log.world.disk, log.directory, base_offset))
    log.world.disk.sync_now(log.directory)
