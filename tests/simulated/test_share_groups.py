"""Share groups (C6-C8)."""

import pytest

from floodmark.config.describe import ResourceType
from floodmark.protocol import messages
from floodmark.protocol.errors import ErrorCode
from floodmark.protocol.shares import RECORD_LIMIT, Acknowledgement
from floodmark.sim import requests
from tests.support.messages import build
from tests.support.operating import set_quota

GROUP, LOCK = "workers", 30
ACCEPT, RELEASE, REJECT, RENEW = list(Acknowledgement)[1:]


def configure(sim, **settings):
    named = {name.replace("_", "."): value for name, value in settings.items()}
    request = requests.setting_change(ResourceType.GROUP, GROUP, named)
    error = sim.ask(messages.INCREMENTAL_ALTER_CONFIGS, request).responses[0].error_code
    sim.await_metadata()
    return error


@pytest.fixture
def queue(sim):
    """Led by broker 1, with four records in one batch. Broker 2 coordinates the group."""
    orders = sim.place_coordinators().create_partition()
    assert not configure(sim, share_auto_offset_reset="earliest")
    join = messages.SHARE_GROUP_HEARTBEAT.request(
        group_id=GROUP, member_id="a", subscribed_topic_names=["orders"]
    )
    assert not sim.offsets.ask(messages.SHARE_GROUP_HEARTBEAT, join).error_code
    orders.commit(b"a", b"b", b"c", b"d")
    return orders


class Worker:
    def __init__(self, queue, name, broker=None):
        self.queue, self.name, self.epoch = queue, name, 0
        self.client = queue.sim.connect(broker or queue.state.leader)

    def ask(self, api, partition, **fields):
        topics = [{"topic_id": self.queue.key[0], "partitions": [partition]}]
        request = build(
            api.request,
            group_id=GROUP,
            member_id=self.name,
            share_session_epoch=self.epoch,
            topics=topics,
            **fields,
        )
        self.epoch += 1
        return (
            self.queue.sim.finish(self.queue.sim.call(self.client, api, request))
            .responses[0]
            .partitions[0]
        )

    def take(self, count=100):
        """Return each offset's delivery count."""
        limits = {"max_wait_ms": 500, "max_records": count, "share_acquire_mode": RECORD_LIMIT}
        spans = self.ask(messages.SHARE_FETCH, {}, **limits).acquired_records
        return {
            at: each.delivery_count
            for each in spans
            for at in range(each.first_offset, each.last_offset + 1)
        }

    def acknowledge(self, kind, *offsets):
        batches = [
            {"first_offset": at, "last_offset": at, "acknowledge_types": [kind]} for at in offsets
        ]
        return self.ask(
            messages.SHARE_ACKNOWLEDGE,
            {"acknowledgement_batches": batches},
            is_renew_ack=kind == RENEW,
        ).error_code


def test_c6_a_record_is_with_one_member_until_its_lock_ends_or_is_renewed(sim, queue):
    first, second = Worker(queue, "a"), Worker(queue, "b")
    assert (first.take(3), second.take()) == ({0: 1, 1: 1, 2: 1}, {3: 1})
    assert second.acknowledge(ACCEPT, 0) == ErrorCode.INVALID_RECORD_STATE
    assert (second.acknowledge(ACCEPT, 3), first.acknowledge(RELEASE, 0)) == (0, 0)
    assert second.take() == {0: 2} and not second.acknowledge(REJECT, 0)
    sim.run_for(LOCK - 5)
    assert not first.acknowledge(RENEW, 1)
    sim.run_for(10)
    assert second.take() == {2: 2}
    assert (first.acknowledge(ACCEPT, 2), first.acknowledge(ACCEPT, 1)) == (
        ErrorCode.INVALID_RECORD_STATE,
        0,
    )


def test_c6_a_member_that_hangs_up_gives_its_records_back_at_once(sim, queue):
    first = Worker(queue, "a")
    assert len(first.take()) == 4
    sim.reset_connections(lambda end: end.host == "client")
    assert Worker(queue, "b").take() == dict.fromkeys(range(4), 2)


@pytest.mark.parametrize("lost", [1, 2], ids=["leader", "coordinator"])
def test_c7_what_was_confirmed_outlasts_any_broker(sim, queue, lost):
    first = Worker(queue, "a")
    first.take()
    assert not first.acknowledge(ACCEPT, 0, 2)
    sim.crash(lost)
    sim.reset_connections(lambda end: end.host == "client")
    queue.await_leader(), sim.offsets.await_leader()
    assert Worker(queue, "b").take().keys() == {1, 3}


def test_c7_a_deposed_leader_confirms_nothing(sim, queue):
    first = Worker(queue, "a")
    first.take()
    sim.hold_metadata(1), sim.silence(1)
    sim.run_until(lambda: queue.leads(2))
    assert len(Worker(queue, "b").take()) == 4
    assert first.acknowledge(ACCEPT, 0)


def test_c8_a_record_that_is_given_up_waits_for_its_dead_letter_topic(sim, queue):
    settings = {
        "errors_deadletterqueue_topic_name": "dlq.orders",
        "errors_deadletterqueue_copy_record_enable": "true",
    }
    assert not configure(sim, share_delivery_count_limit=2, **settings)
    worker = Worker(queue, "a")
    worker.take()
    for kind, offset in ((ACCEPT, 0), (REJECT, 1), (RELEASE, 2), (RELEASE, 3)):
        assert not worker.acknowledge(kind, offset)
    # On its last attempt, each record comes alone.
    assert worker.take() == {2: 2} and not worker.acknowledge(RELEASE, 2)
    assert worker.take() == {3: 2} and not worker.acknowledge(ACCEPT, 3)
    assert worker.take() == {} and sim.said("dlq.orders must exist")
    letters = sim.create_partition(name="dlq.orders", errors_deadletterqueue_group_enable="true")
    sim.run_until(lambda: letters.replica(1).high_watermark == 2)
    assert letters.await_agreement() == [b"b", b"c"]


def test_c8_a_quota_that_delays_dead_letters_delays_no_acknowledgement(sim, queue):
    letters = sim.create_partition(
        name="dlq.orders", replicas=(2, 3, 1), errors_deadletterqueue_group_enable="true"
    )
    assert not configure(sim, errors_deadletterqueue_topic_name="dlq.orders")
    set_quota(sim, "producer_byte_rate", None, 10)
    worker = Worker(queue, "a")
    worker.take()
    assert not worker.acknowledge(REJECT, 0)
    sim.run_until(lambda: letters.replica(2).high_watermark == 1)
    began = sim.now
    assert not any(worker.acknowledge(ACCEPT, offset) for offset in (1, 2, 3))
    assert sim.now - began < 1


@pytest.mark.parametrize(
    "wrong",
    [{"share_record_lock_duration_ms": 10}, {"share_auto_offset_reset": "soon"}, {"unknown": 1}],
)
def test_a_group_setting_beyond_the_brokers_bounds_is_refused(sim, wrong):
    assert configure(sim, **wrong) == ErrorCode.INVALID_CONFIG
