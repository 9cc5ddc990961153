"""A partition's log against a list of batches, through truncation, restarts and power loss."""

import asyncio
from bisect import bisect_right
from random import Random

import pytest

from floodmark.config.topic import TopicConfig
from floodmark.protocol.batch import read_header, read_records, stamp
from floodmark.storage.files import write_file
from floodmark.storage.recovery import open_log
from floodmark.storage.timestamps import first_at_or_after, with_largest_timestamp
from tests.support.batches import altered, timed_batch
from tests.support.simulated_files import files_under, log_bytes

DIRECTORY = "/data/orders-0"
FIRST_SEGMENT = f"{DIRECTORY}/{0:020}.log"
PRODUCER = 7


def at_once(coroutine):
    """Small batches need no worker, so the search never waits."""
    with pytest.raises(StopIteration) as stop:
        coroutine.send(None)
    return stop.value.value


class Subject:
    """A log, and the batches that it should hold."""

    def __init__(self, host, **settings):
        self.host, self.batches = host, []
        self.config = TopicConfig(**{"index_interval_bytes": 200, **settings})

    async def open(self):
        self.log = await open_log(self.host.world, self.host.tasks, DIRECTORY, self.config)
        return self

    async def reopen(self, power_loss=None):
        await self.host.restart(power_loss)
        await self.open()

    @property
    def headers(self):
        return [read_header(batch) for batch in self.batches]

    def append(self, *timestamps, epoch=0, size=20):
        offset = self.log.end_offset
        batch = timed_batch(*timestamps or [0], value=self.host.random.randbytes(size))
        batch = altered(batch, producer_id=PRODUCER, producer_epoch=0, base_sequence=offset)
        header = read_header(batch)
        stamp(header, batch, offset, epoch)
        self.log.append([header], batch)
        self.batches.append(bytes(batch))

    def expect_end(self, offset):
        del self.batches[bisect_right([each.end_offset for each in self.headers], offset) :]

    def check(self, random=None):
        log, headers = self.log, self.headers
        assert log_bytes(self.host.drive, DIRECTORY) == b"".join(self.batches)
        assert log.end_offset == (headers[-1].end_offset if headers else 0)
        starts = {each.leader_epoch: each.base_offset for each in reversed(headers)}
        assert log.epochs.entries == sorted(starts.items())
        producer = log.producers.producers.get(PRODUCER)
        window = [each.base_offset for each in producer.batches] if producer else []
        assert window == [each.base_offset for each in headers[-5:]]
        if headers:
            self._check_reads(random or Random(0))
            self._check_times(random or Random(0))

    def _check_reads(self, random):
        log, headers = self.log, self.headers
        for _ in range(10):
            offset, limit = sorted(random.randint(0, log.end_offset) for _ in "12")
            max_bytes, overshoot = random.choice([0, 150, 700, 10**6]), random.random() < 0.5
            # A read ends with its segment.
            later = [each.base_offset for each in log.segments if each.base_offset > offset]
            expected = b""
            for header, batch in zip(headers, self.batches, strict=True):
                if offset < header.end_offset <= min([limit, *later]):
                    if len(expected + batch) > max_bytes and (expected or not overshoot):
                        break
                    expected += batch
            found = log.read(offset, limit, max_bytes, overshoot=overshoot)
            assert (found.read() if found else b"") == expected

    def _check_times(self, random):
        records = [
            record[:2]
            for batch in self.batches
            for record in read_records(read_header(batch), memoryview(batch))
        ]
        latest = max(records, key=lambda record: record[1])
        assert at_once(with_largest_timestamp(self.log)) == latest
        for time in (0, latest[1] + 1, *(random.randint(0, latest[1]) for _ in range(8))):
            expected = next((record for record in records if record[1] >= time), None)
            assert at_once(first_at_or_after(self.log, time)) == expected


