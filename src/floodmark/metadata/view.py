"""A node's image of the committed metadata, for its roles to follow."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeAlias

from floodmark.config.node import NodeConfig
from floodmark.metadata.authorizer import Authorizer
from floodmark.metadata.history import History
from floodmark.metadata.image import Changes, Image
from floodmark.metadata.records import MetadataRecord, decode_record
from floodmark.protocol.batch import Header, read_records, split_batches
from floodmark.runtime.tasks import Signal

Entry: TypeAlias = tuple[Header, MetadataRecord]


def decode_batches(batches: bytes) -> Iterator[Entry]:
    for header, batch in split_batches(batches):
        for each in read_records(header, batch):
            yield header, decode_record(each.value or b"")


class MetadataView:
    def __init__(self, node: NodeConfig) -> None:
        self.image = Image(node)
        self.authorizer = Authorizer(self.image)
        self.history = History()
        self.changed = Signal()
        self.listeners: list[Callable[[Changes], None]] = []

    def apply(self, entries: Iterable[Entry]) -> None:
        """Q11: merge whole committed batches, so that no one sees half of a decision."""
        changes = Changes()
        for header, record in entries:
            if header.base_offset == self.image.end_offset:
                cause = record
            assert header.base_offset <= self.image.end_offset < header.end_offset
            self.history.note(self.image, record, cause, header.max_timestamp)
            self.image.replay(record, changes)
        self._announce(changes)

    def jump_to(self, later: Image) -> None:
        """Q9: anything may have happened between this image and a snapshot's."""
        changes = Changes(settings=True, new_controller=True, credentials=True)
        for image in (self.image, later):
            changes.brokers.update(dict.fromkeys(image.brokers))
            for topic, index, _ in image.all_partitions():
                changes.partitions[topic.topic_id, index] = None
        self.image.become(later)
        self.history = History()
        self._announce(changes)

    def _announce(self, changes: Changes) -> None:
        for listener in self.listeners:
            listener(changes)
        self.changed.notify()
