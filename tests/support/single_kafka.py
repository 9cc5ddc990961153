"""One node of Apache Kafka, laid out as a `Cluster` of one would be."""

import subprocess
from contextlib import ExitStack, contextmanager, suppress

from benchmarks.apache_kafka import QUICK_START, ApacheKafka
from floodmark.cluster.layout import node_settings
from floodmark.cluster.ports import LOOPBACK, reserve_ports
from floodmark.config.properties import format_properties
from floodmark.protocol.messages import METADATA
from floodmark.runtime.world import Address
from tests.support.java import jdk
from tests.support.wire import Connection, metadata_request
from tools.rig import wait_for


@contextmanager
def single_kafka(directory, shared, own, connect=Connection):
    """Yield its address. `shared` are settings that Floodmark has too."""
    jdk()
    file, log = directory / "server.properties", directory / "server.log"
    with ExitStack() as held:
        port, voter = reserve_ports(2, held)
        [settings] = node_settings(directory, [port], [voter], shared).values()
        file.write_text(format_properties(settings | own))
        ApacheKafka().prepare([file])
        command = ApacheKafka(flags=("-Xmx512M", *QUICK_START)).command(file)
        output = held.enter_context(log.open("wb"))
        process = held.enter_context(subprocess.Popen(command, stdout=output, stderr=output))
        held.callback(process.kill)
        address = Address(LOOPBACK, port)

        def serves():
            assert process.poll() is None, log.read_text()
            with suppress(ConnectionError), connect(address) as connection:
                return connection.ask(METADATA, metadata_request()).brokers

        wait_for(serves, "Kafka to start")
        yield address
