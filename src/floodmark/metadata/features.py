"""The feature levels that clients and tools are told of."""

from floodmark.metadata import records
from floodmark.metadata.image import Image

KAFKA_FEATURES = {
    "metadata.version": 33,
    "eligible.leader.replicas.version": 1,
    "group.version": 1,
    "transaction.version": 2,
}
"""What a cluster of Apache Kafka 4.4 with the same behaviour would report."""


def finalized_features(image: Image) -> dict[str, int]:
    return KAFKA_FEATURES | {records.METADATA_VERSION_FEATURE: image.metadata_version}


def supported_features() -> dict[str, tuple[int, int]]:
    own = records.METADATA_VERSIONS[0], records.METADATA_VERSIONS[-1]
    fixed = {name: (level, level) for name, level in KAFKA_FEATURES.items()}
    return fixed | {records.METADATA_VERSION_FEATURE: own}
