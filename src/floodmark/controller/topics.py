"""Creating and deleting topics.

A topic appears with all its partitions in one batch, under a new id. So a replica of a deleted
topic is never taken for one of a later topic of that name.
"""

from collections import Counter
from collections.abc import Sequence

from floodmark.config.node import NodeConfig
from floodmark.controller.outcome import Outcome
from floodmark.controller.placement import Placer
from floodmark.controller.settings import check_length
from floodmark.errors import UsageError
from floodmark.metadata.features import require_known_everywhere
from floodmark.metadata.image import Image
from floodmark.metadata.names import METADATA_TOPIC, check_topic_name
from floodmark.metadata.records import (
    MetadataRecord,
    Partition,
    PartitionChanged,
    TopicCreated,
    TopicDeleted,
)
from floodmark.protocol.errors import ApiError, ErrorCode
from floodmark.protocol.ids import new_id
from floodmark.protocol.messages.create_topics import (
    CreatableTopic,
    CreatableTopicConfigs,
    CreatableTopicResult,
    CreateTopicsRequest,
    CreateTopicsResponse,
)
from floodmark.protocol.messages.delete_topics import (
    DeletableTopicResult,
    DeleteTopicsRequest,
    DeleteTopicsResponse,
    DeleteTopicState,
)
from floodmark.protocol.schema import ZERO_ID
from floodmark.runtime.world import Random

USE_DEFAULT = -1
MAX_PARTITIONS_PER_REQUEST = 10_000


def create_topics(
    image: Image, request: CreateTopicsRequest, config: NodeConfig, random: Random
) -> Outcome[CreateTopicsResponse]:
    creation = _Creation(image, config, random)
    mentions = Counter(wanted.name for wanted in request.topics)
    results = []
    for wanted in {wanted.name: wanted for wanted in request.topics}.values():
        try:
            if mentions[wanted.name] > 1:
                raise ApiError(ErrorCode.INVALID_REQUEST, "The request names this topic twice.")
            results.append(creation.add(wanted))
        except ApiError as api_error:
            results.append(
                CreatableTopicResult(
                    name=wanted.name, error_code=api_error.code, error_message=api_error.message
                )
            )
    records = [] if request.validate_only else creation.records
    return Outcome(CreateTopicsResponse(topics=results), records)


class _Creation:
    """The topics of one request, which share a placer, a name space and a limit."""

    def __init__(self, image: Image, config: NodeConfig, random: Random) -> None:
        self.records: list[MetadataRecord] = []
        self._image = image
        self._config = config
        self._random = random
        self._placer = Placer(image)
        self._room = PartitionAllowance(image)
        self._names = {_folded(name): name for name in image.topics_by_name}

    def add(self, wanted: CreatableTopic) -> CreatableTopicResult:
        self._check_name(wanted.name)
        settings = self._settings(wanted)
        assignment = self._assigned(wanted) if wanted.assignments else self._placed(wanted)
        topic_id = new_id(self._random)
        self._room.taken += len(assignment)
        self._names[_folded(wanted.name)] = wanted.name
        self.records.append(TopicCreated(topic_id, wanted.name, settings))
        self.records += new_partitions(self._image, topic_id, 0, assignment)
        described = self._image.setting_layers().describe_topic(settings)
        return CreatableTopicResult(
            name=wanted.name,
            topic_id=topic_id,
            error_message=None,
            num_partitions=len(assignment),
            replication_factor=len(assignment[0]),
            configs=[
                CreatableTopicConfigs(name=each.name, value=each.value, config_source=each.source)
                for each in described
            ],
        )

    def _check_name(self, name: str) -> None:
        check_topic_name(name)
        if name == METADATA_TOPIC:
            raise ApiError(ErrorCode.INVALID_REQUEST, f"The name {name} is reserved.")
        if name in self._image.topics_by_name:
            raise ApiError(ErrorCode.TOPIC_ALREADY_EXISTS, f"Topic '{name}' already exists.")
        if other := self._names.get(_folded(name)):
            message = f"Topic '{name}' collides with '{other}': they differ only in '.' and '_'."
            raise ApiError(ErrorCode.INVALID_TOPIC_EXCEPTION, message)

    def _settings(self, wanted: CreatableTopic) -> dict[str, str]:
        settings = {}
        for each in wanted.configs:
            if each.value is None:
                raise ApiError(ErrorCode.INVALID_CONFIG, f"{each.name} cannot be null.")
            settings[each.name] = each.value
        try:
            for name, value in settings.items():
                check_length(name, value)
            self._image.default_config.with_topic_settings(settings).check_together()
            require_known_everywhere(self._image, settings)
        except UsageError as error:
            raise ApiError(ErrorCode.INVALID_CONFIG, str(error)) from None
        return settings

    def _placed(self, wanted: CreatableTopic) -> list[tuple[int, ...]]:
        partitions, factor = wanted.num_partitions, wanted.replication_factor
        if factor == USE_DEFAULT:
            factor = self._config.default_replication_factor
        if partitions == USE_DEFAULT:
            partitions = self._config.num_partitions
        if factor < 1:
            message = f"The replication factor must be at least 1, not {factor}."
            raise ApiError(ErrorCode.INVALID_REPLICATION_FACTOR, message)
        if partitions < 1:
            message = f"A topic needs at least 1 partition, not {partitions}."
            raise ApiError(ErrorCode.INVALID_PARTITIONS, message)
        self._room.check(partitions)
        return self._placer.place(partitions, factor)

    def _assigned(self, wanted: CreatableTopic) -> list[tuple[int, ...]]:
        if (wanted.num_partitions, wanted.replication_factor) != (USE_DEFAULT, USE_DEFAULT):
            message = "With an assignment, the partition count and replication factor must be -1."
            raise ApiError(ErrorCode.INVALID_REQUEST, message)
        self._room.check(len(wanted.assignments))
        ordered = sorted(wanted.assignments, key=lambda each: each.partition_index)
        if [each.partition_index for each in ordered] != list(range(len(ordered))):
            message = "Partitions must be numbered from 0, without gaps or repeats."
            raise ApiError(ErrorCode.INVALID_REPLICA_ASSIGNMENT, message)
        assignment = [tuple(each.broker_ids) for each in ordered]
        check_assignment(self._image, assignment, len(assignment[0]))
        return assignment


