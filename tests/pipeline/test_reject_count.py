"""The count of a job's rejects, which the console shows."""

from floodmark.pipeline.checkpoint.reject_count import note_rejects, rejects_so_far
from floodmark.pipeline.checkpoint.store import Checkpoint, Identity
from floodmark.pipeline.location import LocalLocation


def test_a_batch_counts_once_and_a_place_gets_credit_only_for_its_own(tmp_path):
    checkpoint = Checkpoint.create(LocalLocation(str(tmp_path)), Identity({}, {}))
    note_rejects(checkpoint, 0, 0, "")
    assert rejects_so_far(checkpoint) == ""
    for _ in range(2):
        note_rejects(checkpoint, 1, 1000, "")
    assert rejects_so_far(checkpoint) == "1,000, not kept"
    note_rejects(checkpoint, 2, 1, "topic bad")
    assert rejects_so_far(checkpoint) == "1,001, the latest in topic bad"
