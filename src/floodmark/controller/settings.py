"""Changing the settings of a topic, of a group, of one broker or of all brokers at run time.

A new min.insync.replicas changes the affected partitions in the same batch. Otherwise a leader on
the old minimum could commit past a replica that still counts as eligible (E11).
"""

import re
from collections import Counter
from collections.abc import Sequence
from enum import IntEnum

from msgspec.structs import asdict

from floodmark.config.describe import Described, Kind, ResourceType
from floodmark.config.group import check_group_settings
from floodmark.config.node import DYNAMIC_SETTINGS, NodeConfig
from floodmark.config.settings import declared, text_list
from floodmark.config.topic import BROKER_FORMS, MIN_INSYNC_REPLICAS
from floodmark.controller.outcome import Draft, Outcome
from floodmark.controller.partitions import change
from floodmark.errors import UsageError
from floodmark.metadata.features import require_known_everywhere, require_version
from floodmark.metadata.image import Image
from floodmark.metadata.names import check_topic_name
from floodmark.metadata.records import (
    BrokerSettingsChanged,
    ClusterSettingsChanged,
    GroupSettingsChanged,
    MetadataRecord,
    TopicSettingsChanged,
)
from floodmark.protocol.codec import MAX_STRING_BYTES
from floodmark.protocol.errors import ApiError, ErrorCode
from floodmark.protocol.messages import alter_configs
from floodmark.protocol.messages import incremental_alter_configs as incremental

DECIDED_BY_THE_CONTROLLER = (
    MIN_INSYNC_REPLICAS,
    "unclean.leader.election.enable",
    "unclean.recovery.strategy",
)


class Operation(IntEnum):
    SET = 0
    DELETE = 1
    APPEND = 2
    SUBTRACT = 3


def alter_settings(
    image: Image, request: incremental.IncrementalAlterConfigsRequest, *, replacing: bool = False
) -> Outcome[incremental.IncrementalAlterConfigsResponse]:
    draft, replies = Draft(image), []
    mentions = Counter((each.resource_type, each.resource_name) for each in request.resources)
    for resource in request.resources:
        reply = incremental.AlterConfigsResourceResponse(
            resource_type=resource.resource_type,
            resource_name=resource.resource_name,
            error_message=None,
        )
        replies.append(reply)
        try:
            if mentions[resource.resource_type, resource.resource_name] > 1:
                raise ApiError(ErrorCode.INVALID_REQUEST, "The request names this resource twice.")
            draft.add(_alter(draft.image, resource, replacing))
        except ApiError as api_error:
            reply.error_code, reply.error_message = api_error.code, api_error.message
        except UsageError as error:
            reply.error_code, reply.error_message = ErrorCode.INVALID_CONFIG, str(error)[:1000]
    draft.add(*_follow_minimum(image, draft.image))
    response = incremental.IncrementalAlterConfigsResponse(responses=replies)
    return Outcome(response, () if request.validate_only else draft.records)


def replace_settings(
    image: Image, request: alter_configs.AlterConfigsRequest
) -> Outcome[alter_configs.AlterConfigsResponse]:
    """AlterConfigs: whatever the request does not name goes back to its default."""
    resources = [
        incremental.AlterConfigsResource(
            resource_type=resource.resource_type,
            resource_name=resource.resource_name,
            configs=[
                incremental.AlterableConfig(name=each.name, value=each.value)
                for each in resource.configs
            ],
        )
        for resource in request.resources
    ]
    setting = incremental.IncrementalAlterConfigsRequest(
        resources=resources, validate_only=request.validate_only
    )
    outcome = alter_settings(image, setting, replacing=True)
    replies = [
        alter_configs.AlterConfigsResourceResponse(**asdict(each))
        for each in outcome.reply.responses
    ]
    return Outcome(alter_configs.AlterConfigsResponse(responses=replies), outcome.records)


def _follow_minimum(before: Image, after: Image) -> list[MetadataRecord]:
    """E11: the new partition epoch keeps a leader from acting on the old minimum."""
    active = after.active_brokers()
    return [
        change(after, topic, index, partition, active)
        for topic in after.topics.values()
        if after.config_of(topic).min_insync_replicas
        != before.config_of(before.topics[topic.topic_id]).min_insync_replicas
        for index, partition in enumerate(topic.partitions)
    ]


