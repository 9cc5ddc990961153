"""AlterUserScramCredentials. The controller decides."""

from typing import Any

from floodmark.config.sasl import SCRAM_HASHES
from floodmark.network.request_context import RequestContext
from floodmark.node.apis.chain import ApiHandler
from floodmark.node.apis.common.acls import may_alter_cluster
from floodmark.node.apis.common.forwarded import TIMED_OUT
from floodmark.node.authorization import Proceed
from floodmark.node.broker_context import BrokerContext
from floodmark.node.rights import Rights
from floodmark.protocol.errors import ErrorCode
from floodmark.protocol.messages.alter_user_scram_credentials import (
    API,
    AlterUserScramCredentialsRequest,
    AlterUserScramCredentialsResponse,
    AlterUserScramCredentialsResult,
)


async def authorize(rights: Rights, request: Any, proceed: Proceed) -> Any:
    error = may_alter_cluster(rights)
    return (
        _error_response(request, error_code=error, error_message=None)
        if error
        else await proceed(request)
    )


async def handle(
    broker: BrokerContext, request: AlterUserScramCredentialsRequest, _: RequestContext
) -> AlterUserScramCredentialsResponse:
    config = broker.config
    listeners = [config.security.serving(each.name) for each in config.broker_listeners]
    in_the_file = {
        user for each in listeners for name in SCRAM_HASHES for user in each.passwords.get(name, ())
    }
    for each in request.upsertions:
        if each.name in in_the_file:
            message = f"{each.name} is in the nodes' sasl.jaas.config, which wins: change it there."
            return _error_response(
                request, error_code=ErrorCode.UNACCEPTABLE_CREDENTIAL, error_message=message
            )
    return await broker.forwarder.change(API, request) or _error_response(request, **TIMED_OUT)


def _error_response(
    request: AlterUserScramCredentialsRequest, **why: Any
) -> AlterUserScramCredentialsResponse:
    names = [each.name for each in request.deletions] + [each.name for each in request.upsertions]
    results = [AlterUserScramCredentialsResult(user=name, **why) for name in dict.fromkeys(names)]
    return AlterUserScramCredentialsResponse(results=results)


HANDLER = ApiHandler(API, authorize, handle)
