"""The soak's checker finds each kind of broken promise, and a short soak finds none."""

import re
import sys

import pytest

from tests.support.commands import run
from tools.soak.history import History, Placed, check

FIRST, SECOND = Placed(0, 0, b"first"), Placed(0, 1, b"second")
SOAK = (sys.executable, "-m", "tools.soak")


@pytest.mark.parametrize(
    ("history", "log", "kinds"),
    [
        (History({FIRST, SECOND}, seen={FIRST}), [FIRST, SECOND], []),
        (History({FIRST}, {b"second": "timed out"}), [FIRST, SECOND], []),
        (History({FIRST}, {b"second": "timed out"}), [FIRST], []),
        (History({FIRST, SECOND}), [FIRST], ["lost"]),
        (History({FIRST}), [Placed(0, 1, b"first")], ["moved"]),
        (History({FIRST}), [Placed(1, 0, b"first")], ["moved"]),
        (History({FIRST}), [FIRST, Placed(0, 1, b"first")], ["doubled"]),
        (History({FIRST}, {b"second": ""}), [FIRST, SECOND, Placed(0, 2, b"second")], ["doubled"]),
        (History({FIRST}), [FIRST, SECOND], ["invented"]),
        (History({FIRST}, {b"second": "timed out"}, seen={SECOND}), [FIRST], ["vanished"]),
        (History({FIRST}, seen={Placed(0, 0, b"overwritten")}), [FIRST], ["vanished"]),
        (History({FIRST}, client_errors=["log truncation"]), [FIRST], ["client"]),
        (History(), [], ["idle"]),
    ],
)
def test_the_checker_names_exactly_what_went_wrong(history, log, kinds):
    assert [finding.partition(":")[0] for finding in check(history, log)] == kinds


@pytest.mark.full
def test_half_a_minute_of_faults_breaks_no_promise(in_repository):
    status, output, errors = run("--minutes", 0.5, "--seed", 1, program=SOAK)
    assert status == 0, output + errors
    assert re.search(r"acknowledged writes +[1-9]", output)
