"""K1-K5 on one log."""

import asyncio
from dataclasses import replace
from random import Random

import cramjam
import pytest
from kafka.record.memory_records import MemoryRecords

from floodmark.protocol.batch import (
    CODEC_MASK,
    CONTROL,
    HEADER_BYTES,
    build_batch,
    is_intact,
    read_header,
    record_bytes,
    with_records,
)
from floodmark.protocol.compression import Codec, Decompressor
from floodmark.sim.contents import last_values
from floodmark.storage.compaction.cleaner import BYTES_PER_KEY, RECORDS_PER_SLICE
from floodmark.storage.compaction.record_filter import RecordFilter
from floodmark.storage.retention import retained_start
from floodmark.storage.timestamps import first_at_or_after
from tests.support.batches import altered, client_batch
from tests.support.compacted_logs import DELETE_RETENTION, DIRECTORY, CompactedLog
from tests.support.scenario import stored_batches
from tests.support.simulated_files import files_under, log_bytes


def shape(subject):
    return [(each.base_offset, each.end_offset, each.count) for each in subject.headers]


def markers(subject):
    return [each.base_offset for each in subject.headers if each.attributes & CONTROL]


async def test_k1_a_record_that_could_be_truncated_supersedes_nothing(host):
    subject = await CompactedLog(host).open()
    for value in "123":
        subject.roll()
        subject.put(f"k={value}")
    await subject.compact(stable=1)
    assert subject.pairs() == ["k=1", "k=2", "k=3"]
    await subject.compact()
    assert subject.pairs() == ["k=2", "k=3"]


async def test_k1_compaction_waits_for_an_open_transaction(host):
    subject = await CompactedLog(host).open()
    subject.put("k=1"), subject.roll()
    subject.put("k=2", producer=7, transactional=True), subject.roll()
    await subject.compact()
    subject.end(7, False)
    assert subject.pairs() == ["k=1"]


async def test_k1_other_work_gets_a_turn_even_inside_one_large_batch(host, monkeypatch):
    subject, keeps_record, slices = await CompactedLog(host).open(), RecordFilter.keeps_record, [0]

    def counted(record_filter, record):
        if not slices[-1]:
            asyncio.get_running_loop().call_soon(slices.append, 0)
        slices[-1] += 1
        return keeps_record(record_filter, record)

    monkeypatch.setattr(RecordFilter, "keeps_record", counted)
    subject.put(*["k=v"] * 3 * RECORDS_PER_SLICE), subject.roll()
    await subject.compact()
    assert (sum(slices), max(slices)) == (3 * RECORDS_PER_SLICE, RECORDS_PER_SLICE)


async def test_k2_each_key_keeps_its_last_committed_record(host):
    subject, long = await CompactedLog(host).open(), "x" * 40
    subject.put("a=1", "b=1", "c=1", f"{long}1=1", f"{long}2=1", "=1")
    subject.put("a=aborted", producer=7, transactional=True)
    subject.put("b=2", producer=8, transactional=True)
    subject.put("c=", f"{long}1=2", "=2"), subject.roll()
    subject.end(7, False), subject.end(8, True)
    await subject.compact()
    assert subject.pairs() == ["a=1", f"{long}2=1", "b=2", "c=", f"{long}1=2", "=2"]
    assert b"aborted" not in log_bytes(host.drive, DIRECTORY)


async def test_k2_a_round_that_stops_inside_a_segment_revives_no_aborted_record(host):
    subject = await CompactedLog(host).open()
    for number in range(4):
        subject.put(f"{number}=old"), subject.put(f"{number}=new")
        subject.put(f"{number}=aborted", producer=7, transactional=True), subject.end(7, False)
    subject.roll()
    rounds = 0
    while await subject.compact(memory=2 * BYTES_PER_KEY):
        rounds += 1
        await subject.reopen()
        assert set(last_values(subject.records()).values()) == {b"new"}
    assert rounds > 1
    assert subject.pairs() == [f"{number}=new" for number in range(4)]


