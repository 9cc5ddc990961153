"""What lies ahead of a reader's position in a topic, and what it can never read."""

import time
from collections.abc import Sequence

from floodmark.admin.admin_client import Admin
from floodmark.client import transactions
from floodmark.errors import FloodmarkError, warn
from floodmark.pipeline.checkpoint.store import AFTER_A_RESTORE
from floodmark.pipeline.topic import Topic

# Long enough for a live transaction to end, or a new leader to learn its high watermark.
SETTLING_SECONDS = 5.0
_POLL_SECONDS = 0.05


def unread(topic: Topic, positions: Sequence[int], *, accept_loss: bool) -> list[range]:
    """Return the committed offsets after `positions`. Newer partitions are read from the start."""
    held = check_reached(topic, positions)
    for index, (position, span) in enumerate(zip(positions, held, strict=False)):
        if position < span.start:
            loss = (
                f"offsets {position:,} to {span.start - 1:,} of {topic.name}-{index} were deleted, "
                "by retention or by request, before this job read them"
            )
            if not accept_loss:
                raise FloodmarkError(
                    f"{loss}. To go on without them, pass --accept-data-loss "
                    "(in Python, the option failOnDataLoss=false)"
                )
            warn(loss)
        held[index] = range(max(position, span.start), span.stop)
    return held


def check_reached(topic: Topic, positions: Sequence[int]) -> list[range]:
    """Return the committed offsets, which must reach as far as the job has come."""
    deadline = time.monotonic() + SETTLING_SECONDS
    while problem := _behind(topic, positions, held := topic.offsets()):
        if time.monotonic() > deadline:
            raise FloodmarkError(
                f"{problem}: the cluster was restored from a backup, or has lost records. "
                f"{AFTER_A_RESTORE}"
            )
        time.sleep(_POLL_SECONDS)
    return held


def _behind(topic: Topic, positions: Sequence[int], held: Sequence[range]) -> str | None:
    if len(held) < len(positions):
        return f"topic {topic.name} had {len(positions)} partitions, and now has {len(held)}"
    for index, (position, span) in enumerate(zip(positions, held, strict=False)):
        if position > span.stop:
            return (
                f"this job has read {topic.name}-{index} up to offset {position:,}, "
                f"but it now ends at {span.stop:,}"
            )
    return None


def held_back(topic: Topic) -> str | None:
    """Wait for the transactions that are open now. Describe one that stays open."""
    ends = [span.stop for span in topic.offsets(committed=False)]
    deadline = time.monotonic() + SETTLING_SECONDS
    while True:
        stops = zip((span.stop for span in topic.offsets()), ends, strict=False)
        blocked = [(index, stop, end) for index, (stop, end) in enumerate(stops) if stop < end]
        if not blocked:
            return None
        if time.monotonic() > deadline:
            break
        time.sleep(_POLL_SECONDS)

    index, stop, end = blocked[0]
    with Admin(topic.servers) as admin:
        owner = admin.run(transactions.oldest_open(admin.connections, topic.name, index))
    whose = "" if owner is None else f" of transactional id {owner!r}"
    return (
        f"an open transaction{whose} holds back offsets {stop:,} to {end - 1:,} of "
        f"{topic.name}-{index}. Run again when it has ended: its job commits it, a restart of that "
        "job aborts it, or it times out"
    )


def up_to(ranges: Sequence[range], ends: Sequence[int]) -> list[range]:
    """Cut the ranges at these ends. Nothing is left of a partition that has no end."""
    stops = [*ends, *[0] * len(ranges)]
    return [
        range(span.start, max(span.start, stop)) for span, stop in zip(ranges, stops, strict=False)
    ]
