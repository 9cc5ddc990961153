"""The rights to see and change the cluster itself."""

from typing import Any

from floodmark.node.access.guards import (
    Needs,
    Proceed,
    each_of,
    on_cluster,
    trimmed,
)
from floodmark.node.access.rights import Rights
from floodmark.node.handlers.elect_leaders import unelected
from floodmark.node.handlers.security import unchanged_users
from floodmark.protocol import private
from floodmark.protocol.acls import Operation, Resource
from floodmark.protocol.errors import ErrorCode
from floodmark.protocol.messages import (
    alter_partition_reassignments,
    alter_user_scram_credentials,
    create_acls,
    delete_acls,
    describe_acls,
    describe_cluster,
    describe_log_dirs,
    describe_quorum,
    describe_user_scram_credentials,
    elect_leaders,
    list_config_resources,
    list_partition_reassignments,
    unregister_broker,
    update_features,
)


def _may_alter(rights: Rights, *_: object) -> ErrorCode:
    return rights.cluster(Operation.ALTER)


def _narrow(rights: Rights, response: describe_cluster.DescribeClusterResponse) -> None:
    offered = response.cluster_authorized_operations
    response.cluster_authorized_operations = rights.narrowed(offered, Resource.CLUSTER)


async def _alter_users(rights: Rights, request: Any, proceed: Proceed) -> Any:
    error = _may_alter(rights)
    return (
        unchanged_users(request, error_code=error, error_message=None)
        if error
        else await proceed(request)
    )


async def _elect(rights: Rights, request: Any, proceed: Proceed) -> Any:
    error = _may_alter(rights)
    return unelected(request, error, None) if error else await proceed(request)


NEEDS: Needs = {
    describe_cluster.API: trimmed(_narrow),
    describe_quorum.API: on_cluster(Operation.DESCRIBE),
    describe_log_dirs.API: on_cluster(Operation.DESCRIBE),
    list_partition_reassignments.API: on_cluster(Operation.DESCRIBE),
    describe_acls.API: on_cluster(Operation.DESCRIBE),
    describe_user_scram_credentials.API: on_cluster(Operation.DESCRIBE),
    private.INSPECT: on_cluster(Operation.DESCRIBE),
    list_config_resources.API: on_cluster(Operation.DESCRIBE_CONFIGS),
    alter_partition_reassignments.API: on_cluster(Operation.ALTER),
    update_features.API: on_cluster(Operation.ALTER),
    unregister_broker.API: on_cluster(Operation.ALTER),
    elect_leaders.API: _elect,
    alter_user_scram_credentials.API: _alter_users,
    create_acls.API: each_of(
        "creations",
        "results",
        _may_alter,
        lambda _, error: create_acls.AclCreationResult(error_code=error, error_message=None),
    ),
    delete_acls.API: each_of(
        "filters",
        "filter_results",
        _may_alter,
        lambda _, error: delete_acls.DeleteAclsFilterResult(error_code=error, error_message=None),
    ),
    private.PROBE: on_cluster(Operation.CLUSTER_ACTION),
}
