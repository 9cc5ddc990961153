"""Counts the bad and late records that a job has set aside in all its runs, for the console."""

from floodmark.pipeline.checkpoint.store import REJECT_COUNT, Checkpoint


def note_rejects(checkpoint: Checkpoint, batch: int, count: int, place: str) -> None:
    """Call before the batch is committed. If it is written again, its count is replaced."""
    known = checkpoint.load(REJECT_COUNT)
    is_repeated = known.get("batch") == batch
    if count or is_repeated:
        before = known.get("before" if is_repeated else "total", 0)
        totals = {"before": before, "total": before + count}
        has_moved = bool(before) and (known["has_moved"] or known["place"] != place)
        places = {"place": place, "has_moved": has_moved}
        checkpoint.save(REJECT_COUNT, {"batch": batch, **places, **totals})


def rejects_so_far(checkpoint: Checkpoint) -> str:
    known = checkpoint.load(REJECT_COUNT)
    if not known.get("total"):
        return ""
    where = f"in {known['place']}" if known["place"] else "not kept"
    return f"{known['total']:,}, {'the latest ' if known['has_moved'] else ''}{where}"
