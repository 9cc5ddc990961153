"""What the sender of one request may do. A check returns Kafka's error, or none."""

from collections.abc import Iterable

from floodmark.metadata.view import MetadataView
from floodmark.network.request_context import RequestContext
from floodmark.protocol.acls import CLUSTER_NAME, Operation, Resource
from floodmark.protocol.errors import ErrorCode
from floodmark.runtime.limited_log import LimitedLog

_ERRORS = {
    Resource.TOPIC: ErrorCode.TOPIC_AUTHORIZATION_FAILED,
    Resource.GROUP: ErrorCode.GROUP_AUTHORIZATION_FAILED,
    Resource.CLUSTER: ErrorCode.CLUSTER_AUTHORIZATION_FAILED,
    Resource.TRANSACTIONAL_ID: ErrorCode.TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
}
NOT_ASKED = -(2**31)


class Rights:
    def __init__(self, view: MetadataView, context: RequestContext, denials: LimitedLog) -> None:
        self.image, self.context = view.image, context
        self._authorizer, self._denials = view.authorizer, denials
        self._sender = context.connection.principal, context.client_host

    def has(self, operation: Operation, resource: Resource, name: str = CLUSTER_NAME) -> bool:
        """For filtering and for a second way in: a no is not logged."""
        return self._authorizer.allows(*self._sender, operation, resource, name)

    def has_on_some(self, operation: Operation, resource: Resource) -> bool:
        return self._authorizer.allows_on_some(*self._sender, operation, resource)

    def sees(self, topic: str) -> bool:
        return self.has(Operation.DESCRIBE, Resource.TOPIC, topic)

    def check(self, operation: Operation, resource: Resource, name: str) -> ErrorCode:
        if self.has(operation, resource, name):
            return ErrorCode.NONE
        principal, host = self._sender
        self._denials.say(
            f"{principal} from {host} is denied {operation.name} on {resource.name} {name}"
        )
        return _ERRORS[resource]

    def cluster(self, operation: Operation) -> ErrorCode:
        return self.check(operation, Resource.CLUSTER, CLUSTER_NAME)

    def group(self, operation: Operation, name: str) -> ErrorCode:
        return self.check(operation, Resource.GROUP, name)

    def transaction(self, operation: Operation, name: str) -> ErrorCode:
        return self.check(operation, Resource.TRANSACTIONAL_ID, name)

    def topic(self, operation: Operation, reference: str | bytes) -> ErrorCode:
        """An unknown id is refused here: its topic might appear before the handler looks."""
        if isinstance(reference, bytes):
            if (topic := self.image.topics.get(reference)) is None:
                return ErrorCode.UNKNOWN_TOPIC_ID
            reference = topic.name
        return self.check(operation, Resource.TOPIC, reference)

    def topic_or_cluster(self, operation: Operation, reference: str | bytes) -> ErrorCode:
        return (
            ErrorCode.NONE
            if self.has(operation, Resource.CLUSTER)
            else self.topic(operation, reference)
        )

    def narrowed(self, offered: int, resource: Resource, name: str = CLUSTER_NAME) -> int:
        """Keep the sender's own of a reply's authorized operations, which are a bit each."""
        if offered == NOT_ASKED:
            return offered
        held: Iterable[Operation] = (each for each in Operation if self.has(each, resource, name))
        return offered & sum(1 << each for each in held)
