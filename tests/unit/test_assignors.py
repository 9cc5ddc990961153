"""The assignors of the consumer protocol."""

import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from floodmark.groups.consumer.assignors import ASSIGNORS, by_range, uniformly

TOPICS, MEMBERS = [b"a", b"b", b"c", b"d"], "mnopqr"
repeatable = settings(derandomize=True, deadline=None, database=None, max_examples=150)


@st.composite
def groups(draw, *, alike=False):
    counts = {topic: draw(st.integers(1, 9)) for topic in TOPICS}
    topics = st.lists(st.sampled_from(TOPICS), unique=True)
    if alike:
        topics = st.just(draw(topics))
    members = draw(st.lists(st.sampled_from(MEMBERS), unique=True, min_size=1))
    return {member: {topic: counts[topic] for topic in draw(topics)} for member in members}


def owners(assignment):
    return {key: member for member, keys in assignment.items() for key in keys}


def moves(before, after):
    old = owners(before)
    return [(old[key], member) for key, member in owners(after).items() if old[key] != member]


@pytest.mark.parametrize("name", ASSIGNORS)
@repeatable
@given(groups(), groups())
def test_every_subscribed_partition_goes_to_exactly_one_of_its_subscribers(name, earlier, group):
    assignment = ASSIGNORS[name](group, ASSIGNORS[name](earlier, {}))
    wanted = {
        (topic, n) for each in group.values() for topic, count in each.items() for n in range(count)
    }
    assert sorted(key for keys in assignment.values() for key in keys) == sorted(wanted)
    assert all(topic in group[member] for (topic, _), member in owners(assignment).items())
    assert assignment.keys() == group.keys()


@repeatable
@given(groups(), groups())
def test_uniform_leaves_no_move_that_would_even_things_out_and_then_stays_put(earlier, group):
    assignment = uniformly(group, uniformly(earlier, {}))
    for (topic, _), owner in owners(assignment).items():
        lightest = min(len(assignment[each]) for each in group if topic in group[each])
        assert len(assignment[owner]) <= lightest + 1
    assert uniformly(group, assignment) == assignment


@repeatable
@given(groups(alike=True))
def test_uniform_moves_only_what_a_joiner_needs_or_a_leaver_had(group):
    first = next(iter(group))
    larger, before = {**group, "joiner": group[first]}, uniformly(group, {})
    joined = uniformly(larger, before)
    assert [to for _, to in moves(before, joined)] == ["joiner"] * (
        len(owners(before)) // len(larger)
    )
    del larger[first]
    assert {source for source, _ in moves(joined, uniformly(larger, joined))} <= {first}


@repeatable
@given(groups())
def test_range_gives_each_subscriber_an_even_run_of_each_topic(group):
    assignment = by_range(group, {})
    for topic in {topic for each in group.values() for topic in each}:
        runs = [
            [n for name, n in assignment[each] if name == topic]
            for each in group
            if topic in group[each]
        ]
        indexes = [index for run in runs for index in run]
        assert indexes == list(range(len(indexes)))
        assert max(map(len, runs)) <= min(map(len, runs)) + 1


def test_range_divides_topics_of_equal_size_alike_so_that_they_can_be_joined():
    assigned = owners(by_range({member: {b"a": 7, b"b": 7} for member in "mno"}, {}))
    assert [assigned[b"a", n] for n in range(7)] == [assigned[b"b", n] for n in range(7)]


def lines_run(work, most):
    """Count lines of Python, which a busy machine does not change."""
    lines, previous = 0, sys.gettrace()

    def count(*_):
        nonlocal lines
        lines += 1
        if lines == most:
            pytest.fail(f"the work takes over {most} lines")
        return count

    sys.settrace(count)
    try:
        work()
    finally:
        sys.settrace(previous)
    return lines


@pytest.mark.parametrize("name", ASSIGNORS)
@pytest.mark.parametrize("topics", [1, 100])
@pytest.mark.parametrize("members_before", [0, 1, 499])
def test_a_large_group_costs_a_few_steps_for_each_partition_and_subscription(
    name, topics, members_before
):
    subscription = {b"%d" % number: 10_000 // topics for number in range(topics)}
    group = {f"member-{number}": subscription for number in range(500)}
    previous = ASSIGNORS[name](dict(list(group.items())[:members_before]), {})
    most = 40 * (10_000 + len(group) * topics)
    assert lines_run(lambda: ASSIGNORS[name](group, previous), most) < most
