"""Creating and deleting ACLs.

They are metadata records, so every node enforces the same ones, and a change survives any failover.
"""

from ipaddress import ip_network

from floodmark.controller.outcome import Outcome
from floodmark.metadata.features import version_problem
from floodmark.metadata.image import Image
from floodmark.metadata.records import AclCreated, AclDeleted
from floodmark.protocol.acls import (
    CLUSTER_NAME,
    Acl,
    AclFilter,
    Operation,
    Pattern,
    Permission,
    Resource,
)
from floodmark.protocol.errors import ErrorCode
from floodmark.protocol.messages import create_acls, delete_acls

MAX_IN_A_REQUEST = 10_000
UNKNOWN_NUMBER = "A resource type, pattern type, operation or permission is not valid here."


def create(
    image: Image, request: create_acls.CreateAclsRequest
) -> Outcome[create_acls.CreateAclsResponse]:
    results, created = [], dict[Acl, None]()
    for wanted in request.creations:
        try:
            if len(request.creations) > MAX_IN_A_REQUEST:
                raise ValueError(f"One request may create {MAX_IN_A_REQUEST} ACLs at most.")
            created[_checked(image, wanted)] = None
            results.append(create_acls.AclCreationResult(error_message=None))
        except ValueError as error:
            results.append(
                create_acls.AclCreationResult(
                    error_code=ErrorCode.INVALID_REQUEST, error_message=str(error)
                )
            )
    records = [AclCreated(each) for each in created if each not in image.acls]
    return Outcome(create_acls.CreateAclsResponse(results=results), records)


def delete(
    image: Image, request: delete_acls.DeleteAclsRequest
) -> Outcome[delete_acls.DeleteAclsResponse]:
    results, deleted = [], dict[Acl, None]()
    for each in request.filters:
        chosen = AclFilter.of(each)
        result = delete_acls.DeleteAclsFilterResult(error_message=None)
        results.append(result)
        if not chosen.is_valid:
            result.error_code, result.error_message = ErrorCode.INVALID_REQUEST, UNKNOWN_NUMBER
            continue
        found = list(filter(chosen.takes, image.acls))
        deleted |= dict.fromkeys(found)
        result.matching_acls = list(map(_as_match, found))
    return Outcome(
        delete_acls.DeleteAclsResponse(filter_results=results), list(map(AclDeleted, deleted))
    )


def _checked(image: Image, wanted: create_acls.AclCreation) -> Acl:
    try:
        acl = Acl(
            Resource(wanted.resource_type),
            wanted.resource_name,
            Pattern(wanted.resource_pattern_type),
            wanted.principal,
            wanted.host,
            Operation(wanted.operation),
            Permission(wanted.permission_type),
        )
    except ValueError:
        raise ValueError(UNKNOWN_NUMBER) from None
    if not acl.name:
        raise ValueError("A resource's name cannot be empty.")
    if acl.resource == Resource.CLUSTER and acl.name != CLUSTER_NAME:
        raise ValueError(f"The cluster's name is {CLUSTER_NAME}.")
    if ":" not in acl.principal:
        raise ValueError("A principal is written as User:NAME.")
    if "/" in acl.host:
        try:
            ip_network(acl.host)
        except ValueError:
            raise ValueError(
                "A range is written as its first address and a length, such as 10.0.0.0/8."
            ) from None
        if problem := version_problem(image, 2, "Address ranges"):
            raise ValueError(problem)
    return acl


def _as_match(acl: Acl) -> delete_acls.DeleteAclsMatchingAcl:
    return delete_acls.DeleteAclsMatchingAcl(
        error_message=None,
        resource_type=acl.resource,
        resource_name=acl.name,
        pattern_type=acl.pattern,
        principal=acl.principal,
        host=acl.host,
        operation=acl.operation,
        permission_type=acl.permission,
    )
