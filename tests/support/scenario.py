"""The vocabulary of scripted scenarios on the simulator."""

from floodmark.metadata.names import OFFSETS_TOPIC, TRANSACTIONS_TOPIC
from floodmark.metadata.records import decode_record
from floodmark.network.client import Client, Unreachable
from floodmark.protocol import messages
from floodmark.protocol.batch import build_batch, read_records, split_batches
from floodmark.protocol.messages.delete_topics import DeleteTopicsRequest, DeleteTopicState
from floodmark.protocol.messages.list_offsets import (
    ListOffsetsPartition,
    ListOffsetsRequest,
    ListOffsetsTopic,
)
from floodmark.runtime.world import Address
from floodmark.sim.clients import BROKER_PORT, CONTROLLER_PORT
from floodmark.sim.contents import committed_records
from floodmark.sim.machine import host_of
from floodmark.sim.network import Kind
from floodmark.sim.simulation import CLIENT_HOST, Simulation
from tests.support.operating import elect
from tests.support.simulated_files import files_under, log_bytes
from tests.support.traffic import Calls, partitions_in
from tests.support.wire_requests import creating, fetching, wanting

ALL = -1
LATEST, EARLIEST = -1, -2
READ_COMMITTED = 1
METADATA_LOG = "/data/__cluster_metadata-0"


def stored_batches(log):
    return [
        each
        for segment in log.segments
        for each in split_batches(segment.file.read(0, segment.size))
    ]


def stored_values(log):
    return [
        record.value
        for header, batch in stored_batches(log)
        for record in read_records(header, batch)
        if record.offset >= log.start_offset
    ]


