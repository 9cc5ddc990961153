"""Decides, from a checkpoint and the marker in the cluster, where a job goes on."""

from floodmark.errors import FloodmarkError
from floodmark.pipeline.checkpoint.store import START_OVER, Checkpoint
from floodmark.pipeline.location import Location


def first_missing_batch(checkpoint: Checkpoint, topic: str, marker: int | None) -> int:
    """The marker commits with a batch's rows, and the checkpoint hears of that a moment later."""
    batch = checkpoint.next_batch()
    is_planned = checkpoint.is_planned(batch)
    if marker is None:
        return _as_the_user_says(checkpoint, topic, batch) if is_planned else batch
    if marker == batch or (is_planned and marker == batch + 1):
        return marker
    if marker < batch:
        raise FloodmarkError(
            f"checkpoint {checkpoint} has sent {batch:,} batches, but topic {topic} has only "
            f"{marker:,} of them: the cluster has lost data. {START_OVER}"
        )
    raise FloodmarkError(
        f"topic {topic} holds {marker:,} batches from checkpoint {checkpoint}, which knows of "
        f"{batch:,}: it was deleted, or is an old copy, and rows would come twice. "
        f"Put the newest copy back. {START_OVER}"
    )


def forget_answer(checkpoint: Checkpoint) -> None:
    """The next try at this batch may end otherwise."""
    for answer in _answers(checkpoint, checkpoint.next_batch()):
        answer.delete()


def _answers(checkpoint: Checkpoint, batch: int) -> list[Location]:
    return [checkpoint.folder / f"{word}-{batch}" for word in ("resend", "skip")]


def _as_the_user_says(checkpoint: Checkpoint, topic: str, batch: int) -> int:
    resend, skip = _answers(checkpoint, batch)
    if resend.exists() != skip.exists():
        return batch if resend.exists() else batch + 1
    raise FloodmarkError(
        f"the job stopped during batch {batch}, and the cluster's note of whether that batch "
        f"arrived has expired (offsets.retention.minutes). Look at the end of topic {topic}. "
        f"If the batch is there, create the empty file {skip}; if not, create {resend}. "
        "Then run again"
    )
