"""We answer the scripts as Apache Kafka did when they were recorded.

tests/peer/test_differential.py shows which field of a reply differs, and makes the recordings.
"""

import pytest

from tests.support.dialogues import SCRIPTS, SETTINGS, play
from tests.support.dialogues.known_differences import KNOWN
from tests.support.dialogues.recording import recording_of, summarise
from tests.support.samples import SAMPLES
from tools.rig import Rig


@pytest.fixture(scope="module")
def broker():
    with Rig(1, 1, settings=SETTINGS) as rig:
        yield rig.addresses[1]
        assert "Traceback" not in rig.nodes.processes[1].log.read_text()


@pytest.mark.parametrize("script", SCRIPTS)
def test_the_replies_are_those_of_kafka(broker, script):
    replies = play(broker, script)
    assert summarise(script, replies) == recording_of(script).read_text()
    spoken = {(api, version) for _, api, version, _ in replies}
    assert {(api.name, api.newest) for api in SCRIPTS[script][1]} <= spoken


def test_some_script_goes_through_the_versions_of_each_request():
    assert {api for _, apis in SCRIPTS.values() for api in apis} == SAMPLES.keys()


def test_the_manual_gives_a_reason_for_each_known_difference(request):
    manual = (request.config.rootpath / "docs" / "compatibility.md").read_text()
    assert [name for name in KNOWN if f"| {name} |" not in manual] == []
