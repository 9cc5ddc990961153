"""Decides who may do what, as Kafka's standard authorizer does."""

from functools import lru_cache
from ipaddress import IPv6Address, ip_address, ip_network

from floodmark.metadata.image import Image
from floodmark.protocol.acls import (
    EVERYONE,
    WILDCARD,
    Acl,
    Operation,
    Pattern,
    Permission,
    Resource,
)

MAX_REMEMBERED = 20_000
MAX_REMEMBERED_NAME = 255
_IMPLIED_BY = {
    Operation.DESCRIBE: (Operation.READ, Operation.WRITE, Operation.DELETE, Operation.ALTER),
    Operation.DESCRIBE_CONFIGS: (Operation.ALTER_CONFIGS,),
}


@lru_cache(maxsize=4096)
def _canonical(host: str) -> str:
    """An IPv6 address has many spellings, and Java's is not Python's."""
    try:
        address = IPv6Address(host.strip("[]").partition("%")[0])
    except ValueError:
        return host
    return str(address.ipv4_mapped or address)


def _takes(rule: str, host: str) -> bool:
    if "/" not in rule:
        return _canonical(rule) in (host, WILDCARD)
    try:
        return ip_address(host) in ip_network(rule)
    except ValueError:
        return False


class Authorizer:
    def __init__(self, image: Image) -> None:
        config = image.node_file
        self._image = image
        self._is_on = config.authorizer_class_name is not None
        self._super = config.super_principals
        self._open_by_default = config.allow_everyone_if_no_acl_found
        self._changes = -1
        self._rules: dict[tuple[Resource, Pattern, str], list[Acl]] = {}
        self._prefix_lengths: list[int] = []
        self._decisions: dict[tuple[str, str, Operation, Resource, str], bool] = {}

    def allows(
        self, principal: str, host: str, operation: Operation, resource: Resource, name: str
    ) -> bool:
        if not self._is_on or principal in self._super:
            return True
        if self._image.cluster_id is None:
            # The rules have yet to be read, so their absence means nothing.
            return False
        if self._changes != self._image.acl_changes:
            self._index()
        question = principal, host, operation, resource, name
        if (allowed := self._decisions.get(question)) is None:
            allowed = self._decide(*question)
            if len(self._decisions) >= MAX_REMEMBERED:
                self._decisions.clear()
            if len(name) <= MAX_REMEMBERED_NAME:
                self._decisions[question] = allowed
        return allowed

    def allows_on_some(
        self, principal: str, host: str, operation: Operation, resource: Resource
    ) -> bool:
        # No topic has the name of a prefix with "?" after it, so only broader rules bear on that.
        names = (
            each.name + ("?" if each.pattern == Pattern.PREFIXED else "")
            for each in self._image.acls
            if each.resource == resource and each.principal in (principal, EVERYONE)
        )
        return any(
            self.allows(principal, host, operation, resource, name) for name in ("?", *names)
        )

    def _decide(
        self, principal: str, host: str, operation: Operation, resource: Resource, name: str
    ) -> bool:
        keys = [(resource, Pattern.LITERAL, each) for each in (name, WILDCARD)]
        keys += [
            (resource, Pattern.PREFIXED, name[:length])
            for length in self._prefix_lengths
            if length <= len(name)
        ]
        if not (rules := [rule for key in keys for rule in self._rules.get(key, ())]):
            return self._open_by_default
        host = _canonical(host)
        own = [
            each
            for each in rules
            if each.principal in (principal, EVERYONE) and _takes(each.host, host)
        ]
        exact = (operation, Operation.ALL)
        if any(each.permission == Permission.DENY and each.operation in exact for each in own):
            return False
        enough = (*exact, *_IMPLIED_BY.get(operation, ()))
        return any(each.permission == Permission.ALLOW and each.operation in enough for each in own)

    def _index(self) -> None:
        self._changes, self._rules, self._decisions = self._image.acl_changes, {}, {}
        for each in self._image.acls:
            self._rules.setdefault((each.resource, each.pattern, each.name), []).append(each)
        self._prefix_lengths = sorted(
            {len(name) for _, pattern, name in self._rules if pattern == Pattern.PREFIXED}
        )
