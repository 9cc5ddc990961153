import json
from collections import Counter

import pytest

from floodmark import FloodmarkError
from floodmark.admin.reassignment import planning
from floodmark.admin.reassignment.plan import Reassignment, plan_text, read_plan
from floodmark.admin.snapshot import BrokerState, ClusterSnapshot, PartitionState
from floodmark.cli.operating.reassign_progress import parse_rate
from floodmark.runtime.world import Address


def survey_of(racks, layout, down=()):
    brokers = {
        number: BrokerState(number, Address("", 0), rack, number in down, number not in down)
        for number, rack in enumerate(racks, 1)
    }
    partitions = [
        PartitionState(
            topic, index, each[0], 0, each, tuple(one for one in each if one not in down)
        )
        for topic, assignment in layout.items()
        for index, each in enumerate(assignment)
    ]
    return ClusterSnapshot("id", None, brokers, partitions)


def outcome(snapshot, reassignments):
    """Return the replicas afterwards, and how many of them are copied."""
    before = {(each.topic, each.partition): each.replicas for each in snapshot.partitions}
    copied = sum(
        len(set(each.replicas) - set(before[each.topic_partition])) for each in reassignments
    )
    return list(
        (before | {each.topic_partition: each.replicas for each in reassignments}).values()
    ), copied


def load(layout):
    return Counter(broker for replicas in layout for broker in replicas)


ROUND = [(1, 2, 3), (2, 3, 1), (3, 1, 2)]


def test_a_drain_moves_only_that_brokers_replicas_and_spreads_them():
    snapshot = survey_of([None] * 5, {"a": ROUND * 2})
    after, copied = outcome(snapshot, planning.drain(snapshot, [1]))
    assert (load(after), copied) == ({2: 6, 3: 6, 4: 3, 5: 3}, 6)


def test_a_drain_keeps_racks_apart_and_avoids_a_dead_broker():
    snapshot = survey_of("abcbaa", {"a": ROUND}, down=[6])
    assert load(outcome(snapshot, planning.drain(snapshot, [1]))[0]) == {2: 3, 3: 3, 5: 3}


def test_a_drain_without_room_is_refused():
    with pytest.raises(FloodmarkError, match="a-0 has no broker to go to"):
        planning.drain(survey_of([None] * 3, {"a": ROUND}), [1])


def test_balance_copies_only_the_newcomers_share_of_each_topic():
    snapshot = survey_of([None] * 4, {"a": ROUND * 4, "b": ROUND * 4})
    after, copied = outcome(snapshot, planning.balance(snapshot))
    assert copied == 18 and set(load(after[:12]).values()) == set(load(after[12:]).values()) == {9}
    assert Counter(each[0] for each in after)[4] >= 4
    assert planning.balance(survey_of([None] * 4, {"a": after})) == []


def test_balance_never_joins_two_replicas_in_a_rack():
    snapshot = survey_of("abca", {"a": ROUND * 2})
    assert load(outcome(snapshot, planning.balance(snapshot))[0]) == {1: 3, 2: 6, 3: 6, 4: 3}


def test_a_factor_grows_into_new_racks_and_shrinks_by_the_dead_first():
    snapshot = survey_of("aab", {"a": [(1,), (2,)]})
    assert [set(each.replicas) for each in planning.change_factor(snapshot, "a", 2)] == [
        {1, 3},
        {2, 3},
    ]
    snapshot = survey_of([None] * 3, {"a": ROUND}, down=[2])
    assert load(outcome(snapshot, planning.change_factor(snapshot, "a", 2))[0]) == {1: 3, 3: 3}


@pytest.mark.parametrize(
    ("reassignment", "cause"),
    [
        (Reassignment("ordres", 0, (1,)), "did you mean orders"),
        (Reassignment("orders", 3, (1,)), "no partition 3"),
        (Reassignment("orders", 0, (7,)), "no broker 7: the cluster has brokers 1, 2 and 3"),
    ],
)
def test_a_plan_is_checked_against_the_cluster(reassignment, cause):
    with pytest.raises(FloodmarkError, match=cause):
        planning.still_needed(survey_of([None] * 3, {"orders": ROUND}), [reassignment])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_kafkas_json_is_read(tmp_path, encoding):
    entry = {"topic": "a", "partition": 0, "replicas": [2, 1], "log_dirs": ["any", "any"]}
    (path := tmp_path / "plan").write_text(
        json.dumps({"version": 1, "partitions": [entry]}), encoding
    )
    assert json.loads(plan_text(read_plan(path))) == {"version": 1, "partitions": [entry]}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "not a plan"),
        ('{"topics": []}', "partitions"),
        ('{"version": 2, "partitions": []}', "version 2"),
        ('{"partitions": [{"topic": "a", "partition": 0, "replicas": [1, 1]}]}', "each once"),
        (
            '{"partitions": [{"topic": "a", "partition": 0, "replicas": [1], "log_dirs": ["/d"]}]}',
            "log_dirs",
        ),
    ],
)
def test_a_bad_plan_is_refused(tmp_path, text, cause):
    (path := tmp_path / "plan").write_text(text)
    with pytest.raises(FloodmarkError, match=cause):
        read_plan(path)


def test_rates():
    texts = ["500", "1.5kB", "20MB/s", "1MiB", "none"]
    assert list(map(parse_rate, texts)) == [500, 1500, 20_000_000, 2**20, None]
    for text in ("0", "fast", "-1"):
        with pytest.raises(FloodmarkError, match="--throttle"):
            parse_rate(text)
