"""The operating commands on a healthy cluster."""

import subprocess

import pytest

from floodmark.testing import SHORT_TIMEOUTS
from tests.support.commands import started
from tests.support.operating_stories import STORIES
from tests.support.operator import Operator

SETTINGS = SHORT_TIMEOUTS


@pytest.fixture
def operator(rig):
    return Operator(rig.bootstrap_servers)


@pytest.mark.parametrize("story", STORIES)
def test_story(story, operator, rig):
    story(operator, rig.bootstrap_servers)


def test_records_reach_the_terminal_as_text_unless_asked_for_raw(operator, topic):
    given = b"\x1b[31m[bold]red\x07\n\n\xff\xc3\xa9\n"
    operator("produce", topic, given=given)
    assert operator("consume", topic) == "\\x1b[31m[bold]red\\x07\n\n\\xff\u00e9\n"
    assert operator.run("consume", topic, "--raw").stdout == given


def test_produce_stops_at_a_bad_line_and_says_how_far_it_came(operator, topic):
    refusal = operator("produce", topic, "--key-separator", ":", given="a:1\nb\nc:3\n", status=1)
    assert "line 2 has no key separator; acknowledged so far: 1 record" in refusal
    refusal = operator("produce", topic, given="2\n" + "x" * 3_000_000, status=1)
    assert "line 2 exceeds max.message.bytes" in refusal
    assert operator("consume", topic) == "1\n2\n"


def test_a_pipe_is_written_once_and_followed_through_faults(rig, topic):
    where = (topic, "-b", rig.bootstrap_servers)
    faults = [rig.drop_acknowledgement, rig.kill, bool]
    with (
        started("produce", *where, stdin=subprocess.PIPE) as writer,
        started("consume", "--follow", *where) as reader,
    ):
        for number, fault in enumerate(faults):
            print(number, file=writer.stdin, flush=True)
            assert reader.stdout.readline() == f"{number}\n"
            fault(rig.leader(topic))
        assert "Wrote 3 records" in writer.communicate()[1]
    rig.heal()
    assert rig.admin.offsets(topic) == [range(3)]


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (("explain", "TOPIC", "--partition", 4), 1, "has no partition 4"),
        (("consume", "\x1b[2J"), 2, "\\x1b[2J"),
        (("topics", "alter", "TOPIC", "--set", "retention.mss=1"), 1, "retention.mss"),
        (("topics", "alter", "TOPIC", "--unset", "retention.m"), 1, "did you mean retention.ms"),
        (("topics", "create", "wide", "--replication-factor", 4), 1, "cannot create topic wide"),
        (("topics", "delete", "__consumer_offsets", "--yes"), 2, "belongs to the cluster"),
        (("groups", "reset", "any", "--to", "soon"), 2, "--to takes"),
        (("reassign", "drain", 9), 1, "there is no broker 9"),
        (("reassign", "retire", 1), 1, "has replicas"),
        (("elect", "--force"), 2, "need a topic"),
    ],
)
def test_bad_input_is_named(operator, topic, arguments, status, cause):
    arguments = [topic if each == "TOPIC" else each for each in arguments]
    assert cause in operator(*arguments, status=status)
