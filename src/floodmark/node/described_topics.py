"""Remembers the long parts of Metadata replies, for which all clients ask after any change."""

from collections.abc import Callable, Hashable, Iterable
from typing import Any

from floodmark.metadata.image import Image
from floodmark.protocol.schema import Element, SharedArray


class DescribedTopics:
    def __init__(self, image: Image) -> None:
        self._image = image
        self._offset = -1
        self._arrays: dict[Hashable, dict[bytes | None, SharedArray[Any]]] = {}

    def array(
        self, variant: Hashable, topic_id: bytes | None, describe: Callable[[], Iterable[Element]]
    ) -> SharedArray[Element]:
        """Return a topic's partitions, or with None all topics, as the image has them now."""
        if self._offset != self._image.end_offset:
            self._offset, self._arrays = self._image.end_offset, {}
        arrays = self._arrays.setdefault(variant, {})
        if topic_id not in arrays:
            arrays[topic_id] = SharedArray(describe())
        return arrays[topic_id]
