"""The sink's second stage, in a task: record batches into the driver's open transaction."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import pyarrow
from pyspark import TaskContext

from floodmark.admin.admin_client import Admin
from floodmark.client.errors import BrokerError
from floodmark.client.partition_writer import PartitionWriter
from floodmark.client.transactions import ProducerIdAndEpoch
from floodmark.errors import FloodmarkError
from floodmark.protocol.batch import read_header, seal
from floodmark.protocol.errors import ErrorCode

SENT = "rows BIGINT"
# The next transaction would meet these again.
_FAULTS_OF_RECORDS = {
    ErrorCode.CORRUPT_MESSAGE,
    ErrorCode.INVALID_RECORD,
    ErrorCode.INVALID_TIMESTAMP,
    ErrorCode.MESSAGE_TOO_LARGE,
    ErrorCode.RECORD_LIST_TOO_LARGE,
}
_SEQUENCES = 2**31


@dataclass(frozen=True, slots=True)
class Sender:
    """Takes the columns `partition` and `batch`. No other task may have these partitions."""

    servers: str
    topic: str
    producer: ProducerIdAndEpoch
    timeout: float

    def __call__(self, tables: Iterable[Any]) -> Iterator[Any]:
        context = TaskContext.get()
        if context is not None and context.attemptNumber():
            # Its sequences would start again, and a broker drops what it takes for a repeat.
            raise RuntimeError("a task that sends was started twice in one transaction")
        rows: dict[int, int] = defaultdict(int)
        writers: dict[int, PartitionWriter] = {}
        with Admin(self.servers) as admin:
            for table in tables:
                stamped = self._stamp(table, rows)
                for index in stamped.keys() - writers.keys():
                    writers[index] = PartitionWriter(
                        admin.connections,
                        self.topic,
                        index,
                        self.timeout,
                        self.producer.transactional_id,
                    )
                admin.run(_write_all({writers[index]: stamped[index] for index in stamped}))
        yield pyarrow.record_batch([pyarrow.array([sum(rows.values())])], names=["rows"])

    def _stamp(self, table: Any, rows: dict[int, int]) -> dict[int, list[memoryview]]:
        stamped = defaultdict(list)
        for index, cell in zip(table["partition"].to_pylist(), table["batch"], strict=True):
            batch = memoryview(bytearray(cell.as_buffer()))
            header = read_header(batch)
            header.producer_id, header.producer_epoch = self.producer.id, self.producer.epoch
            header.base_sequence = rows[index] % _SEQUENCES
            seal(header, batch)
            rows[index] += header.count
            stamped[index].append(batch)
        return stamped


async def _write_all(work: dict[PartitionWriter, list[memoryview]]) -> None:
    tasks = [asyncio.ensure_future(writer.write(batches)) for writer, batches in work.items()]
    try:
        await asyncio.gather(*tasks)
    except BrokerError as error:
        if error.code in _FAULTS_OF_RECORDS:
            raise FloodmarkError(str(error)) from None
        raise
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
