"""The table of where each leader epoch begins."""

import pytest

from floodmark.storage.epochs import NO_EPOCH, EpochTable

END = 30


@pytest.fixture
def table():
    return EpochTable([(1, 0), (3, 10), (4, 20)])


def test_f4_a_lookup_gives_the_largest_epoch_not_above_and_its_end(table):
    found = [table.lookup(epoch, END) for epoch in range(6)]
    assert found == [(0, 0), (1, 10), (1, 10), (3, 20), (4, END), (4, END)]
    assert EpochTable().lookup(2, END) == (2, END)


@pytest.mark.parametrize(
    ("last_epoch", "offset", "cut"),
    [
        (NO_EPOCH, 99, None),
        (1, 10, None),
        (4, END, None),
        (0, 1, (0, 0)),
        (1, 11, (1, 10)),
        (2, 5, (1, 10)),
        (4, END + 1, (4, END)),
        (5, 25, (4, END)),
    ],
)
def test_f5_a_log_diverges_by_an_unknown_epoch_or_a_longer_one(table, last_epoch, offset, cut):
    assert table.divergence(last_epoch, offset, END) == cut


@pytest.mark.parametrize(("end", "last_epoch"), [(21, 4), (20, 3), (1, 1), (0, NO_EPOCH)])
def test_f6_truncation_drops_each_epoch_that_is_left_without_records(table, end, last_epoch):
    table.truncate(end)
    assert table.last_epoch == last_epoch


def test_only_an_epochs_first_batch_is_noted_and_epoch_zero_counts():
    table = EpochTable()
    for offset, epoch in enumerate([0, 0, 2, 2], start=5):
        table.note(epoch, offset)
    assert table.entries == [(0, 5), (2, 7)]
    assert [table.epoch_at(offset) for offset in range(4, 9)] == [NO_EPOCH, 0, 0, 2, 2]
