"""What the requests about ACLs share."""

from typing import Any

from floodmark.node.rights import Rights
from floodmark.protocol.acls import Operation
from floodmark.protocol.errors import ErrorCode

DISABLED: dict[str, Any] = {
    "error_code": ErrorCode.SECURITY_DISABLED,
    "error_message": "The cluster has no authorizer: set authorizer.class.name.",
}


def may_alter_cluster(rights: Rights, *_: object) -> ErrorCode:
    return rights.cluster(Operation.ALTER)
