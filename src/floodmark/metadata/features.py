"""The feature levels that clients and tools are told of."""

from collections.abc import Iterable

from floodmark.config.settings import declared
from floodmark.config.topic import TopicConfig
from floodmark.metadata import records
from floodmark.metadata.image import Image
from floodmark.protocol.errors import ApiError, ErrorCode

KAFKA_FEATURES = {
    "metadata.version": 33,
    "eligible.leader.replicas.version": 1,
    "group.version": 1,
    "share.version": 2,
    "transaction.version": 2,
}
"""What a cluster of Apache Kafka 4.4 with the same behaviour would report."""


def finalized_features(image: Image) -> dict[str, int]:
    features = KAFKA_FEATURES | {records.METADATA_VERSION_FEATURE: image.metadata_version}
    if image.metadata_version < 2:
        del features["share.version"]
    return features


def version_problem(image: Image, version: int, what: str) -> str | None:
    """Q15: a node of an older release could not read what this would write."""
    if image.metadata_version >= version:
        return None
    return (
        f"{what} need metadata version {version}: once every node runs this release, run floodmark "
        "upgrade."
    )


def require_version(image: Image, version: int, what: str) -> None:
    if problem := version_problem(image, version, what):
        raise ApiError(ErrorCode.UNSUPPORTED_VERSION, problem)


def require_known_everywhere(image: Image, settings: Iterable[str]) -> None:
    for name in settings:
        if field := declared(TopicConfig).get(name):
            require_version(image, field.metadata.get("version", 1), f"Settings such as {name}")


def supported_features() -> dict[str, tuple[int, int]]:
    own = records.METADATA_VERSIONS[0], records.METADATA_VERSIONS[-1]
    fixed = {name: (level, level) for name, level in KAFKA_FEATURES.items()}
    return fixed | {records.METADATA_VERSION_FEATURE: own}
