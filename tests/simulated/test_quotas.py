"""Quotas, on virtual time, for a client that ignores its throttle times."""

import pytest

from floodmark.protocol import messages
from tests.support.operating import set_quota
from tests.support.wire import produce_request
from tests.support.wire_requests import fetching, wanting

RATE, SECONDS = 20_000, 20


def rate_of(sim, api, request, size):
    client, began, total = sim.connect(1), sim.now, 0
    while total < RATE * SECONDS:
        total += size(sim.finish(sim.call(client, api, request)))
    return total / (sim.now - began)


@pytest.mark.parametrize("direction", ["producer", "consumer"])
def test_a_client_is_held_to_its_rate_and_neither_others_nor_followers_are(sim, orders, direction):
    batch = orders.keyed(b"key", bytes(4000))
    assert orders.write(batch=batch).acknowledged
    api, request, size = {
        "producer": (
            messages.PRODUCE,
            produce_request("orders", batch, topic_id=orders.key[0]),
            lambda _: len(batch),
        ),
        "consumer": (
            messages.FETCH,
            fetching(wanting(orders, 0)),
            lambda reply: len(reply.responses[0].partitions[0].records),
        ),
    }[direction]
    set_quota(sim, f"{direction}_byte_rate", "another", RATE)
    assert rate_of(sim, api, request, size) > 20 * RATE
    set_quota(sim, f"{direction}_byte_rate", None, RATE)
    assert 0.9 * RATE < rate_of(sim, api, request, size) < 1.1 * RATE
    assert set(orders.state.isr) == {1, 2, 3}
