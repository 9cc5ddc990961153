"""Writes the records that a share group has given up to its dead-letter topic (C8)."""

from floodmark.config.group import GroupConfig
from floodmark.groups.share.window import Span
from floodmark.metadata.image import Topic
from floodmark.protocol import batch as batches
from floodmark.protocol.compression import Decompressor, run_decompressing
from floodmark.protocol.errors import ApiError, ErrorCode, error_name
from floodmark.protocol.messages import produce
from floodmark.replication.peers import Peers
from floodmark.replication.replica import Replica
from floodmark.runtime.world import Workers

TIMEOUT = 10.0
MAX_RECORDS_AT_ONCE = 100
HEADER_PREFIX = b"__dlq.errors."


class DeadLetters:
    def __init__(self, peers: Peers, workers: Workers, group_id: str, replica: Replica) -> None:
        self._peers, self._workers = peers, workers
        self._group_id, self._replica = group_id, replica

    async def write(self, span: Span, config: GroupConfig) -> range:
        """Write some of the span's first records, and return their offsets."""
        topic, replica = self._topic(config), self._replica
        header, batch = next(batches.split_batches(replica.check(span.start, 1).data))
        offsets = range(
            span.start, min(span.stop, header.end_offset, span.start + MAX_RECORDS_AT_ONCE)
        )

        def read(decompressor: Decompressor) -> list[batches.Record]:
            located = batches.locate_records(
                header, batches.record_bytes(header, batch, decompressor)
            )
            return [record for record, _ in located if record.offset in offsets]

        records = await run_decompressing(self._workers, read)
        most_bytes = replica.host.image.config_of(topic).max_message_bytes
        copies = config.errors_deadletterqueue_copy_record_enable
        while (
            records
            and len(letters := self._batch(records, span, copies)) > most_bytes
            and (copies or records[1:])
        ):
            # One that does not fit even alone is named by its headers.
            copies, records = copies and len(records) > 1, records[: max(len(records) // 2, 1)]
            offsets = range(span.start, records[-1].offset + 1)
        if records:
            await self._send(topic, letters)
        return offsets

    def _topic(self, config: GroupConfig) -> Topic:
        host, name = self._replica.host, config.errors_deadletterqueue_topic_name
        prefix = host.config.errors_deadletterqueue_topic_name_prefix
        topic = host.image.topics_by_name.get(name)
        # Whoever may set a group's settings must not be able to have the brokers write to any
        # topic.
        if not (
            topic
            and name.startswith(prefix)
            and host.image.config_of(topic).errors_deadletterqueue_group_enable
        ):
            message = (
                f"topic {name} must exist, begin with {prefix!r}, and have "
                "errors.deadletterqueue.group.enable=true"
            )
            raise ApiError(ErrorCode.INVALID_CONFIG, message)
        return topic

    def _batch(self, records: list[batches.Record], span: Span, copies: bool) -> memoryview:
        def headers(offset: int) -> list[tuple[bytes, bytes]]:
            facts = {
                b"topic": self._replica.topic_name,
                b"partition": self._replica.key[1],
                b"offset": offset,
                b"group": self._group_id,
                b"delivery.count": span.deliveries,
                b"message": span.cause,
            }
            return [(HEADER_PREFIX + name, str(value).encode()) for name, value in facts.items()]

        return batches.build_batch(
            [each.value if copies else None for each in records],
            self._replica.host.clock.wall_milliseconds(),
            keys=[each.key if copies else None for each in records],
            headers=[headers(each.offset) for each in records],
        )

    async def _send(self, topic: Topic, batch: memoryview) -> None:
        index = self._replica.key[1] % len(topic.partitions)
        data = produce.PartitionProduceData(index=index, records=batch)
        request = produce.ProduceRequest(
            acks=-1,
            timeout_ms=round(1000 * TIMEOUT),
            topic_data=[produce.TopicProduceData(topic_id=topic.topic_id, partition_data=[data])],
        )
        response = await self._peers.ask_leader(
            (topic.topic_id, index), produce.API, request, TIMEOUT
        )
        code = (
            response.responses[0].partition_responses[0].error_code
            if response
            else ErrorCode.REQUEST_TIMED_OUT
        )
        if code:
            raise ApiError(
                ErrorCode.REQUEST_TIMED_OUT,
                f"writing to {topic.name}-{index} failed with {error_name(code)}",
            )