def _folded(name: str) -> str:
    # Kafka's metric names cannot tell these two characters apart, so it refuses such twins.
    return name.replace(".", "_")


class PartitionAllowance:
    """How many more partitions one request may create."""

    def __init__(self, image: Image) -> None:
        self.taken = 0
        self._most, self._present = image.node.max_partitions, image.partition_count()

    def check(self, partitions: int) -> None:
        if self.taken + partitions > MAX_PARTITIONS_PER_REQUEST:
            message = f"One request may create {MAX_PARTITIONS_PER_REQUEST} partitions at most."
            raise ApiError(ErrorCode.POLICY_VIOLATION, message)
        if self._present + self.taken + partitions > self._most:
            message = f"The cluster would have more partitions than max.partitions ({self._most})."
            raise ApiError(ErrorCode.POLICY_VIOLATION, message)


def check_replicas(image: Image, replicas: Sequence[int]) -> None:
    problem = None
    if not replicas:
        problem = "has no replica"
    elif len(set(replicas)) < len(replicas):
        problem = "names a broker twice"
    elif unknown := [each for each in replicas if each not in image.brokers]:
        problem = f"names broker {unknown[0]}, which is not registered"
    if problem:
        message = f"The assignment {list(replicas)} {problem}."
        raise ApiError(ErrorCode.INVALID_REPLICA_ASSIGNMENT, message)


def check_assignment(image: Image, assignment: Sequence[tuple[int, ...]], factor: int) -> None:
    active = image.active_brokers()
    for replicas in assignment:
        check_replicas(image, replicas)
        if len(replicas) != factor:
            message = f"The assignment {list(replicas)} must have {factor} replicas, like the rest."
            raise ApiError(ErrorCode.INVALID_REPLICA_ASSIGNMENT, message)
        if active.isdisjoint(replicas):
            message = f"None of the brokers {list(replicas)} is running."
            raise ApiError(ErrorCode.INVALID_REPLICA_ASSIGNMENT, message)


def new_partitions(
    image: Image, topic_id: bytes, first_index: int, assignment: Sequence[tuple[int, ...]]
) -> list[MetadataRecord]:
    """A new partition starts with its active replicas in sync, and the first leads (E4)."""
    active = image.active_brokers()
    records: list[MetadataRecord] = []
    for index, replicas in enumerate(assignment, first_index):
        isr = tuple(replica for replica in replicas if replica in active)
        records.append(PartitionChanged(topic_id, index, Partition(replicas, isr[0], isr)))
    return records


def delete_topics(
    image: Image, request: DeleteTopicsRequest, config: NodeConfig
) -> Outcome[DeleteTopicsResponse]:
    asked = [*request.topics, *(DeleteTopicState(name=name) for name in request.topic_names)]
    mentions = Counter((each.name, each.topic_id) for each in asked)
    results, deleted = [], dict[bytes, TopicDeleted]()
    for (name, topic_id), count in mentions.items():
        result = DeletableTopicResult(name=name, topic_id=topic_id)
        results.append(result)
        topic = image.topics.get(topic_id) if name is None else image.topics_by_name.get(name)
        if not config.delete_topic_enable:
            result.error_code = ErrorCode.TOPIC_DELETION_DISABLED
        elif count > 1 or (name is None) == (topic_id == ZERO_ID):
            result.error_code = ErrorCode.INVALID_REQUEST
            result.error_message = "Give each topic once, by either its name or its id."
        elif topic is None and name is None:
            result.error_code = ErrorCode.UNKNOWN_TOPIC_ID
        elif topic is None:
            result.error_code = ErrorCode.UNKNOWN_TOPIC_OR_PARTITION
        else:
            result.name, result.topic_id = topic.name, topic.topic_id
            deleted[topic.topic_id] = TopicDeleted(topic.topic_id)
    return Outcome(DeleteTopicsResponse(responses=results), list(deleted.values()))