@pytest.mark.parametrize("codec", list(Codec))
async def test_k2_a_thinned_batch_keeps_its_codec_and_all_of_each_record(host, codec):
    subject = await CompactedLog(host).open()
    written = [
        (100 + n, key, b"%d" % n, [("h", b"%d" % n)])
        for n, key in enumerate([b"a", b"b", b"a", b"c"])
    ]
    batch = client_batch(written)
    subject.append(with_records(read_header(batch), batch[HEADER_BYTES:], codec))
    subject.put("c=last"), subject.roll()
    await subject.compact()
    header, batch = stored_batches(subject.log)[0]
    assert is_intact(header, batch) and header.attributes & CODEC_MASK == codec
    plain = with_records(header, record_bytes(header, batch, Decompressor()), Codec.NONE)
    thinned = MemoryRecords(bytes(plain)).next_batch()
    found = [
        (each.offset, (each.timestamp, each.key, each.value, each.headers)) for each in thinned
    ]
    assert found == [(1, written[1]), (2, written[2])]
    assert shape(subject)[0] == (0, 4, 2)
    assert [(await first_at_or_after(subject.log, time)).offset for time in (0, 102, 103)] == [
        1,
        2,
        4,
    ]


async def test_k2_a_deleted_value_goes_even_if_its_batch_is_no_smaller_without_it(host):
    def as_librdkafka_sends(size):
        # Its snappy has no framing, and ours has: so a batch can lose a record and no bytes.
        batch = build_batch([b"1", Random(0).randbytes(size)], 0, keys=[b"a", b"b"])
        raw = cramjam.snappy.compress_raw(batch[HEADER_BYTES:])
        return altered(batch, bytes(raw), attributes=Codec.SNAPPY)

    thinned = build_batch([b"1"], 0, keys=[b"a"])
    size = len(with_records(read_header(thinned), thinned[HEADER_BYTES:], Codec.SNAPPY))
    subject = await CompactedLog(host, segment_bytes=size).open()
    subject.append(next(each for each in map(as_librdkafka_sends, range(30)) if len(each) == size))
    subject.put("b"), subject.roll()
    await subject.compact()
    await asyncio.sleep(DELETE_RETENTION + 1)
    await subject.compact()
    assert [each.key for each in subject.records()] == [b"a"]


async def test_k3_fillers_leave_no_gap_and_each_epoch_keeps_its_start(host):
    subject = await CompactedLog(host).open()
    for subject.epoch in (0, 0, 2, 2, 5, 5):
        subject.put("k=old", "k=new"), subject.roll()
    await subject.compact()
    assert shape(subject) == [(0, 4, 0), (4, 8, 0), (8, 10, 0), (10, 12, 1)]
    assert [subject.log.skip_empty_batches(offset, 12) for offset in (0, 5, 11)] == [10, 10, 11]
    await subject.log.flush()
    for name in files_under(host.drive, DIRECTORY):
        if not name.endswith(".log"):
            host.disk.remove(f"{DIRECTORY}/{name}")
    await subject.reopen()
    assert (subject.log.epochs.entries, subject.pairs()) == ([(0, 0), (2, 4), (5, 8)], ["k=new"])


async def test_k4_a_live_producers_last_batches_stay_until_it_expires(host):
    subject = await CompactedLog(host).open()
    sent = [subject.put("k=old", "k=older", producer=7) for _ in range(7)]
    subject.put("k=1"), subject.roll()
    await subject.compact()
    assert shape(subject) == [(0, 4, 0), *((n, n + 2, 0) for n in range(4, 14, 2)), (14, 15, 1)]
    await subject.reopen("total")
    assert [subject.log.producers.check(each).base_offset for each in sent[2:]] == [4, 6, 8, 10, 12]
    subject.forget_producers()
    subject.put("k=2"), subject.roll()
    await subject.compact()
    assert shape(subject) == [(0, 15, 0), (15, 16, 1)]


async def test_k4_k5_a_marker_goes_only_after_the_last_record_of_its_transaction(host):
    subject = await CompactedLog(host).open()
    subject.put("a=1", producer=7, transactional=True), subject.end(7, True)
    subject.put("b=1", producer=7, transactional=True), subject.end(7, False)
    subject.forget_producers(), subject.roll()
    await subject.compact()
    assert markers(subject) == [1, 3]
    await asyncio.sleep(DELETE_RETENTION + 1)
    await subject.compact()
    assert (markers(subject), subject.pairs()) == ([1], ["a=1"])
    subject.put("a=2"), subject.roll()
    await subject.compact()
    assert shape(subject) == [(0, 4, 0), (4, 5, 1)]


