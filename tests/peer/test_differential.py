"""The same requests go to Apache Kafka and to Floodmark, and the replies match field by field.

After changing a script, run this with RECORD=1 to renew what the ordinary tests compare with.
"""

import os

import pytest

from tests.support.dialogues import SCRIPTS, SETTINGS, play
from tests.support.dialogues.comparison import differences
from tests.support.dialogues.known_differences import known_in
from tests.support.dialogues.recording import recording_of, summarise
from tests.support.single_kafka import single_kafka
from tools.rig import Rig

pytestmark = pytest.mark.full

AT_ONCE = {
    "group.share.assignment.interval.ms": "0",
    "share.coordinator.state.topic.num.partitions": "1",
    "share.coordinator.state.topic.replication.factor": "1",
    "share.coordinator.state.topic.min.isr": "1",
    "group.coordinator.append.linger.ms": "0",
    "group.consumer.assignment.interval.ms": "0",
    "group.consumer.assignor.offload.enable": "false",
}
"""Otherwise Kafka's replies depend on how fast the script runs."""


@pytest.fixture(scope="module")
def kafka(tmp_path_factory):
    with single_kafka(tmp_path_factory.mktemp("kafka"), SETTINGS, AT_ONCE) as address:
        yield address


@pytest.fixture(scope="module")
def floodmark():
    with Rig(1, 1, settings=SETTINGS) as rig:
        yield rig.addresses[1]


@pytest.mark.parametrize("script", SCRIPTS)
def test_the_replies_differ_only_where_that_is_known(kafka, floodmark, script):
    theirs = play(kafka, script)
    if os.environ.get("RECORD"):
        recording_of(script).write_text(summarise(script, theirs))
    found, known = differences(theirs, play(floodmark, script)), known_in(script)
    assert {key: found[key] for key in found.keys() - known} == {}, "Kafka's value, then ours"
    assert known - found.keys() == set(), "listed, but no longer different"
    assert summarise(script, theirs) == recording_of(script).read_text()
