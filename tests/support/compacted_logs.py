"""A log on a simulated host, written as producers would and compacted on demand."""

from collections import Counter

from floodmark.config.topic import TopicConfig
from floodmark.protocol import batch as batches
from floodmark.protocol.markers import Marker, build_marker
from floodmark.protocol.messages.fetch import AbortedTransaction, PartitionData
from floodmark.sim.contents import committed_records
from floodmark.storage.aborted import aborted_between
from floodmark.storage.compaction.cleaner import compact
from floodmark.storage.recovery import open_log
from tests.support.scenario import stored_batches

DIRECTORY = "/data/orders-0"
DELETE_RETENTION = 100


class CompactedLog:
    def __init__(self, host, **settings):
        usual = {"min_cleanable_dirty_ratio": 0, "delete_retention_ms": DELETE_RETENTION * 1000}
        self.host, self.epoch = host, 0
        self.config = TopicConfig(cleanup_policy=("compact",), **usual | settings)
        self._sequences = Counter()

    async def open(self):
        self.log = await open_log(self.host.world, self.host.tasks, DIRECTORY, self.config)
        return self

    async def reopen(self, power_loss=None):
        await self.host.restart(power_loss)
        await self.open()

    @property
    def now(self):
        return self.host.world.clock.wall_milliseconds()

    @property
    def headers(self):
        return [header for header, _ in stored_batches(self.log)]

    @property
    def stable_offset(self):
        return self.log.producers.stable_offset(self.log.end_offset)

    def append(self, batch):
        header = batches.read_header(batch)
        batches.stamp(header, batch, self.log.end_offset, self.epoch)
        self.log.append([header], batch)
        return header

    def put(self, *pairs, producer=-1, transactional=False, codec=0):
        """Append one batch. A pair is like "key=value", or a key alone for a tombstone."""
        parts = [pair.encode().partition(b"=") for pair in pairs]
        batch = batches.build_batch(
            [value if sign else None for _, sign, value in parts],
            self.now,
            keys=[key for key, _, _ in parts],
            attributes=batches.TRANSACTIONAL * transactional,
            producer_id=producer,
            producer_epoch=min(producer, 0),
            base_sequence=self._sequences[producer] if producer >= 0 else -1,
        )
        self._sequences[producer] += len(pairs)
        records = batch[batches.HEADER_BYTES :]
        return self.append(batches.with_records(batches.read_header(batch), records, codec))

    def end(self, producer, commit):
        self.append(build_marker(Marker(producer, 0, commit, 0), self.now))

    def roll(self):
        if self.log.segments[-1].size:
            self.log.roll()

    def forget_producers(self):
        self.log.producers.expire(self.now + 1)

    async def compact(self, stable=None, memory=2**20, all_in_sync=True):
        stable = self.stable_offset if stable is None else stable
        return await compact(
            self.log,
            self.host.tasks,
            stable,
            memory,
            all_in_sync=lambda: all_in_sync,
            has_room=lambda: True,
        )

    def records(self):
        """Return what a read_committed consumer gets, which must reach the stable offset."""
        offset, stable, records = self.log.start_offset, self.stable_offset, []
        while offset < stable:
            data = memoryview(self.log.read(offset, stable, 300, overshoot=True).read())
            end = max(header.end_offset for header, _ in batches.split_batches(data))
            aborted = [
                AbortedTransaction(producer_id=each.producer_id, first_offset=each.first_offset)
                for each in aborted_between(self.log, offset, end)
            ]
            answer = PartitionData(records=data, aborted_transactions=aborted)
            found, offset = committed_records(answer, offset)
            records += found
        return records

    def pairs(self):
        return [
            b"=".join(part for part in (each.key, each.value) if part is not None).decode()
            for each in self.records()
        ]
