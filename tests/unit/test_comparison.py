import pytest

from floodmark import FloodmarkError
from floodmark.testing import Record, compare


@pytest.mark.parametrize(
    ("sent", "read", "more", "names"),
    [
        (["a", "b"], [b"b", b"a"], {}, set()),
        (["a", "a"], ["a"], {}, {"lost-write"}),
        (["a"], ["a", "a"], {}, {"duplicate"}),
        (["a"], [Record("a", 0, 5), Record("a", 0, 5)], {}, set()),
        ([Record("a", 0, 5)], [Record("a", 0, 6)], {}, {"duplicate"}),
        ([Record("a", 0, 5), "b"], [Record("b", 0, 5)], {}, {"inconsistent-offsets", "lost-write"}),
        ([], ["a"], {"aborted": ["a"]}, {"aborted-read"}),
        ([], ["a"], {}, {"unexpected-read"}),
        ([], ["a"], {"uncertain": ["a", "b"]}, set()),
        ([], ["a", "a"], {"uncertain": ["a"]}, {"duplicate"}),
    ],
)
def test_each_anomaly_has_its_name(sent, read, more, names):
    report = compare(sent, read, **more)
    assert (report.names, bool(report)) == (names, not names)


def test_a_report_shows_a_few_of_each_kind():
    lines = repr(compare(range(100), [])).splitlines()
    assert lines[:2] == ["100 lost-write", "lost-write: 0: acknowledged once, and read never"]
    assert len(lines) == 6


def test_a_value_that_cannot_be_compared_is_named():
    with pytest.raises(FloodmarkError, match="cannot compare"):
        compare([{"a": 1}], [])
