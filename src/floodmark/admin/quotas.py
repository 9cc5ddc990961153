"""Listing and changing clients' quotas."""

from collections.abc import Mapping

from floodmark.admin.topics import CHANGE_TIMEOUT
from floodmark.client.connections import Connections
from floodmark.client.errors import check_reply
from floodmark.client.retries import REQUEST_TIMEOUT
from floodmark.protocol.messages import alter_client_quotas as altering
from floodmark.protocol.messages import describe_client_quotas as describing

Entity = Mapping[str, str | None]
"""Names by type. None is the default."""


async def list_quotas(connections: Connections) -> list[tuple[Entity, dict[str, float]]]:
    request = describing.DescribeClientQuotasRequest()
    reply = await connections.request_anywhere(describing.API, request, REQUEST_TIMEOUT)
    check_reply("list the quotas", reply.error_code, reply.error_message)
    found: list[tuple[Entity, dict[str, float]]] = [
        (
            {part.entity_type: part.entity_name for part in each.entity},
            {value.key: value.value for value in each.values},
        )
        for each in reply.entries or ()
    ]
    return sorted(found, key=str)


async def alter_quotas(
    connections: Connections, entity: Entity, changes: Mapping[str, float | None]
) -> None:
    """None takes a quota away."""
    entry = altering.RequestEntryData(
        entity=[
            altering.RequestEntityData(entity_type=kind, entity_name=name)
            for kind, name in entity.items()
        ],
        ops=[
            altering.OpData(key=key, value=value or 0.0, remove=value is None)
            for key, value in changes.items()
        ],
    )
    request = altering.AlterClientQuotasRequest(entries=[entry])
    [result] = (await connections.request_anywhere(altering.API, request, CHANGE_TIMEOUT)).entries
    check_reply("change the quotas", result.error_code, result.error_message)
