"""K6: a round of compaction that something cuts short, at each of its steps in turn."""

import asyncio
from contextlib import closing, suppress
from itertools import count

import pytest

from floodmark.runtime.world import DiskError
from floodmark.sim.contents import last_values
from floodmark.sim.disk import SimulatedDisk, SimulatedFile
from tests.support.compacted_logs import DELETE_RETENTION, DIRECTORY, CompactedLog
from tests.support.hosts import SimulatedHost
from tests.support.simulated_files import files_under

CHANGES = [
    (SimulatedDisk, "rename"),
    (SimulatedDisk, "remove"),
    (SimulatedDisk, "sync"),
    (SimulatedFile, "write"),
]
VALUES = {b"a": b"3", b"c": b"2", b"d": b"1"}


async def dirty_log(host):
    """Its next round merges segments into two, and drops a tombstone."""
    subject = await CompactedLog(host, segment_bytes=700, index_interval_bytes=50).open()
    subject.put("a=1", "b=1"), subject.put("b"), subject.roll()
    await subject.compact()
    await asyncio.sleep(DELETE_RETENTION + 1)
    (
        subject.put("a=2", "c=1"),
        subject.put("d=aborted", producer=7, transactional=True),
        subject.roll(),
    )
    subject.epoch = 1
    subject.end(7, False), subject.put("d=1", producer=7, transactional=True), subject.roll()
    subject.end(7, True), subject.put("c=" + "x" * 400), subject.roll()
    subject.put("c=2", "a=3"), subject.roll()
    await subject.log.flush()
    return subject


def check(subject):
    assert last_values(subject.records()) == VALUES
    assert (subject.log.end_offset, subject.log.epochs.entries) == (12, [(0, 0), (1, 6)])
    assert subject.log.producers.next_due(7) == (0, 2)


def at_every_step(attempt):
    """Return how many steps it took until one attempt ran undisturbed."""
    for step in count():
        with closing(SimulatedHost()) as host:
            host.random.seed(step)
            finished = []
            host.run(attempt(host, step, finished))
        if finished:
            return step
    return None


@pytest.mark.parametrize("power_loss", [None, "total", "torn"])
def test_k6_a_crash_at_any_change_to_the_disk_leaves_the_old_segments_or_the_new(
    monkeypatch, power_loss
):
    async def attempt(host, step, finished):
        subject, changes = await dirty_log(host), count()
        task = asyncio.current_task()

        def dying(change):
            def changed(*arguments, **options):
                # Once dead, the process cannot tidy up either.
                if asyncio.current_task() is task and next(changes) >= step:
                    raise DiskError("the process has ended")
                return change(*arguments, **options)

            return changed

        with monkeypatch.context() as patch, suppress(DiskError):
            for owner, name in CHANGES:
                patch.setattr(owner, name, dying(getattr(owner, name)))
            finished.append(await subject.compact())
        for loss in (power_loss, "total"):
            await subject.reopen(loss)
            check(subject)
        await subject.compact()
        await asyncio.sleep(DELETE_RETENTION + 1)
        await subject.compact()
        assert subject.pairs() == ["d=1", "c=2", "a=3"]
        await asyncio.sleep(1)
        left = files_under(host.drive, DIRECTORY)
        assert not [name for name in left if name.endswith((".cleaning", ".cleaned", ".deleted"))]

    assert at_every_step(attempt) > 40


@pytest.mark.parametrize("change", ["truncation", "deletion"])
def test_k6_a_round_gives_way_to_a_log_that_is_cut_at_either_end_meanwhile(change):
    async def attempt(host, step, finished):
        subject = await dirty_log(host)
        subject.put("e=uncommitted"), subject.roll()
        cleaning = host.tasks.start(subject.compact(stable=12))
        await asyncio.sleep(step / 2000)
        if cleaning.done():
            finished.append(True)
        subject.log.truncate(12) if change == "truncation" else await subject.log.raise_start(7)
        await subject.log.settle()
        await cleaning
        expected = VALUES if change == "truncation" else VALUES | {b"e": b"uncommitted"}
        assert last_values(subject.records()) == expected
        await subject.reopen("torn")
        assert last_values(subject.records()) == expected
        assert subject.log.start_offset == (0 if change == "truncation" else 7)

    assert at_every_step(attempt) > 10
