"""What each sample starts from, and the table of samples."""

from floodmark.protocol import messages
from floodmark.protocol.errors import ErrorCode
from tests.support.messages import build
from tests.support.wire import Connection, batch, encoded
from tools.rig import wait_for

SAMPLES = {}
GROUP, TRANSACTION = 0, 1


def sample(api):
    def register(check):
        SAMPLES[api] = check
        return check

    return register


class Scene:
    """A topic of one partition that holds two records, and a connection to its leader."""

    def __init__(self, rig, topic, leader, api, version, held):
        self.rig, self.topic, self.leader = rig, topic, leader
        self.api, self.version = api, version
        self.topic_id = leader.describe(topic).topic_id
        self.stored = batch(b"first", b"second")
        assert leader.produce(topic, self.stored).error_code == 0
        self._held = held
        self.bodies = []
        """Each request and reply, as it travelled."""

    def ask(self, request, connection=None):
        response = (connection or self.leader).ask(self.api, request, self.version)
        self.bodies.append([encoded(self.api, self.version, each) for each in (request, response)])
        return response

    def wait_until_known_everywhere(self):
        """A coordinator refuses a topic that it has not heard of yet."""
        for address in self.rig.addresses.values():
            with Connection(address) as broker:
                wait_for(lambda: broker.describe(self.topic).partitions, "the topic")

    def coordinator(self, kind):
        """Connect to the coordinator of the group or transactional id named like the topic."""

        def connect():
            request = messages.FIND_COORDINATOR.request(key=self.topic, key_type=kind)
            found = self.leader.ask(messages.FIND_COORDINATOR, request, 3)
            if found.error_code:
                return None
            connection = self._held.enter_context(Connection(self.rig.addresses[found.node_id]))
            coordinator = Coordinator(self, connection)
            return coordinator.has_loaded(kind) and coordinator

        return wait_for(connect, "the coordinator")


class Coordinator:
    """Speaks the scene's version of the sampled request, and the newest of any other."""

    def __init__(self, scene, connection):
        self._scene, self._connection = scene, connection

    def ask(self, api, **fields):
        request = build(api.request, **fields)
        if api is self._scene.api:
            return self._scene.ask(request, self._connection)
        return self._connection.ask(api, request)

    def has_loaded(self, kind):
        """Of all its shards, which a listing needs."""
        names = [self._scene.topic]
        if kind == GROUP:
            listing, one = messages.LIST_GROUPS, messages.DESCRIBE_GROUPS
            [found] = self._connection.ask(one, one.request(groups=names)).groups
        else:
            listing, one = messages.LIST_TRANSACTIONS, messages.DESCRIBE_TRANSACTIONS
            request = one.request(transactional_ids=names)
            [found] = self._connection.ask(one, request).transaction_states
        unknown = (ErrorCode.GROUP_ID_NOT_FOUND, ErrorCode.TRANSACTIONAL_ID_NOT_FOUND)
        listed = self._connection.ask(listing, listing.request())
        return found.error_code in (0, *unknown) and not listed.error_code
