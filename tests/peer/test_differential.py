"""The same requests go to Apache Kafka and to Floodmark, and the replies match field by field.

After changing a script, run this with RECORD=1 to renew what the ordinary tests compare with.
"""

import os
import subprocess
from contextlib import ExitStack, suppress

import pytest

from benchmarks.apache_kafka import QUICK_START, ApacheKafka
from floodmark.cluster.layout import node_settings
from floodmark.cluster.ports import LOOPBACK, reserve_ports
from floodmark.config.properties import format_properties
from floodmark.protocol.messages import METADATA
from floodmark.runtime.world import Address
from tests.support.dialogues import SCRIPTS, SETTINGS, play
from tests.support.dialogues.comparison import differences
from tests.support.dialogues.known_differences import known_in
from tests.support.dialogues.recording import recording_of, summarise
from tests.support.java import jdk
from tests.support.wire import Connection, metadata_request
from tools.rig import Rig, wait_for

pytestmark = pytest.mark.full

AT_ONCE = {
    "group.coordinator.append.linger.ms": "0",
    "group.consumer.assignment.interval.ms": "0",
    "group.consumer.assignor.offload.enable": "false",
}
"""Otherwise Kafka's replies depend on how fast the script runs."""


@pytest.fixture(scope="module")
def kafka(tmp_path_factory):
    jdk()
    directory = tmp_path_factory.mktemp("kafka")
    file, log = directory / "server.properties", directory / "server.log"
    with ExitStack() as held:
        port, voter = reserve_ports(2, held)
        [settings] = node_settings(directory, [port], [voter], SETTINGS).values()
        file.write_text(format_properties(settings | AT_ONCE))
        ApacheKafka().prepare([file])
        command = ApacheKafka(flags=("-Xmx512M", *QUICK_START)).command(file)
        output = held.enter_context(log.open("wb"))
        process = held.enter_context(subprocess.Popen(command, stdout=output, stderr=output))
        held.callback(process.kill)
        address = Address(LOOPBACK, port)

        def serves():
            assert process.poll() is None, log.read_text()
            with suppress(ConnectionError), Connection(address) as connection:
                return connection.ask(METADATA, metadata_request()).brokers

        wait_for(serves, "Kafka to start")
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
