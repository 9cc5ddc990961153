"""Plays a script to a broker at every version, and keeps the replies."""

import secrets
from contextlib import ExitStack

from floodmark.protocol import messages
from tests.support.dialogues.replies import Flattener
from tests.support.messages import build
from tests.support.secured import AUTHORIZER
from tests.support.wire import Connection
from tools.rig import wait_for

SCRIPTS = {}
SETTINGS = {
    "group.initial.rebalance.delay.ms": "0",
    "group.min.session.timeout.ms": "100",
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": "100",
    "offsets.topic.num.partitions": "3",
    "transaction.state.log.num.partitions": "3",
    "transaction.state.log.min.isr": "1",
    "super.users": "User:ANONYMOUS",
    **AUTHORIZER,
}
"""What the scripts expect of the broker."""
CLOSED = {"connection": "closed"}
LOADING, CONCURRENT_TRANSACTIONS = (14, 15, 16), 51


def script(*apis):
    """The script is played until each of these has been through all its versions."""

    def register(function):
        SCRIPTS[function.__name__] = function, apis
        return function

    return register


def play(address, name):
    """Return the replies by label, request and version, and by how many versions back it was."""
    function, apis = SCRIPTS[name]
    replies = {}
    for age in range(max(api.newest - api.oldest for api in apis) + 1):
        with ExitStack() as held:
            dialogue = Dialogue(address, age, held)
            function(dialogue)
            replies |= dialogue.replies
    return replies


def error_codes(table):
    return [value for place, value in sorted(table.items()) if place.endswith("error_code")]


class Dialogue:
    """Speaks each request `age` versions below its newest, or else its oldest."""

    def __init__(self, address, age, held):
        self._address, self._age, self._held = address, age, held
        self._connection = self._connect()
        self.prefix = f"x{secrets.token_hex(4)}"
        """Begins every name that must be new."""
        self._flattener = Flattener(self.prefix)
        self.replies = {}

    def version(self, api):
        return max(api.newest - self._age, api.oldest)

    def name(self, suffix):
        return f"{self.prefix}-{suffix}"

    def ask(self, label, api, /, *, keep=None, **fields):
        """`keep` cuts out of the reply what other scripts have left in the cluster."""
        request = build(api.request, **fields)

        def attempt():
            sent = self._connection.send(api, request, self.version(api))
            if self._connection.has_ended():
                self._connection = self._connect()
                return None, CLOSED
            reply = self._connection.receive(*sent)
            if keep:
                keep(reply)
            table = self._flattener.flatten(reply)
            return CONCURRENT_TRANSACTIONS not in error_codes(table) and (reply, table)

        reply, table = wait_for(attempt, f"an answer to {label}", 20)
        self._note(label, api, table)
        return reply

    def begin(self, api, /, **fields):
        """Send a request whose answer will be held back. Call the result with a label to get it."""
        connection = self._connect()
        sent = connection.send(api, build(api.request, **fields), self.version(api))

        def finish(label):
            reply = connection.receive(*sent)
            self._note(label, api, self._flattener.flatten(reply))
            return reply

        return finish

    def quietly(self, api, version=None, /, **fields):
        return self._connection.ask(api, build(api.request, **fields), version)

    def until(self, condition, api, version=None, /, **fields):
        """Wait for what a broker does after it has answered."""

        def probe():
            reply = self.quietly(api, version, **fields)
            return condition(reply) and reply

        return wait_for(probe, f"{api.name} to show a change", 30)

    def topic(self, suffix="topic", partitions=2, settings=None):
        """Create a topic, and return what names it at any version."""
        name = self.name(suffix)
        configs = [{"name": key, "value": value} for key, value in (settings or {}).items()]
        wanted = {"name": name, "num_partitions": partitions, "replication_factor": 1}
        [created] = self.quietly(
            messages.CREATE_TOPICS, topics=[wanted | {"configs": configs}]
        ).topics
        assert created.error_code == 0
        self._flattener.flatten(created)
        self.until_led(name, partitions)
        return {"name": name, "topic_id": created.topic_id}

    def until_led(self, name, partitions):
        wanted = [{"partition_index": index, "timestamp": -1} for index in range(partitions)]
        self.until(
            lambda reply: not any(each.error_code for each in reply.topics[0].partitions),
            messages.LIST_OFFSETS,
            replica_id=-1,
            topics=[{"name": name, "partitions": wanted}],
        )

    def until_coordinators_load(self):
        # One name for each partition of the internal topics.
        names = ["a", "b", "c"]
        for kind in (0, 1):
            self.until(
                lambda reply: not any(each.error_code for each in reply.coordinators),
                messages.FIND_COORDINATOR,
                key_type=kind,
                coordinator_keys=names,
            )
        self.until(
            lambda reply: not any(each.error_code in LOADING for each in reply.groups),
            messages.DESCRIBE_GROUPS,
            groups=names,
        )
        self.until(
            lambda reply: not any(each.error_code in LOADING for each in reply.transaction_states),
            messages.DESCRIBE_TRANSACTIONS,
            transactional_ids=names,
        )
        self.until(
            lambda reply: not reply.error_code, messages.INIT_PRODUCER_ID, transactional_id=None
        )

    def _connect(self):
        return self._held.enter_context(Connection(self._address))

    def _note(self, label, api, table):
        key = label, api.name, self.version(api), self._age
        assert key not in self.replies, f"{label} is used twice"
        self.replies[key] = table