def _alter(
    image: Image, resource: incremental.AlterConfigsResource, replacing: bool
) -> MetadataRecord:
    name, layers = resource.resource_name, image.setting_layers()

    def edited(current: dict[str, str], described: list[Described]) -> dict[str, str]:
        lists = {each.name: each.value or "" for each in described if each.kind is Kind.LIST}
        settings = _edit({} if replacing else current, resource.configs, lists)
        require_known_everywhere(image, settings)
        return settings

    if resource.resource_type == ResourceType.TOPIC:
        if not name:
            raise ApiError(ErrorCode.INVALID_REQUEST, "Topics have no default resource.")
        check_topic_name(name)
        topic, _ = image.find_partition(name, 0)
        settings = edited(topic.settings, layers.describe_topic(topic.settings))
        image.default_config.with_topic_settings(settings).check_together()
        return TopicSettingsChanged(topic.topic_id, settings)
    if resource.resource_type == ResourceType.GROUP:
        require_version(image, 2, "Group settings")
        if not name:
            raise ApiError(ErrorCode.INVALID_REQUEST, "Groups have no default resource.")
        settings = edited(image.group_settings.get(name, {}), [])
        check_group_settings(image.node_file, settings)
        return GroupSettingsChanged(name, settings)
    if resource.resource_type != ResourceType.BROKER:
        message = f"Resources of type {resource.resource_type} have no settings."
        raise ApiError(ErrorCode.INVALID_REQUEST, message)
    if not name:
        settings = edited(image.settings, layers.describe_broker())
        _check_broker_settings(settings, image.node_file)
        if MIN_INSYNC_REPLICAS not in settings:
            raise UsageError(f"the cluster's {MIN_INSYNC_REPLICAS} can be changed, not removed")
        return ClusterSettingsChanged(settings)
    if not re.fullmatch(r"[0-9]{1,9}", name) or int(name) not in image.brokers:
        raise ApiError(ErrorCode.INVALID_REQUEST, f"No broker has the id {name!r}.")
    settings = edited(image.broker_settings.get(int(name), {}), layers.describe_broker())
    _check_broker_settings(image.settings | settings, image.node_file)
    for setting in DECIDED_BY_THE_CONTROLLER:
        if setting in settings:
            raise UsageError(f"{setting} is set for a topic or the cluster, never for one broker")
    return BrokerSettingsChanged(int(name), settings)


def _edit(
    current: dict[str, str], edits: Sequence[incremental.AlterableConfig], lists: dict[str, str]
) -> dict[str, str]:
    """`lists` has the present values, defaults included, of the settings that are lists."""
    settings = dict(current)
    if len({each.name for each in edits}) < len(edits):
        raise ApiError(ErrorCode.INVALID_REQUEST, "The request names a setting twice.")
    for edit in edits:
        name, operation, value = edit.name, edit.config_operation, edit.value
        if operation == Operation.DELETE:
            settings.pop(name, None)
        elif value is None:
            raise ApiError(ErrorCode.INVALID_REQUEST, f"{name} cannot be null.")
        elif operation == Operation.SET:
            settings[name] = value
        elif operation not in (Operation.APPEND, Operation.SUBTRACT):
            raise ApiError(ErrorCode.INVALID_REQUEST, f"There is no operation {operation}.")
        elif name not in lists:
            raise UsageError(f"{name} is not a list, so nothing can be appended or subtracted")
        else:
            items, given = text_list(lists[name]), dict.fromkeys(text_list(value))
            kept = [each for each in items if operation == Operation.APPEND or each not in given]
            added = given if operation == Operation.APPEND else ()
            settings[name] = ",".join(dict.fromkeys([*kept, *added]))
        check_length(name, settings.get(name, ""))
    return settings


def check_length(name: str, value: str) -> None:
    # Older versions of DescribeConfigs could not carry it.
    if len(value.encode()) > MAX_STRING_BYTES:
        raise UsageError(f"the value of {name} is longer than {MAX_STRING_BYTES} bytes")


def _check_broker_settings(settings: dict[str, str], node: NodeConfig) -> None:
    for name in settings:
        if name not in declared(NodeConfig) and name not in BROKER_FORMS:
            raise UsageError(f"{name} is not a broker setting that Floodmark has")
        if name not in DYNAMIC_SETTINGS:
            message = f"{name} cannot be changed while the cluster runs: edit the node's file."
            raise ApiError(ErrorCode.INVALID_REQUEST, message)
    node.with_dynamic_settings(settings).topic_defaults.check_together()
