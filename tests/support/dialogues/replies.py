"""Replies as flat tables of fields, without what must differ from one cluster to the next."""

import time

from floodmark.protocol.batch import CONTROL, read_records, split_batches
from floodmark.protocol.codec import fields_of

NOW = time.time_ns() // 10**6
"""Records' timestamps are given, and shown, relative to this."""
UNKNOWN_ID = bytes(range(1, 17))
DRAWN = {"member_id", "leader", "topic_id", "producer_id", "session_id", "cluster_id"}
"""Ids that a cluster draws. They are numbered as they appear, so a mix-up still shows."""
MEASURED = {
    *("port", "log_dir", "total_bytes", "usable_bytes", "finalized_features_epoch"),
    *("log_append_time_ms", "last_timestamp", "transaction_start_time_ms"),
    *("last_fetch_timestamp", "last_caught_up_timestamp", "log_end_offset", "replica_directory_id"),
}
WORDED = {"error_message", "batch_index_error_message", "documentation"}
NAMING = (
    *("api_key", "key", "name", "topic", "topic_name", "resource_type", "resource_name", "feature"),
    *("group_id", "transactional_id", "member_id", "topic_id", "producer_id"),
    *("entity_type", "batch_index"),
    *("user", "mechanism", "pattern_type", "principal", "operation"),
    *("index", "partition", "partition_index", "partition_id"),
)
"""The order of a list's items is free, so they go by these."""
NOTHING = (None, "", -1, bytes(16))


class Flattener:
    def __init__(self, prefix):
        self._prefix = prefix
        self._numbers = {}

    def flatten(self, message, path=""):
        table = {}
        for field in fields_of(type(message)):
            value, place = getattr(message, field.name), f"{path}{field.name}"
            if field.name in WORDED:
                continue
            if field.nested is None or value is None:
                table[place] = self._plain(field.name, value)
            elif isinstance(value, field.nested):
                table |= self.flatten(value, f"{place}.")
            else:
                names = []
                for item in value:
                    name = self._name(item)
                    names.append(name)
                    table |= self.flatten(item, f"{place}[{name}{'+' * (names.count(name) - 1)}].")
                table[place] = sorted(names)
        return table

    def _name(self, item):
        parts = [(name, getattr(item, name, None)) for name in NAMING]
        return ",".join(
            str(self._plain(*part)) for part in parts if part[1] not in (None, "", bytes(16))
        )

    def _plain(self, name, value):
        if name == "records" and value is not None:
            return [self._batch(*each) for each in split_batches(memoryview(value))]
        if (
            name in DRAWN
            and value not in (*NOTHING, UNKNOWN_ID)
            and (name, value) != ("session_id", 0)
        ):
            kind = "member_id" if name == "leader" else name
            numbers = self._numbers.setdefault(kind, {})
            return f"{kind} {numbers.setdefault(value, len(numbers) + 1)}"
        if name == "timestamp" and value > 0:
            return f"{value - NOW:+} ms"
        if name in MEASURED and value not in (*NOTHING, 0):
            return "some"
        if isinstance(value, str):
            return value.replace(self._prefix, "~")
        if isinstance(value, list | tuple):
            return sorted(self._plain(name, each) for each in value)
        return value.replace(self._prefix.encode(), b"~") if isinstance(value, bytes) else value

    def _batch(self, header, batch):
        producer = self._plain("producer_id", header.producer_id), header.producer_epoch
        records = [
            (
                each.offset,
                each.key,
                each.value,
                header.attributes & CONTROL or self._plain("timestamp", each.timestamp),
            )
            for each in read_records(header, batch)
        ]
        return header.leader_epoch, header.attributes, *producer, header.base_sequence, records