@pytest.mark.parametrize("seed", range(30))
async def test_any_history_leaves_the_log_equal_to_its_model(host, seed):
    random, epoch, time = Random(seed), 0, 0
    subject = await Subject(host, segment_bytes=random.choice([1024, 4096, 2**20])).open()
    for _ in range(40):
        log = subject.log
        match random.choice(["append"] * 3 + ["truncate", "flush", "kill", "total", "torn"]):
            case "append":
                epoch += random.random() < 0.3
                for _ in range(random.randint(1, 12)):
                    time += 10
                    times = [time + random.randrange(80) for _ in range(random.randint(1, 3))]
                    subject.append(*times, epoch=epoch, size=random.choice([0, 20, 200]))
            case "truncate":
                offset = random.randint(log.end_offset // 2, log.end_offset)
                log.truncate(offset)
                subject.expect_end(offset)
                await log.settle()
            case "flush":
                await log.flush(checkpoint_interval=1 if random.random() < 0.7 else 2**20)
                assert log.flushed_offset == log.end_offset
            case "kill":
                await subject.reopen()
            case power_loss:
                promised = log.flushed_offset
                await subject.reopen(power_loss)
                assert subject.log.end_offset >= promised
                subject.expect_end(subject.log.end_offset)
        await asyncio.sleep(random.choice([0, 0.002, 0.1]))
        subject.check(random)


async def test_old_batches_are_found_through_indexes_that_are_on_disk(host):
    subject = await Subject(host, index_interval_bytes=0).open()
    for time in range(1500):
        subject.append(time)
    subject.check()
    host.drive.bytes_read = 0
    assert subject.log.read(700, 701, 1000, overshoot=True).read() == subject.batches[700]
    assert at_once(first_at_or_after(subject.log, 700)) == (700, 700)
    # A few pages of each index, which are read whole to be checked.
    assert host.drive.bytes_read < 10_000 < subject.log.size / 10


async def test_b3_a_tail_torn_at_any_byte_is_cut_back_to_whole_batches(host):
    subject = await Subject(host).open()
    for epoch in range(3):
        subject.append(epoch, epoch=epoch)
    batches, whole = list(subject.batches), b"".join(subject.batches)
    for size in range(len(whole)):
        for filler in (b"", b"\xaa" * len(whole)):
            write_file(host.disk, FIRST_SEGMENT, whole[:size] + filler)
            await subject.reopen()
            subject.batches = batches[: size // len(batches[0])]
            subject.check()


@pytest.mark.parametrize("position", [7, 11, 12, 16, 20, 70], ids=lambda each: f"byte {each}")
async def test_b3_recovery_cuts_where_bad_batches_begin_and_drops_later_segments(host, position):
    subject = await Subject(host, segment_bytes=1024).open()
    for _ in range(30):
        subject.append()
    await host.restart()
    spoilt = bytes([subject.batches[2][position] ^ 0xFF])
    # One bad batch among sound ones has rotted, and is kept for a repair.
    for number in (2, 3):
        host.disk.open(FIRST_SEGMENT).write(number * len(subject.batches[0]) + position, spoilt)
    await subject.open()
    subject.expect_end(2)
    subject.append()
    subject.check()


async def flushed_log(host, segment_bytes):
    subject = await Subject(host, segment_bytes=segment_bytes, index_interval_bytes=4096).open()
    for time in range(300):
        subject.append(time, epoch=time // 100, size=10_000)
    await subject.log.flush(checkpoint_interval=1 if segment_bytes < 2**20 else 2**20)
    return subject


@pytest.mark.parametrize("segment_bytes", [500_000, 2**30])
async def test_recovery_reads_only_what_was_not_flushed(host, segment_bytes):
    subject = await flushed_log(host, segment_bytes)
    subject.append(300, epoch=3, size=10_000)
    host.drive.bytes_read = 0
    await subject.reopen()
    assert 10_000 < host.drive.bytes_read < 15_000
    subject.check()


@pytest.mark.parametrize("suffix", [".checkpoint", ".index", ".timeindex"])
@pytest.mark.parametrize("damage", ["missing", "cut short"])
async def test_whatever_lies_beside_a_segment_is_rebuilt_from_it(host, suffix, damage):
    subject = await flushed_log(host, 500_000)
    files = files_under(host.drive, DIRECTORY)
    names = [name for name in files if name.endswith(suffix)]
    assert len(names) > 5
    for name in names[::2]:
        write_file(host.disk, f"{DIRECTORY}/{name}", files[name][:-1])
        if damage == "missing":
            host.disk.remove(f"{DIRECTORY}/{name}")
    await subject.reopen()
    subject.check()


async def test_a_flush_after_a_roll_makes_the_new_file_last_and_nothing_later(host):
    subject = await Subject(host, segment_bytes=1024).open()
    for _ in range(30):
        subject.append()
    await subject.log.flush()
    subject.append()
    await subject.reopen("total")
    subject.expect_end(30)
    assert len(subject.log.segments) == 3
    subject.check()


async def test_a_flush_that_a_truncation_overtakes_vouches_for_no_other_bytes(host):
    subject = await Subject(host).open()
    for _ in range(5):
        subject.append()
    flushing = host.tasks.start(subject.log.flush(checkpoint_interval=1))
    await asyncio.sleep(0)
    subject.log.truncate(1)
    subject.expect_end(1)
    for _ in range(5):
        subject.append(9, epoch=1, size=50)
    await flushing
    promised = subject.log.flushed_offset
    await subject.reopen("total")
    assert subject.log.end_offset >= promised
    subject.expect_end(subject.log.end_offset)
    subject.check()


async def test_segments_roll_at_the_same_batches_however_those_are_grouped(host):
    leader = await Subject(host, segment_bytes=1024, segment_ms=100).open()
    for time in [0] * 15 + [100, 101, 102]:
        leader.append(time)
    follower = await open_log(host.world, host.tasks, "/data/copy-0", leader.config)
    follower.append(leader.headers, memoryview(b"".join(leader.batches)))
    await follower.flush()
    for log in (leader.log, follower):
        assert [segment.base_offset for segment in log.segments] == [0, 11, 16]


async def test_a_log_restarted_at_an_offset_starts_there_after_power_loss(host):
    subject = await Subject(host).open()
    subject.append()
    await subject.log.flush(checkpoint_interval=1)
    subject.log.restart_at(500)
    await subject.log.settle()
    await subject.reopen("total")
    log = subject.log
    assert (log.start_offset, log.end_offset, log.epochs.entries) == (500, 500, [])
    assert not log.producers.producers


async def test_f6_a_truncation_below_the_start_leaves_an_empty_log_there(host):
    subject = await Subject(host).open()
    subject.log.restart_at(500)
    subject.append()
    subject.log.truncate(400)
    await subject.log.settle()
    await subject.reopen("total")
    assert (subject.log.start_offset, subject.log.end_offset) == (400, 400)


async def test_a_truncation_makes_ranges_that_were_handed_out_stale(host):
    subject = await Subject(host).open()
    subject.append()
    found = subject.log.read(0, 1, 1000, overshoot=True)
    subject.append()
    assert not found.stale
    subject.log.truncate(0)
    assert found.stale


async def test_many_producers_are_kept_without_filling_every_checkpoint(host):
    subject = await Subject(host, segment_bytes=4096).open()
    for number in range(2500):
        batch = altered(timed_batch(0), producer_id=number, producer_epoch=0, base_sequence=0)
        stamp(header := read_header(batch), batch, number, 0)
        subject.log.append([header], batch)
    await subject.log.flush()
    files = files_under(host.drive, DIRECTORY)
    checkpoints = sum(len(files[name]) for name in files if name.endswith(".checkpoint"))
    assert checkpoints < len(log_bytes(host.drive, DIRECTORY)) / 10

    def remembered():
        return {key: each.last_offset for key, each in subject.log.producers.producers.items()}

    for start in (0, 2100):
        await subject.log.raise_start(start)
        await subject.reopen("total")
        assert remembered() == {number: number for number in range(2500)}
    subject.log.truncate(2400)
    await subject.log.settle()
    assert remembered() == {number: number for number in range(2400)}
