"""Where new partitions go."""

from collections import Counter

import pytest

from floodmark.config.topic import TopicConfig
from floodmark.controller.placement import Placer
from floodmark.metadata.image import Image
from floodmark.metadata.records import Broker
from floodmark.protocol.errors import ApiError, ErrorCode


def placer(count, fenced=()):
    image = Image(TopicConfig())
    for each in range(count):
        image.brokers[each] = Broker(each, b"", each, {}, (1, 1), fenced=each in fenced)
    return Placer(image)


def spread(brokers, count):
    load = Counter(brokers)
    return max(load.values()) - min(load[each] for each in range(count))


@pytest.mark.parametrize("count", range(1, 9))
def test_e9_a_topics_leaders_and_replicas_are_spread_evenly(count):
    for factor in range(1, count + 1):
        for partitions in range(1, 3 * count + 1):
            placed = placer(count).place(partitions, factor)
            assert [len(set(replicas)) for replicas in placed] == [factor] * partitions
            assert spread((replicas[0] for replicas in placed), count) <= 1
            held = [broker for replicas in placed for broker in replicas]
            assert spread(held, count) <= 1, (factor, partitions)


@pytest.mark.parametrize(("count", "factor"), [(3, 1), (3, 2), (3, 3), (5, 3)])
def test_e9_small_topics_do_not_all_land_on_the_same_brokers(count, factor):
    shared = placer(count)
    placed = [shared.place(1, factor)[0] for _ in range(4 * count)]
    assert spread((replicas[0] for replicas in placed), count) == 0
    assert spread((broker for replicas in placed for broker in replicas), count) <= 2


def test_e9_a_failed_leaders_partitions_go_to_different_successors():
    assert len({replicas[:2] for replicas in placer(3).place(6, 3)}) == 6


def test_a_fenced_broker_is_used_only_when_needed_and_comes_last():
    assert {frozenset(each) for each in placer(3, fenced=[0]).place(6, 2)} == {frozenset({1, 2})}
    assert {each[-1] for each in placer(3, fenced=[0]).place(6, 3)} == {0}


@pytest.mark.parametrize(("fenced", "factor"), [((), 3), ((0, 1), 1)])
def test_too_few_brokers_are_refused(fenced, factor):
    with pytest.raises(ApiError) as raised:
        placer(2, fenced).place(1, factor)
    assert raised.value.code == ErrorCode.INVALID_REPLICATION_FACTOR
