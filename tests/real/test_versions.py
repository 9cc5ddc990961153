"""Every version of every request that a broker advertises works."""

from contextlib import ExitStack
from pathlib import Path

import pytest

from floodmark.protocol.messages import produce
from tests.support.java import run_java
from tests.support.samples import SAMPLES, Scene
from tests.support.secured import AUTHORIZER
from tests.support.wire import to_leader
from tools.rig import Rig

REENCODE = Path(__file__).with_name("Reencode.java")
CASES = [(api, version) for api in SAMPLES for version in range(api.oldest, api.newest + 1)]


@pytest.fixture(scope="module")
def rig():
    settings = {"offsets.topic.num.partitions": 3, "transaction.state.log.num.partitions": 3}
    # So that each version also passes through its guard.
    settings |= AUTHORIZER | {"super.users": "User:ANONYMOUS"}
    with Rig(settings=settings | {"group.initial.rebalance.delay.ms": 0}) as running:
        yield running
        logs = [node.log.read_text() for node in running.nodes.processes.values()]
        assert [log for log in logs if "Traceback" in log] == []


def play(rig, topic, api, version):
    rig.create_topic(topic)
    with to_leader(rig, topic) as leader, ExitStack() as held:
        scene = Scene(rig, topic, leader, api, version, held)
        SAMPLES[api](scene)
    return scene.bodies


def test_the_samples_cover_exactly_what_is_advertised(leader):
    # As in Kafka, Produce is advertised from version 0 although the oldest three are refused.
    assert leader.offered_versions() == {
        api.key: range(0 if api is produce.API else api.oldest, api.newest + 1) for api in SAMPLES
    }


@pytest.mark.parametrize(("api", "version"), CASES, ids=[f"{api.name}-{v}" for api, v in CASES])
def test_each_version_gets_a_sensible_answer(rig, api, version):
    assert play(rig, f"{api.name}.{version}", api, version)


def test_kafkas_own_classes_read_and_write_each_exchange_byte_for_byte(rig):
    lines = [
        f"{api.key},{version},{request.hex()},{response.hex()}"
        for api, version in CASES
        for request, response in play(rig, f"java.{api.name}.{version}", api, version)
    ]
    assert run_java(REENCODE, standard_input="\n".join(lines)).splitlines() == lines


def test_each_range_of_versions_is_that_of_one_kafka_release():
    printed = run_java(REENCODE, standard_input="\n".join(str(api.key) for api in SAMPLES))
    assert printed.splitlines() == [f"{api.key},{api.oldest},{api.newest}" for api in SAMPLES]
