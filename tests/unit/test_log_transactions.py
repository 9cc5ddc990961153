"""What a log knows of transactions after it is cut or reopened."""

import pytest

from floodmark.storage.aborted import aborted_between
from tests.support.compacted_logs import CompactedLog


@pytest.mark.parametrize("rolled", [False, True])
@pytest.mark.parametrize("compacted", [False, True])
async def test_x6_a_transaction_is_open_again_once_its_marker_is_truncated(host, rolled, compacted):
    subject = await CompactedLog(host).open()
    subject.put("k=1"), subject.put("k=2"), subject.roll()
    subject.put("k=3", producer=7, transactional=True)
    if rolled:
        subject.roll()
    subject.end(7, False), subject.roll()
    await subject.log.flush()
    if compacted:
        assert await subject.compact(stable=2)
    subject.log.truncate(3)
    await subject.log.settle()
    assert (subject.stable_offset, aborted_between(subject.log, 0, 4)) == (2, [])
    subject.end(7, True)
    await subject.reopen()
    assert subject.pairs()[-2:] == ["k=2", "k=3"]


@pytest.mark.parametrize("checkpoint", [False, True])
async def test_x6_a_marker_that_may_be_uncommitted_frees_nothing_after_a_restart(host, checkpoint):
    subject = await CompactedLog(host).open()
    subject.put("k=1"), subject.put("k=2", producer=7, transactional=True), subject.put("k=3")
    subject.end(7, True)
    await subject.log.flush(checkpoint_interval=1 if checkpoint else 2**20)
    await subject.reopen("total")
    assert [subject.log.producers.stable_offset(each) for each in (3, 4)] == [1, 4]