async def test_k5_a_tombstone_ages_from_its_first_compaction_and_needs_every_replica(host):
    subject = await CompactedLog(host).open()
    subject.put("k=1"), subject.put("k"), subject.roll()
    await asyncio.sleep(2 * DELETE_RETENTION)
    await subject.compact()
    await asyncio.sleep(DELETE_RETENTION - 1)
    subject.put("other=1"), subject.roll()
    await subject.compact()
    assert subject.pairs() == ["k", "other=1"]
    await subject.reopen()
    await asyncio.sleep(2)
    subject.put("other=2"), subject.roll()
    await subject.compact(all_in_sync=False)
    assert subject.pairs() == ["k", "other=2"]
    await subject.compact()
    assert subject.pairs() == ["other=2"]
    assert not await subject.compact()


async def test_k5_a_round_that_ends_early_does_not_forget_the_tombstones_behind_it(host):
    subject = await CompactedLog(host, segment_bytes=100).open()
    subject.put("a"), subject.roll()
    await subject.compact()
    await asyncio.sleep(DELETE_RETENTION / 2)
    subject.put("b"), subject.roll()
    await subject.compact()
    await asyncio.sleep(DELETE_RETENTION / 2 + 1)
    # After a restart, the high watermark can be lower than it was.
    await subject.compact(stable=1)
    assert subject.pairs() == ["b"]
    await asyncio.sleep(DELETE_RETENTION)
    await subject.compact()
    assert subject.pairs() == []


@pytest.mark.parametrize("seed", range(20))
async def test_k2_k3_a_log_agrees_with_a_model_whatever_happens_between_rounds(host, seed):
    random = Random(seed)
    subject = await CompactedLog(host, segment_bytes=random.choice([200, 600, 5000])).open()
    written, pending = {}, {}

    def check():
        stable, found, headers = subject.stable_offset, subject.records(), subject.headers
        assert stable == min(
            (min(each) for each in pending.values()), default=subject.log.end_offset
        )
        assert all(written.get(each.offset) == (each.key, each.value) for each in found)
        last = dict(written[offset] for offset in sorted(written) if offset < stable)
        assert last_values(found) == {key: value for key, value in last.items() if value}
        assert [each.base_offset for each in headers] == [
            0,
            *(each.end_offset for each in headers),
        ][:-1]

    def end(producer, commit):
        subject.end(producer, commit)
        records = pending.pop(producer)
        written.update(records if commit else {})

    for step in range(120):
        action = random.choice("wwwwwteecccrsxk")
        if action in "wt":
            producer = random.choice([7, 8] if action == "t" else [-1, 1])
            keys = random.choices("abcdef", k=random.randint(1, 3))
            pairs = [(key, str(step) if random.random() < 0.8 else None) for key in keys]
            texts = [f"{key}={value}" if value else key for key, value in pairs]
            codec = random.choice(list(Codec))
            header = subject.put(
                *texts, producer=producer, transactional=action == "t", codec=codec
            )
            records = pending.setdefault(producer, {}) if action == "t" else written
            for offset, (key, value) in enumerate(pairs, header.base_offset):
                records[offset] = key.encode(), value and value.encode()
        elif action == "e" and pending:
            end(random.choice(list(pending)), random.random() < 0.5)
        elif action == "c":
            await subject.compact(memory=random.choice([2, 100]) * BYTES_PER_KEY)
            check()
        elif action == "r":
            subject.roll()
            subject.epoch += 1
        elif action == "s":
            await asyncio.sleep(DELETE_RETENTION * 0.6)
        elif action == "x":
            subject.forget_producers()
        elif action == "k":
            await subject.log.flush()
            await subject.reopen(random.choice([None, "torn", "total"]))
            check()
    for producer in list(pending):
        end(producer, True)
    subject.roll()
    for _ in range(2):
        await subject.compact()
        await asyncio.sleep(DELETE_RETENTION + 1)
    check()
    assert len(subject.records()) == len(last_values(subject.records()))


async def test_a_segment_that_compaction_emptied_neither_delays_nor_hastens_retention(host):
    subject = await CompactedLog(host, segment_bytes=100).open()
    subject.config = replace(
        subject.config, cleanup_policy=("compact", "delete"), retention_ms=10_000
    )
    subject.put("k=1", producer=7), subject.put("k=2"), subject.roll()
    await subject.compact()
    await asyncio.sleep(9)
    await subject.reopen()
    assert [each.max_timestamp >= 0 for each in subject.log.segments] == [False, True, False]
    assert [retained_start(subject.log, 2, subject.now + later) for later in (0, 2000)] == [0, 2]
