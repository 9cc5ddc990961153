"""Random runs notice a breach of each invariant that no removed guard breaks."""

from unittest.mock import patch

import pytest

from floodmark.controller import brokers, elections
from floodmark.node.apis import produce
from floodmark.protocol.errors import ApiError, ErrorCode
from floodmark.replication import replica
from floodmark.replication.fetcher import Fetcher
from floodmark.replication.leadership import Leadership
from floodmark.replication.replica import Replica
from floodmark.sim.run import run_seed

MAX_SEEDS = 40


def take_whatever_the_leader_says(follower, high_watermark):
    follower.high_watermark = high_watermark


def count_the_diverging_tail_as_committed(fetcher, state, diverging):
    state.replica.high_watermark = state.replica.log.end_offset
    fetcher._retry_later(state)


def unfence_only_new_brokers(image, broker_id, unfence=brokers.unfence):
    return [] if image.topics else unfence(image, broker_id)


def refuse(*_):
    raise ApiError(ErrorCode.NOT_ENOUGH_REPLICAS)


FLAWS = {
    "S3": (Replica, "follow_high_watermark", take_whatever_the_leader_says),
    "S6": (Fetcher, "_truncate", count_the_diverging_tail_as_committed),
    "S14": (replica, "must_sync", lambda *_, **__: False),
    "S15": (Replica, "check_epoch", lambda *_: ErrorCode.NONE),
    "L1": (brokers, "unfence", unfence_only_new_brokers),
    "L2": (Leadership, "may_join", lambda *_: False),
    "L3": (produce, "_write", refuse),
    "L4": (elections, "elect_preferred_leaders", lambda *_: []),
}


@pytest.mark.parametrize("invariant", FLAWS)
def test_random_runs_catch_a_flaw(invariant):
    with patch.object(*FLAWS[invariant]):
        runs = map(run_seed, range(MAX_SEEDS))
        assert invariant in (run.failure.invariant for run in runs if run.failure)
