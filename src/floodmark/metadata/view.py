"""A node's image of the committed metadata, for its roles to follow."""

from collections.abc import Callable

from floodmark.config.topic import TopicConfig
from floodmark.metadata.image import Changes, Image
from floodmark.metadata.records import decode_record
from floodmark.protocol.batch import read_records, split_batches
from floodmark.runtime.tasks import Signal


class MetadataView:
    def __init__(self, node_defaults: TopicConfig) -> None:
        self.image = Image(node_defaults)
        self.changed = Signal()
        self.listeners: list[Callable[[Changes], None]] = []

    def apply(self, batches: bytes) -> None:
        """Q11: merge whole committed batches, so that no one sees half of a decision."""
        changes = Changes()
        for header, batch in split_batches(batches):
            assert header.base_offset == self.image.end_offset
            for record in read_records(header, batch):
                self.image.replay(decode_record(record.value or b""), changes)
        for listener in self.listeners:
            listener(changes)
        self.changed.notify()
