"""Creating and describing topics."""

from collections.abc import Mapping

from floodmark.client.connections import Connections
from floodmark.client.errors import RetriableError, check_allowed, check_reply
from floodmark.client.metadata import (
    check_writable,
    describe_topic,
)
from floodmark.client.offsets import offsets_at
from floodmark.client.retries import REQUEST_TIMEOUT, with_retries
from floodmark.config.describe import ResourceType
from floodmark.config.settings import INT_MAX
from floodmark.errors import UsageError
from floodmark.protocol.errors import ErrorCode, error_name
from floodmark.protocol.messages import (
    create_partitions,
    create_topics,
    delete_topics,
    describe_configs,
)
from floodmark.protocol.offset_queries import EARLIEST

CHANGE_TIMEOUT_MS = 15_000
CHANGE_TIMEOUT = 40.0
"""Longer than a broker looks for a controller, so that its own answer is heard."""


async def topic_setting(connections: Connections, name: str, setting: str) -> str:
    resource = describe_configs.DescribeConfigsResource(
        resource_type=ResourceType.TOPIC, resource_name=name, configuration_keys=[setting]
    )
    request = describe_configs.DescribeConfigsRequest(resources=[resource])

    async def attempt() -> str:
        reply = await connections.request_anywhere(describe_configs.API, request, REQUEST_TIMEOUT)
        [result] = reply.results
        check_allowed(f"describe the settings of topic {name}", result.error_code)
        if not result.configs:
            raise RetriableError(f"{setting} of topic {name}: {error_name(result.error_code)}")
        return result.configs[0].value or ""

    return await with_retries(attempt, REQUEST_TIMEOUT)


async def create_topic(
    connections: Connections,
    name: str,
    partitions: int | None,
    settings: Mapping[str, str],
    exist_ok: bool,
    timeout: float,
    replication_factor: int | None = None,
) -> None:
    check_writable(name)
    if partitions is not None and not 1 <= partitions <= INT_MAX:
        raise UsageError(f"a topic cannot have {partitions} partitions")
    wanted = create_topics.CreatableTopic(
        name=name,
        num_partitions=partitions or -1,
        replication_factor=replication_factor or -1,
        configs=[
            create_topics.CreatableTopicConfig(name=key, value=settings[key]) for key in settings
        ],
    )
    request = create_topics.CreateTopicsRequest(topics=[wanted], timeout_ms=round(timeout * 1000))
    response = await connections.request_anywhere(
        create_topics.API, request, timeout + REQUEST_TIMEOUT
    )
    [result] = response.topics
    if not (exist_ok and result.error_code == ErrorCode.TOPIC_ALREADY_EXISTS):
        check_reply(f"create topic {name}", result.error_code, result.error_message)

    async def leaders_answer() -> None:
        if (described := await describe_topic(connections, name)) is None:
            raise RetriableError(f"topic {name} has not appeared")
        await offsets_at(connections, name, described, EARLIEST)

    await with_retries(leaders_answer, timeout)


async def grow_topic(connections: Connections, name: str, partitions: int) -> None:
    wanted = create_partitions.CreatePartitionsTopic(name=name, count=partitions, assignments=None)
    request = create_partitions.CreatePartitionsRequest(
        topics=[wanted], timeout_ms=CHANGE_TIMEOUT_MS
    )
    reply = await connections.request_anywhere(create_partitions.API, request, CHANGE_TIMEOUT)
    [result] = reply.results
    check_reply(f"grow topic {name}", result.error_code, result.error_message)


async def delete_topic(connections: Connections, name: str) -> None:
    check_writable(name)
    request = delete_topics.DeleteTopicsRequest(topic_names=[name], timeout_ms=CHANGE_TIMEOUT_MS)
    reply = await connections.request_anywhere(delete_topics.API, request, CHANGE_TIMEOUT, 5)
    [result] = reply.responses
    check_reply(f"delete topic {name}", result.error_code, result.error_message)
