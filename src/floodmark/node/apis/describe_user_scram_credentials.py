"""DescribeUserScramCredentials: each user's mechanisms, and no secret."""

from collections import Counter

from floodmark.network.request_context import RequestContext
from floodmark.node.apis.chain import ApiHandler
from floodmark.node.authorization import authorize_cluster
from floodmark.node.broker_context import MetadataReader
from floodmark.protocol.acls import Operation
from floodmark.protocol.credentials import MECHANISM_CODES
from floodmark.protocol.errors import ErrorCode
from floodmark.protocol.messages.describe_user_scram_credentials import (
    API,
    CredentialInfo,
    DescribeUserScramCredentialsRequest,
    DescribeUserScramCredentialsResponse,
    DescribeUserScramCredentialsResult,
)

authorize = authorize_cluster(Operation.DESCRIBE)


async def handle(
    node: MetadataReader, request: DescribeUserScramCredentialsRequest, _: RequestContext
) -> DescribeUserScramCredentialsResponse:
    known: dict[str, list[CredentialInfo]] = {}
    for (user, mechanism), each in node.image.credentials.items():
        known.setdefault(user, []).append(
            CredentialInfo(mechanism=MECHANISM_CODES[mechanism], iterations=each.iterations)
        )
    results = []
    for user, mentions in Counter(
        [each.name for each in request.users or ()] or list(known)
    ).items():
        results.append(result := DescribeUserScramCredentialsResult(user=user))
        if mentions > 1:
            result.error_code = ErrorCode.DUPLICATE_RESOURCE
            result.error_message = "The request names this user twice."
        elif user not in known:
            result.error_code = ErrorCode.RESOURCE_NOT_FOUND
            result.error_message = "There is no such user."
        else:
            result.credential_infos = known[user]
    return DescribeUserScramCredentialsResponse(results=results)


HANDLER = ApiHandler(API, authorize, handle)
