"""Decides, from a checkpoint and the sink's commit marker, where a job goes on."""

from floodmark.errors import FloodmarkError
from floodmark.pipeline.checkpoint.store import AFTER_A_RESTORE, START_OVER, Checkpoint, Identity
from floodmark.pipeline.location import Location
from floodmark.pipeline.sinks.sink import Sink


def recover(
    folder: Location, identity: Identity, sink: Sink, *, new_job: bool
) -> tuple[Checkpoint, int]:
    """Return the job's checkpoint, and the first batch that the sink lacks."""
    checkpoint = Checkpoint.find(folder, with_output(identity, sink))
    if checkpoint is None or not checkpoint.has_batches():
        if not new_job and sink.has_job_at(folder, with_output(identity, sink)):
            raise _written_before(folder, sink)
        sink.create()
        if checkpoint is None or new_job:
            checkpoint = Checkpoint.create(folder, with_output(identity, sink))

    marker = sink.open(checkpoint)
    batch = _first_missing_batch(checkpoint, sink, marker)
    if marker is None or checkpoint.version == 1:
        # From here on, a missing marker means that it was deleted, or that a backup lacked it.
        sink.mark(batch)
        checkpoint.save_identity(with_output(identity, sink))
        for answer in _answers(checkpoint, checkpoint.next_batch()):
            answer.delete()
    return checkpoint, batch


def with_output(identity: Identity, sink: Sink) -> Identity:
    output = sink.identity()
    options, topics = {**identity.options, **output.options}, {**identity.topics, **output.topics}
    return Identity(options, topics, identity.migrate)


def _first_missing_batch(checkpoint: Checkpoint, sink: Sink, marker: int | None) -> int:
    """The marker commits with a batch's rows, and the checkpoint hears of that a moment later."""
    batch = checkpoint.next_batch()
    is_planned = checkpoint.is_planned(batch)
    if marker is None:
        # The marker of a version 1 checkpoint expires by itself.
        is_in_doubt = is_planned or (batch > 0 and checkpoint.version > 1)
        return _as_the_user_says(checkpoint, sink, batch) if is_in_doubt else batch
    if marker == batch or (is_planned and marker == batch + 1):
        return marker
    if marker < batch:
        raise FloodmarkError(
            f"checkpoint {checkpoint} has written {batch:,} batches, but {sink} has only "
            f"{marker:,} of them: it was restored from a backup, or has lost data. "
            f"{AFTER_A_RESTORE}"
        )
    if not checkpoint.has_batches():
        raise _written_before(checkpoint.folder, sink)
    raise FloodmarkError(
        f"{sink} holds {marker:,} batches from checkpoint {checkpoint}, which knows of "
        f"{batch:,}: it is an old copy, and rows would come twice. "
        f"Put the newest copy back. {START_OVER}"
    )


def _written_before(folder: Location, sink: Sink) -> FloodmarkError:
    return FloodmarkError(
        f"checkpoint {folder} is new, but {sink} holds rows from an earlier one. Either that "
        "checkpoint was deleted: put it back, or name a new output. Or another host runs a job of "
        "its own with the same paths: pass --new-job (in Python, new_job=True), which writes all "
        "of this job's input, whatever is there already"
    )


def _answers(checkpoint: Checkpoint, batch: int) -> list[Location]:
    return [checkpoint.folder / f"{word}-{batch}" for word in ("resend", "skip")]


def _as_the_user_says(checkpoint: Checkpoint, sink: Sink, batch: int) -> int:
    resend, skip = _answers(checkpoint, batch)
    is_planned = checkpoint.is_planned(batch)
    if resend.exists() != (is_planned and skip.exists()):
        return batch if resend.exists() else batch + 1
    way_on = f"create the empty file {resend}"
    if is_planned:
        way_on = (
            f"look for batch {batch}, in which the job stopped, at the end of {sink}. If it is "
            f"there, create the empty file {skip}; if not, create {resend}"
        )
    raise FloodmarkError(
        f"the commit marker of checkpoint {checkpoint} is gone. If the cluster was restored from "
        f"a backup, {sink} lacks rows. {AFTER_A_RESTORE}. If only the marker was deleted, "
        f"{way_on}. Then run again"
    )
