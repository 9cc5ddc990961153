"""The requests about ACLs and SCRAM users. Changes go to the controller."""

from collections import Counter
from typing import Any

from floodmark.config.sasl import SCRAM_HASHES
from floodmark.controller.acls import UNKNOWN_NUMBER
from floodmark.network.exchange import Exchange
from floodmark.node.context import Context
from floodmark.node.handlers.controller_requests import TIMED_OUT
from floodmark.protocol.acls import AclFilter
from floodmark.protocol.credentials import MECHANISM_CODES
from floodmark.protocol.errors import ErrorCode
from floodmark.protocol.messages import alter_user_scram_credentials as altering
from floodmark.protocol.messages import create_acls, delete_acls, describe_acls
from floodmark.protocol.messages import describe_user_scram_credentials as describing

DISABLED: dict[str, Any] = {
    "error_code": ErrorCode.SECURITY_DISABLED,
    "error_message": "The cluster has no authorizer: set authorizer.class.name.",
}


async def create(
    context: Context, request: create_acls.CreateAclsRequest, _: Exchange
) -> create_acls.CreateAclsResponse:
    enabled = context.config.authorizer_class_name
    if enabled and (response := await context.forwarder.change(create_acls.API, request)):
        return response
    result = create_acls.AclCreationResult(**(TIMED_OUT if enabled else DISABLED))
    return create_acls.CreateAclsResponse(results=[result] * len(request.creations))


async def delete(
    context: Context, request: delete_acls.DeleteAclsRequest, _: Exchange
) -> delete_acls.DeleteAclsResponse:
    enabled = context.config.authorizer_class_name
    if enabled and (response := await context.forwarder.change(delete_acls.API, request)):
        return response
    result = delete_acls.DeleteAclsFilterResult(**(TIMED_OUT if enabled else DISABLED))
    return delete_acls.DeleteAclsResponse(filter_results=[result] * len(request.filters))


async def describe(
    context: Context, request: describe_acls.DescribeAclsRequest, _: Exchange
) -> describe_acls.DescribeAclsResponse:
    if not context.config.authorizer_class_name:
        return describe_acls.DescribeAclsResponse(**DISABLED)
    if not (chosen := AclFilter.of(request)).is_valid:
        return describe_acls.DescribeAclsResponse(
            error_code=ErrorCode.INVALID_REQUEST, error_message=UNKNOWN_NUMBER
        )
    found: dict[tuple[int, str, int], list[describe_acls.AclDescription]] = {}
    for each in filter(chosen.takes, context.image.acls):
        found.setdefault((each.resource, each.name, each.pattern), []).append(
            describe_acls.AclDescription(
                principal=each.principal,
                host=each.host,
                operation=each.operation,
                permission_type=each.permission,
            )
        )
    resources = [
        describe_acls.DescribeAclsResource(
            resource_type=resource, resource_name=name, pattern_type=pattern, acls=acls
        )
        for (resource, name, pattern), acls in found.items()
    ]
    return describe_acls.DescribeAclsResponse(error_message=None, resources=resources)


async def alter_users(
    context: Context, request: altering.AlterUserScramCredentialsRequest, _: Exchange
) -> altering.AlterUserScramCredentialsResponse:
    config = context.config
    listeners = [config.security.serving(each.name) for each in config.broker_listeners]
    in_the_file = {
        user for each in listeners for name in SCRAM_HASHES for user in each.passwords.get(name, ())
    }
    for each in request.upsertions:
        if each.name in in_the_file:
            message = f"{each.name} is in the nodes' sasl.jaas.config, which wins: change it there."
            return unchanged_users(
                request, error_code=ErrorCode.UNACCEPTABLE_CREDENTIAL, error_message=message
            )
    return await context.forwarder.change(altering.API, request) or unchanged_users(
        request, **TIMED_OUT
    )


def unchanged_users(
    request: altering.AlterUserScramCredentialsRequest, **why: Any
) -> altering.AlterUserScramCredentialsResponse:
    names = [each.name for each in request.deletions] + [each.name for each in request.upsertions]
    results = [
        altering.AlterUserScramCredentialsResult(user=name, **why) for name in dict.fromkeys(names)
    ]
    return altering.AlterUserScramCredentialsResponse(results=results)


async def describe_users(
    context: Context, request: describing.DescribeUserScramCredentialsRequest, _: Exchange
) -> describing.DescribeUserScramCredentialsResponse:
    known: dict[str, list[describing.CredentialInfo]] = {}
    for (user, mechanism), each in context.image.credentials.items():
        known.setdefault(user, []).append(
            describing.CredentialInfo(
                mechanism=MECHANISM_CODES[mechanism], iterations=each.iterations
            )
        )
    results = []
    for user, mentions in Counter(
        [each.name for each in request.users or ()] or list(known)
    ).items():
        results.append(result := describing.DescribeUserScramCredentialsResult(user=user))
        if mentions > 1:
            result.error_code, result.error_message = (
                ErrorCode.DUPLICATE_RESOURCE,
                "The request names this user twice.",
            )
        elif user not in known:
            result.error_code, result.error_message = (
                ErrorCode.RESOURCE_NOT_FOUND,
                "There is no such user.",
            )
        else:
            result.credential_infos = known[user]
    return describing.DescribeUserScramCredentialsResponse(results=results)
