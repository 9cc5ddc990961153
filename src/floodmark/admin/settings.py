"""Reading and changing the settings of topics, groups and brokers."""

from collections.abc import Iterable, Mapping, Sequence

from floodmark.admin.topics import CHANGE_TIMEOUT
from floodmark.client.connections import Connections
from floodmark.client.errors import check_reply
from floodmark.client.retries import REQUEST_TIMEOUT
from floodmark.config.describe import ResourceType, Source
from floodmark.protocol.messages import describe_configs
from floodmark.protocol.messages import incremental_alter_configs as alter

SET, DELETE = 0, 1


async def topic_settings(
    connections: Connections,
    names: Iterable[str],
    wanted: list[str] | None = None,
    *,
    own_only: bool = False,
) -> dict[str, dict[str, str]]:
    """Return each topic's settings. One that is gone, or hidden from us, has none."""
    return {
        result.resource_name: {
            each.name: each.value
            for each in result.configs
            if each.value is not None and (each.config_source == Source.TOPIC or not own_only)
        }
        for result in await _describe(connections, ResourceType.TOPIC, names, wanted)
    }


async def group_setting(
    connections: Connections, names: Iterable[str], wanted: str
) -> dict[str, str | None]:
    """A group whose settings are hidden from us is left out."""
    results = await _describe(connections, ResourceType.GROUP, names, [wanted])
    return {result.resource_name: each.value for result in results for each in result.configs}


async def _describe(
    connections: Connections, kind: ResourceType, names: Iterable[str], wanted: list[str] | None
) -> Sequence[describe_configs.DescribeConfigsResult]:
    resources = [
        describe_configs.DescribeConfigsResource(
            resource_type=kind, resource_name=name, configuration_keys=wanted
        )
        for name in names
    ]
    request = describe_configs.DescribeConfigsRequest(resources=resources)
    return (
        await connections.request_anywhere(describe_configs.API, request, REQUEST_TIMEOUT)
    ).results


async def alter_topic(
    connections: Connections, name: str, changes: Mapping[str, str | None]
) -> None:
    """None takes a setting back to its default."""
    request = _request(ResourceType.TOPIC, name, changes)
    [result] = (await connections.request_anywhere(alter.API, request, CHANGE_TIMEOUT)).responses
    check_reply(f"change topic {name}", result.error_code, result.error_message)


async def alter_group(
    connections: Connections, name: str, changes: Mapping[str, str | None]
) -> None:
    request = _request(ResourceType.GROUP, name, changes)
    [result] = (await connections.request_anywhere(alter.API, request, CHANGE_TIMEOUT)).responses
    check_reply(f"change group {name}", result.error_code, result.error_message)


async def alter_broker(
    connections: Connections, broker_id: int, changes: Mapping[str, str | None]
) -> None:
    request = _request(ResourceType.BROKER, str(broker_id), changes)
    # Apache Kafka has a broker check its own settings.
    if address := connections.brokers.get(broker_id):
        reply = await connections.request_at(address, alter.API, request, CHANGE_TIMEOUT)
    else:
        reply = await connections.request_anywhere(alter.API, request, CHANGE_TIMEOUT)
    [result] = reply.responses
    check_reply(f"change broker {broker_id}", result.error_code, result.error_message)


def _request(
    kind: ResourceType, name: str, changes: Mapping[str, str | None]
) -> alter.IncrementalAlterConfigsRequest:
    configs = [
        alter.AlterableConfig(
            name=setting, config_operation=DELETE if value is None else SET, value=value
        )
        for setting, value in changes.items()
    ]
    resource = alter.AlterConfigsResource(resource_type=kind, resource_name=name, configs=configs)
    return alter.IncrementalAlterConfigsRequest(resources=[resource])