class Scenario(Simulation):
    def create_topic(self, name, *assignment, **settings):
        """Return the topic's partitions. Settings are spelt with underscores."""
        named = {key.replace("_", "."): str(value) for key, value in settings.items()}
        request = creating(name, assignment=assignment, settings=named)
        [result] = self.ask(messages.CREATE_TOPICS, request).topics
        assert not result.error_code, result.error_message
        partitions = [Handle(self, name, (result.topic_id, n)) for n in range(len(assignment))]
        self.run_until(
            lambda: all(each.replica(broker) for each in partitions for broker in each.state.isr)
        )
        return partitions

    def create_partition(self, replicas=(1, 2, 3), min_isr=2, name="orders", **settings):
        return self.create_topic(name, replicas, min_insync_replicas=min_isr, **settings)[0]

    def wall_milliseconds(self):
        return self._client_loop.wall_milliseconds()

    def place_coordinators(self):
        """Have broker 2 coordinate every group, and broker 3 every transaction."""
        self.offsets, self.transactions = (
            self.create_partition(replicas, name=name, cleanup_policy="compact")
            for name, replicas in ((OFFSETS_TOPIC, (2, 3, 1)), (TRANSACTIONS_TOPIC, (3, 2, 1)))
        )
        self.run_until(lambda: self.offsets.leads(2) and self.transactions.leads(3))
        return self

    def delete_topic(self, name):
        request = DeleteTopicsRequest(topics=[DeleteTopicState(name=name)], timeout_ms=30_000)
        assert not self.ask(messages.DELETE_TOPICS, request).responses[0].error_code
        self.await_metadata()

    def await_metadata(self):
        """Wait until every running broker has acted on all that is committed."""
        brokers = [
            self.machines[each].node.broker for each in self.brokers if self.machines[each].ready
        ]
        offset = self.image.end_offset
        self.run_until(lambda: all(each.replicas.applied_offset >= offset for each in brokers))

    def send(self, broker, api, request, version=None, timeout=100):
        async def once():
            client = self.new_client()
            try:
                return await client.request(broker, api, request, timeout, version)
            finally:
                client.close()

        return self.spawn(once())

    def ask(self, api, request, broker=None, version=None):
        broker = broker or next(each for each in self.brokers if self.machines[each].ready)
        return self.finish(self.send(broker, api, request, version))

    def connect(self, node_id, port=BROKER_PORT):
        """Return a client for `call`, which keeps its connection between requests."""
        return Client(self._client_network, Address(host_of(node_id), port))

    def call(self, client, api, request, timeout=100):
        """Return a task that gives the reply, or None without one."""

        async def once():
            try:
                return await client.request(api, request, timeout)
            except Unreachable:
                return None

        return self.spawn(once())

    def send_to_voter(self, api, request, voter=None):
        return self.call(self.connect(voter or self.controller(), CONTROLLER_PORT), api, request)

    def ask_voter(self, api, request, voter=None):
        return self.finish(self.send_to_voter(api, request, voter))

    def watch(self, api, source=None, destination=None, port=None, rewrite=None):
        """Return a list that fills with matching calls. `rewrite` may change each one's reply."""

        def wanted(client_end):
            return (
                (source is None or client_end.host == host_of(source))
                and (destination is None or client_end.peer.host == host_of(destination))
                and (port is None or client_end.address.port == port)
            )

        calls = Calls(api, wanted, rewrite)
        self.fabric.observers.append(calls.observe)
        return calls

    def watch_fetches(self, follower, leader=None, rewrite=None):
        return self.watch(messages.FETCH, follower, leader, BROKER_PORT, rewrite)

    def hold(self, source=None, destination=None, api=None, port=None, *, requests=None):
        """Hold back matching packets until `release`."""
        return self.fabric.hold(
            lambda packet: (
                (source is None or packet.source == host_of(source))
                and (destination is None or packet.destination == host_of(destination))
                and (api is None or packet.api_key == api.key)
                and (port is None or packet.port == port)
                and (requests is None or packet.is_request == requests)
            )
        )

    def hold_fetches(self, follower):
        return self.hold(follower, api=messages.FETCH, port=BROKER_PORT, requests=True)

    def stall(self, *followers):
        """Hold followers' fetches, and wait until none is parked that could carry a write."""
        rules = [self.hold_fetches(follower) for follower in followers]
        self.run_until(lambda: all(self.fabric.held(rule) for rule in rules))
        return rules

    def stall_everywhere(self, *followers):
        """Like `stall`, for followers that have a fetch parked at each of several leaders."""
        rules = self.stall(*followers)
        self.run_for(1)
        return rules

    def hold_fetch_replies(self, follower):
        return self.hold(None, follower, messages.FETCH, BROKER_PORT, requests=False)

    def hold_metadata(self, broker):
        return self.hold(None, broker, messages.FETCH, CONTROLLER_PORT, requests=False)

    def isolate(self, node_id):
        """Cut a node off from its peers, but not from clients."""
        host = host_of(node_id)
        return self.fabric.hold(
            lambda packet: (
                host in (packet.source, packet.destination)
                and CLIENT_HOST not in (packet.source, packet.destination)
                and packet.source != packet.destination
            )
        )

    def silence(self, broker):
        """Hold a broker's heartbeats until it is fenced."""
        rule = self.hold(broker, api=messages.BROKER_HEARTBEAT, requests=True)
        self.run_until(lambda: self.image.brokers[broker].fenced)
        return rule

    def release(self, *rules):
        for rule in rules:
            self.fabric.release(rule)

    def lose(self, rule):
        """Release a rule, but let what it holds never arrive."""
        for packet in self.fabric.held(rule):
            packet.sender.in_flight.clear()
            packet.sender.close()
            packet.sender.peer.close()
            packet.sender.transmit(Kind.CLOSE)
        self.fabric.release(rule)

    def keep_holding(self, rule):
        """Replace a rule by one that holds only the packets that it has caught so far."""
        caught = self.fabric.held(rule)
        assert caught
        narrower = self.fabric.hold(lambda packet: packet in caught)
        self.release(rule)
        return narrower

    def restart(self, *node_ids):
        for node_id in node_ids:
            self.machines[node_id].start()
        self.run_until(lambda: all(self.machines[each].ready for each in node_ids))

    def stop(self, node_id):
        self.machines[node_id].stop()
        self.run_until(lambda: self.machines[node_id].node is None)

    def crash(self, broker):
        self.machines[broker].kill()
        self.run_until(lambda: self.image.brokers[broker].fenced)

    def quorum(self, node_id):
        return self.machines[node_id].node.quorum

    def identity(self, broker):
        return broker, self.image.brokers[broker].epoch

    def files(self, node_id, path="/data"):
        return files_under(self.machines[node_id].drive, path)

    def metadata_batches(self, node_id):
        """Return the records of each batch in a node's copy of the metadata log."""
        batches = split_batches(log_bytes(self.machines[node_id].drive, METADATA_LOG))
        return [[decode_record(each.value) for each in read_records(*batch)] for batch in batches]

    def said(self, text):
        return any(text in event for _, event in self.timeline)


