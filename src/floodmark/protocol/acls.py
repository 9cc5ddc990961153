"""Access rules, in the numbers that Kafka's requests use."""

from enum import IntEnum

from msgspec import Struct

from floodmark.protocol.messages.delete_acls import DeleteAclsFilter
from floodmark.protocol.messages.describe_acls import DescribeAclsRequest

ANY = 1
"""In a filter, for each kind of number."""
WILDCARD, EVERYONE, CLUSTER_NAME = "*", "User:*", "kafka-cluster"


class Resource(IntEnum):
    TOPIC = 2
    GROUP = 3
    CLUSTER = 4
    TRANSACTIONAL_ID = 5
    DELEGATION_TOKEN = 6
    USER = 7


class Operation(IntEnum):
    ALL = 2
    READ = 3
    WRITE = 4
    CREATE = 5
    DELETE = 6
    ALTER = 7
    DESCRIBE = 8
    CLUSTER_ACTION = 9
    DESCRIBE_CONFIGS = 10
    ALTER_CONFIGS = 11
    IDEMPOTENT_WRITE = 12
    CREATE_TOKENS = 13
    DESCRIBE_TOKENS = 14
    TWO_PHASE_COMMIT = 15


def _bits(names: str) -> int:
    return sum(1 << Operation[name] for name in names.split())


# What can be done at all, as replies report it. A guard narrows these to the sender's own.
ALL_TOPIC_OPERATIONS = _bits(
    "READ WRITE CREATE DELETE ALTER DESCRIBE DESCRIBE_CONFIGS ALTER_CONFIGS"
)
ALL_GROUP_OPERATIONS = _bits("READ DELETE DESCRIBE DESCRIBE_CONFIGS ALTER_CONFIGS")
ALL_CLUSTER_OPERATIONS = _bits(
    "CREATE ALTER DESCRIBE CLUSTER_ACTION DESCRIBE_CONFIGS ALTER_CONFIGS IDEMPOTENT_WRITE"
)


class Pattern(IntEnum):
    LITERAL = 3
    PREFIXED = 4


MATCH = 2
"""In a filter: every rule that bears on the name."""


class Permission(IntEnum):
    DENY = 2
    ALLOW = 3


class Acl(Struct, frozen=True, order=True):
    resource: Resource
    name: str
    pattern: Pattern
    principal: str
    host: str
    operation: Operation
    permission: Permission

    def bears_on(self, name: str) -> bool:
        return (
            name.startswith(self.name)
            if self.pattern == Pattern.PREFIXED
            else self.name in (name, WILDCARD)
        )


class AclFilter(Struct, frozen=True):
    resource: int = ANY
    name: str | None = None
    pattern: int = ANY
    principal: str | None = None
    host: str | None = None
    operation: int = ANY
    permission: int = ANY

    @classmethod
    def of(cls, asked: DeleteAclsFilter | DescribeAclsRequest) -> "AclFilter":
        return cls(
            asked.resource_type_filter,
            asked.resource_name_filter,
            asked.pattern_type_filter,
            asked.principal_filter,
            asked.host_filter,
            asked.operation,
            asked.permission_type,
        )

    @property
    def is_valid(self) -> bool:
        return (
            self.resource in (ANY, *Resource)
            and self.pattern in (ANY, MATCH, *Pattern)
            and self.operation in (ANY, *Operation)
            and self.permission in (ANY, *Permission)
        )

    def takes(self, acl: Acl) -> bool:
        return (
            self.resource in (ANY, acl.resource)
            and self.pattern in (ANY, MATCH, acl.pattern)
            and (
                self.name is None
                or (acl.bears_on(self.name) if self.pattern == MATCH else self.name == acl.name)
            )
            and self.principal in (None, acl.principal)
            and self.host in (None, acl.host)
            and self.operation in (ANY, acl.operation)
            and self.permission in (ANY, acl.permission)
        )
