"""Divide partitions among members. A subscription maps topic ids to their partition counts."""

import heapq
from collections.abc import Callable, Collection, Mapping

from floodmark.protocol.ids import PartitionKey

Subscriptions = Mapping[str, Mapping[bytes, int]]
"""By member, in an order that outlasts their restarts."""
Assignment = dict[str, list[PartitionKey]]
Previous = Mapping[str, Collection[PartitionKey]]


def _subscribers(subscriptions: Subscriptions) -> dict[tuple[bytes, int], list[str]]:
    topics: dict[tuple[bytes, int], list[str]] = {}
    for member, subscription in subscriptions.items():
        for topic in subscription.items():
            topics.setdefault(topic, []).append(member)
    return topics


def by_range(subscriptions: Subscriptions, _: Previous) -> Assignment:
    """Topics with equal counts are divided alike, so that they can be joined."""
    assignment: Assignment = {member: [] for member in subscriptions}
    for (topic_id, count), members in _subscribers(subscriptions).items():
        share, extra = divmod(count, len(members))
        for number, member in enumerate(members):
            first = number * share + min(number, extra)
            assignment[member] += [
                (topic_id, first + each) for each in range(share + (number < extra))
            ]
    return assignment


def uniformly(subscriptions: Subscriptions, previous: Previous) -> Assignment:
    """Even out the members' totals, moving as little as that takes."""
    owners = {key: member for member in subscriptions for key in previous.get(member, ())}
    topics = sorted(_subscribers(subscriptions).items(), key=lambda each: (len(each[1]), each[0]))
    loads = dict.fromkeys(subscriptions, 0)
    held: dict[bytes, dict[str, list[int]]] = {}
    free: dict[bytes, list[int]] = {}
    for (topic_id, count), members in topics:
        held[topic_id], free[topic_id] = {member: [] for member in members}, []
        for index in range(count):
            if (owner := owners.get((topic_id, index))) in held[topic_id]:
                held[topic_id][owner].append(index)
                loads[owner] += 1
            else:
                free[topic_id].append(index)
    for topic_id, indexes in free.items():
        lightest = sorted((loads[member], member) for member in held[topic_id])
        for index in indexes:
            _give(index, held[topic_id], loads, lightest)
    while _level(held, loads):
        pass
    assignment: Assignment = {member: [] for member in subscriptions}
    for topic_id, by_member in held.items():
        for member, indexes in by_member.items():
            assignment[member] += [(topic_id, index) for index in sorted(indexes)]
    return assignment


def _give(
    index: int, held: dict[str, list[int]], loads: dict[str, int], lightest: list[tuple[int, str]]
) -> None:
    load, member = lightest[0]
    held[member].append(index)
    loads[member] = load + 1
    heapq.heapreplace(lightest, (load + 1, member))


def _level(held: dict[bytes, dict[str, list[int]]], loads: dict[str, int]) -> bool:
    """Have the heaviest member hand one partition down, again and again. Return whether any did."""
    lightest = {
        topic_id: sorted((loads[each], each) for each in held[topic_id]) for topic_id in held
    }
    offers: dict[str, list[bytes]] = {member: [] for member in loads}
    for topic_id, by_member in held.items():
        for member, indexes in by_member.items():
            if indexes:
                offers[member].append(topic_id)
    heaviest, moved = sorted((-load, member) for member, load in loads.items()), False
    while heaviest:
        _, donor = heapq.heappop(heaviest)
        while offers[donor]:
            by_member, heap = held[offers[donor][-1]], lightest[offers[donor][-1]]
            while heap[0][0] != loads[heap[0][1]]:
                heapq.heapreplace(heap, (loads[heap[0][1]], heap[0][1]))
            if by_member[donor] and heap[0][0] + 1 < loads[donor]:
                loads[donor] -= 1
                _give(by_member[donor].pop(), by_member, loads, heap)
                heapq.heappush(heaviest, (-loads[donor], donor))
                moved = True
                break
            offers[donor].pop()
    return moved


ASSIGNORS: dict[str, Callable[[Subscriptions, Previous], Assignment]] = {
    "uniform": uniformly,
    "range": by_range,
}
