"""What an operator does to the cluster during a random run, over the wire and at the worst time."""

from collections.abc import Callable, Mapping
from typing import Any

from floodmark.config.describe import ResourceType
from floodmark.controller.elections import PREFERRED, UNCLEAN
from floodmark.protocol import messages
from floodmark.protocol.ids import PartitionKey
from floodmark.protocol.messages.delete_topics import DeleteTopicsRequest, DeleteTopicState
from floodmark.protocol.messages.remove_raft_voter import RemoveRaftVoterRequest
from floodmark.protocol.messages.unregister_broker import UnregisterBrokerRequest
from floodmark.protocol.schema import Api
from floodmark.sim import requests
from floodmark.sim.plan import Plan
from floodmark.sim.simulation import Simulation

TOPIC = "events"
TIMEOUT = 3.0
MAX_PARTITIONS = 4


class Operator:
    def __init__(self, sim: Simulation, plan: Plan) -> None:
        self.pending = 0
        self._sim = sim
        self._plan = plan
        self._random = sim.random
        self._leaving: list[int] = []
        """Voters whose removal may still be on its way."""

    def actions(self) -> dict[Callable[[PartitionKey], None], float]:
        """Return each action with its weight."""
        return {
            self.reassign: 4,
            self.change_leader: 4,
            self.cancel: 1.5,
            self.change_minimum: 0 if self._plan.cuts_racks else 1.5,
            self.change_retention: 1,
            self.delete_records: 1,
            self.throttle: 0.7,
            self.add_partition: 0.3,
            self.replace_topic: 0.4,
            self.retire_broker: 0.4,
            self.change_voters: 40 if self._plan.spares else 0,
        }

    def create_topic(self) -> None:
        self._send(
            f"create {TOPIC}",
            (messages.CREATE_TOPICS, requests.new_topic(TOPIC, self._plan.partitions)),
        )

    def reassign(self, key: PartitionKey) -> None:
        brokers = self._sim.brokers
        size = self._random.randint(self._plan.smallest_minimum, len(brokers))
        target = self._random.sample(brokers, self._random.choice((size, 3)))
        self._send(f"move {self._name(key)}-{key[1]} to {target}", self._move(key, target))

    def cancel(self, key: PartitionKey) -> None:
        self._send(f"cancel the move of {self._name(key)}-{key[1]}", self._move(key, None))

    def change_leader(self, key: PartitionKey) -> None:
        if partition := self._sim.image.partition(key):
            order = self._random.sample(partition.replicas, len(partition.replicas))
            order.sort(key=lambda each: each == partition.leader)
            election = (
                messages.ELECT_LEADERS,
                requests.election(self._name(key), key[1], PREFERRED),
            )
            self._send(
                f"prefer {order} for {self._name(key)}-{key[1]}", self._move(key, order), election
            )

    def force_election(self, key: PartitionKey) -> None:
        election = (messages.ELECT_LEADERS, requests.election(self._name(key), key[1], UNCLEAN))
        self._send(f"force an election in {self._name(key)}-{key[1]}", election)

    def change_minimum(self, _: PartitionKey) -> None:
        minimum = self._plan.smallest_minimum + self._random.randrange(2)
        self._set(self._random.choice((TOPIC, "")), {"min.insync.replicas": minimum})

    def change_retention(self, _: PartitionKey) -> None:
        name, value = self._random.choice((("retention.ms", 700), ("retention.bytes", 1000)))
        self._set(TOPIC, {name: value, "segment.bytes": 1024})

    def throttle(self, _: PartitionKey) -> None:
        side = self._random.choice(("leader", "follower"))
        self._set(TOPIC, {f"{side}.replication.throttled.replicas": "*"})
        self._set("", {f"{side}.replication.throttled.rate": self._random.choice((3000, 10_000))})

    def delete_records(self, key: PartitionKey) -> None:
        end = self._sim.invariants.history(key).committed.end_offset
        offset = max(0, end - self._random.choice((0, 1, 2, 9)))
        if (
            (partition := self._sim.image.partition(key))
            and partition.isr
            and self._name(key) == TOPIC
        ):
            deletion = (messages.DELETE_RECORDS, requests.record_deletion(TOPIC, key[1], offset))
            self._send(
                f"delete {self._name(key)}-{key[1]} below {offset}",
                deletion,
                broker=partition.leader,
            )

    def add_partition(self, _: PartitionKey) -> None:
        count = min(len(self._sim.partition_keys(TOPIC)) + 1, MAX_PARTITIONS)
        self._send(
            f"add a partition to {TOPIC}",
            (messages.CREATE_PARTITIONS, requests.more_partitions(TOPIC, count)),
        )

    def replace_topic(self, key: PartitionKey) -> None:
        if self._name(key) != TOPIC:
            return
        self._sim.reused_names.add(TOPIC)
        deletion = DeleteTopicsRequest(
            topics=[DeleteTopicState(topic_id=key[0])], timeout_ms=requests.TIMEOUT_MS
        )
        creation = (messages.CREATE_TOPICS, requests.new_topic(TOPIC, self._plan.partitions))
        self._send(
            f"delete {TOPIC} and create it again", (messages.DELETE_TOPICS, deletion), creation
        )

    def retire_broker(self, _: PartitionKey) -> None:
        broker = self._random.choice(self._sim.brokers)
        request = UnregisterBrokerRequest(broker_id=broker)
        self._send(f"unregister broker {broker}", (messages.UNREGISTER_BROKER, request))

    def change_voters(self, _: PartitionKey) -> None:
        voters = [each.node_id for each in self._sim.image.voters]
        node_id = self._random.choice(self._sim.controllers)
        if node_id not in voters:
            self._send(
                f"add voter {node_id}", (messages.ADD_RAFT_VOTER, requests.new_voter(node_id))
            )
        # Where a voter may lose its disk, it takes three to go on.
        elif len(self._plan.voters) == 1 or len({*voters} - {node_id, *self._leaving}) >= 3:
            self._leaving.append(node_id)
            request = RemoveRaftVoterRequest(cluster_id=None, voter_id=node_id)
            self._send(f"remove voter {node_id}", (messages.REMOVE_RAFT_VOTER, request))

    def _name(self, key: PartitionKey) -> str:
        topic = self._sim.image.topics.get(key[0])
        return topic.name if topic else TOPIC

    def _move(self, key: PartitionKey, target: list[int] | None) -> tuple[Api[Any, Any], Any]:
        return messages.ALTER_PARTITION_REASSIGNMENTS, requests.reassignment(
            self._name(key), {key[1]: target}
        )

    def _set(self, topic: str, settings: Mapping[str, object]) -> None:
        resource_type = ResourceType.TOPIC if topic else ResourceType.BROKER
        request = requests.setting_change(resource_type, topic, settings)
        self._send(
            f"set {settings} on {topic or 'the cluster'}",
            (messages.INCREMENTAL_ALTER_CONFIGS, request),
        )

    def _send(
        self, what: str, *steps: tuple[Api[Any, Any], Any], broker: int | None = None
    ) -> None:
        sim = self._sim
        ready = [each for each in sim.brokers if sim.machines[each].ready] or sim.brokers
        asked = broker or self._random.choice(ready)
        sim.note(f"OPERATOR, through broker {asked}: {what}")
        self.pending += 1

        async def send() -> None:
            client = sim.new_client()
            for api, request in steps:
                await client.request(asked, api, request, TIMEOUT)
            client.close()
            self.pending -= 1

        sim.spawn(send())
