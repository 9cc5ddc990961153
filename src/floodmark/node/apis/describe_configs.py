"""DescribeConfigs: the settings of a topic, of a group, of this broker or of all brokers."""

from floodmark.config.describe import Described, ResourceType
from floodmark.metadata.image import Image
from floodmark.metadata.names import check_topic_name
from floodmark.network.request_context import RequestContext
from floodmark.node.apis.chain import ApiHandler
from floodmark.node.apis.common.configs import authorize_resources
from floodmark.node.apis.common.duplicates import limit_duplicates
from floodmark.node.broker_context import MetadataReader
from floodmark.protocol.acls import Operation
from floodmark.protocol.errors import ApiError, ErrorCode
from floodmark.protocol.messages.describe_configs import (
    API,
    DescribeConfigsRequest,
    DescribeConfigsResource,
    DescribeConfigsResourceResult,
    DescribeConfigsResponse,
    DescribeConfigsResult,
    DescribeConfigsSynonym,
)

authorize = authorize_resources(Operation.DESCRIBE_CONFIGS, "results", DescribeConfigsResult)


async def handle(
    node: MetadataReader, request: DescribeConfigsRequest, _: RequestContext
) -> DescribeConfigsResponse:
    results = []
    for resource in limit_duplicates(
        request.resources, lambda each: (each.resource_type, each.resource_name)
    ):
        result = DescribeConfigsResult(
            resource_type=resource.resource_type,
            resource_name=resource.resource_name,
            error_message=None,
        )
        results.append(result)
        try:
            result.configs = [
                _entry(each, request.include_synonyms)
                for each in _describe(node.image, resource)
                if not resource.configuration_keys or each.name in resource.configuration_keys
            ]
        except ApiError as api_error:
            result.error_code, result.error_message = api_error.code, api_error.message
    return DescribeConfigsResponse(results=results)


def _describe(image: Image, resource: DescribeConfigsResource) -> list[Described]:
    name, layers = resource.resource_name, image.setting_layers()
    if resource.resource_type == ResourceType.TOPIC:
        check_topic_name(name)
        return layers.describe_topic(image.find_partition(name, 0)[0].settings)
    if resource.resource_type == ResourceType.GROUP and name:
        return layers.describe_group(image.group_settings.get(name, {}))
    if resource.resource_type != ResourceType.BROKER:
        message = f"Resources of type {resource.resource_type} have no settings."
        raise ApiError(ErrorCode.INVALID_REQUEST, message)
    if name not in ("", str(image.node.node_id)):
        message = f"This is broker {image.node.node_id}: ask broker {name!r} for its own settings."
        raise ApiError(ErrorCode.INVALID_REQUEST, message)
    return layers.describe_broker() if name else layers.describe_cluster()


def _entry(described: Described, with_synonyms: bool) -> DescribeConfigsResourceResult:
    return DescribeConfigsResourceResult(
        name=described.name,
        value=described.value,
        read_only=described.read_only,
        config_source=described.source,
        config_type=described.kind,
        documentation=None,
        synonyms=[
            DescribeConfigsSynonym(name=name, value=value, source=source)
            for name, value, source in described.synonyms
            if with_synonyms and value is not None
        ],
    )


HANDLER = ApiHandler(API, authorize, handle)
