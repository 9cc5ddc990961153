"""Which log wins when a leader has to be chosen by comparing them."""

import pytest

from floodmark.controller.unclean_recovery import candidates, choose
from floodmark.metadata.records import NO_LEADER, Partition
from floodmark.protocol.private import EpochStart, LogReport

LEADERLESS = Partition((2, 1, 3), NO_LEADER, ())


def log(end, *epochs, start=0):
    """Each epoch comes with its first offset."""
    starts = [EpochStart(epoch=epoch, start_offset=offset) for epoch, offset in epochs]
    return LogReport(start_offset=start, end_offset=end, epochs=starts)


def test_e6_balanced_awaits_every_replica_if_none_is_last_known():
    assert candidates(LEADERLESS, "Balanced", dict.fromkeys((1, 2), log(0))) == []
    assert candidates(LEADERLESS, "Balanced", dict.fromkeys((1, 2, 3), log(0))) == [2, 1, 3]


@pytest.mark.parametrize(
    ("first", "second", "winner"),
    [
        (log(5, (0, 0), (1, 4)), log(9, (0, 0)), 1),
        (log(9, (0, 0)), log(5, (0, 0)), 1),
        (log(5, (0, 0)), log(5, (0, 0)), 2),
        (log(1, (0, 0)), log(0), 1),
        (log(50, start=50), log(9, (3, 0)), 1),
    ],
    ids=["epoch", "length", "replica order", "epoch zero", "log start"],
)
def test_e7_the_highest_epoch_and_end_win(first, second, winner):
    assert choose(LEADERLESS, [1, 2], {1: first, 2: second}) == winner


@pytest.mark.parametrize(
    ("outsider", "winner"),
    [
        (log(6, (0, 0)), 3),
        (log(6, (0, 0), (2, 5)), 3),
        (log(9, (0, 0), (2, 4)), 1),
        (log(5, (0, 0)), 1),
    ],
    ids=["longer", "continued in a later epoch", "diverging", "equal"],
)
def test_e7_an_outsider_wins_only_by_extending_the_best_log(outsider, winner):
    assert choose(LEADERLESS, [1], {1: log(5, (0, 0)), 3: outsider}) == winner