class Handle:
    """One partition."""

    def __init__(self, sim, name, key):
        self.sim, self.name, self.key = sim, name, key

    @property
    def state(self):
        return self.sim.image.partition(self.key)

    @property
    def summary(self):
        """Leader, ISR, leader epoch and partition epoch."""
        state = self.state
        return state.leader, set(state.isr), state.leader_epoch, state.partition_epoch

    @property
    def directory(self):
        return f"/data/{self.name}-{self.key[1]}"

    def replica(self, broker):
        return self.sim.machines[broker].replicas.get(self.key)

    def leads(self, broker):
        replica = self.replica(broker)
        return bool(replica and replica.leadership and self._is_current(replica))

    def _is_current(self, replica):
        # A leader that learns a state from the controller's reply is not told the eligible sets.
        return replica.partition.partition_epoch == self.state.partition_epoch

    def values_on(self, broker):
        return stored_values(self.replica(broker).log)

    def headers_on(self, broker):
        return [header for header, _ in stored_batches(self.replica(broker).log)]

    def request(self, api, request, version=None):
        """Return a task that gives the leader's reply."""
        return self.sim.send(self.state.leader, api, request, version)

    def ask(self, api, request, version=None):
        return self.sim.finish(self.request(api, request, version))

    def send(self, *values, to=None, acks=ALL, timeout=100, producer=-1, sequence=-1, batch=None):
        async def once():
            client = self.sim.new_client()
            records = batch or client.batch(values, producer, sequence)
            try:
                return await client.produce(broker, self.key, records, acks, timeout, floor)
            finally:
                client.close()

        broker, floor = to or self.state.leader, 0 if batch else None
        return self.sim.spawn(once())

    def write(self, *values, **options):
        if "to" not in options:
            self.sim.run_until(lambda: self.state.leader > 0 and self.leads(self.state.leader))
        return self.sim.finish(self.send(*values, **options))

    def commit(self, *values):
        written = self.write(*values)
        assert written.acknowledged
        return written.offset

    def keyed(self, key, value, **fields):
        return bytes(build_batch([value], self.sim.wall_milliseconds(), keys=[key], **fields))

    def put(self, key, value):
        written = self.write(batch=self.keyed(key, value))
        assert written.acknowledged
        return written.offset

    def fetch(self, offset, broker=None, wait=0):
        client = self.sim.new_client()
        return self.sim.spawn(client.fetch(broker or self.state.leader, self.key, offset, wait))

    def read(self, offset=0, broker=None, sender=None, version=None, **position):
        """Fetch without waiting, and return the answer for this partition."""
        request = fetching(wanting(self, offset, **position), sender=sender)
        reply = self.sim.ask(messages.FETCH, request, broker or self.state.leader, version)
        return partitions_in(reply)[0]

    def consume_all(self, offset=0):
        values = []
        while found := self.sim.finish(self.fetch(offset + len(values)))[1]:
            values += [value for _, value in found]
        return values

    def read_committed(self, offset=0, **position):
        request = fetching(wanting(self, offset, **position), isolation_level=READ_COMMITTED)
        return partitions_in(self.ask(messages.FETCH, request))[0]

    def committed_values(self, offset=0, **position):
        """Return what a read_committed consumer gets on its way to the stable offset."""
        values = []
        while True:
            answer = self.read_committed(offset, **position)
            assert not answer.error_code
            if offset >= answer.last_stable_offset:
                return values
            records, reached = committed_records(answer, offset)
            assert reached > offset
            values, offset = values + [each.value for each in records], reached

    def list_offset(self, timestamp, version=None, broker=None, isolation=0):
        wanted = ListOffsetsPartition(partition_index=self.key[1], timestamp=timestamp)
        topics = [ListOffsetsTopic(name=self.name, partitions=[wanted])]
        request = ListOffsetsRequest(replica_id=-1, isolation_level=isolation, topics=topics)
        response = self.sim.ask(
            messages.LIST_OFFSETS, request, broker or self.state.leader, version
        )
        return response.topics[0].partitions[0]

    def fail_over(self):
        """Kill the leader, wait for its successor, and return the dead broker."""
        leader = self.state.leader
        self.sim.crash(leader)
        self.await_leader()
        return leader

    def prefer_leader(self):
        """Give the lead back to the first replica, once that is in sync."""
        self.sim.run_until(lambda: self.state.replicas[0] in self.state.isr)
        assert not elect(self)
        self.await_leader()

    def await_leader(self):
        def serves():
            replica = (
                self.state.leader > 0
                and self.leads(self.state.leader)
                and self.replica(self.state.leader)
            )
            return replica and replica.high_watermark >= replica.leadership.epoch_start_offset

        self.sim.run_until(serves)
        self.sim.await_metadata()

    def await_isr(self, *members):
        self.sim.run_until(lambda: set(self.state.isr) == set(members))

    def await_high_watermark(self, offset, *brokers):
        self.sim.run_until(
            lambda: all(self.replica(broker).high_watermark == offset for broker in brokers)
        )

    def strand(self, *values, followers=(2,), **options):
        """Have broker 1 stop as the leader, with a batch that those followers lack."""
        stalled = self.sim.stall(*followers)
        assert self.write(*values, acks=1, **options).acknowledged
        # While it stops, it would follow its successor and truncate.
        own = self.sim.hold_fetches(1)
        self.sim.stop(1)
        for rule in (own, *stalled):
            self.sim.lose(rule)

    def take_turns(self, leaving, returning):
        """With two replicas and min_isr=2: have one lead without its having heard the other."""
        self.sim.stop(leaving)
        self.sim.restart(returning)
        self.sim.run_until(lambda: self.leads(returning))

    def push_out(self, follower):
        """Hold a follower's fetches until the leader has dropped it for lagging."""
        rule = self.sim.hold_fetches(follower)
        self.sim.run_until(lambda: self.sim.fabric.held(rule))
        assert self.write(b"lag", acks=1).acknowledged
        self.sim.run_until(lambda: follower not in self.state.isr and self.leads(self.state.leader))
        return rule

    def await_agreement(self):
        """Wait for a full ISR, and return the values that every replica then has."""

        def agreed():
            replicas = [self.replica(broker) for broker in self.state.replicas]
            if set(self.state.isr) != set(self.state.replicas) or not all(replicas):
                return False
            ends = {end for each in replicas for end in (each.high_watermark, each.log.end_offset)}
            return len(ends) == 1 and all(map(self._is_current, replicas))

        self.sim.run_until(agreed)
        [values] = {tuple(self.values_on(broker)) for broker in self.state.replicas}
        return list(values)
