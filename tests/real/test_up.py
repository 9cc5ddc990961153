"""`floodmark up`, from its first line of output to its last process."""

import os
import signal
import socket
import sys
from contextlib import suppress

import pytest

from floodmark.admin.admin_client import Admin
from floodmark.config.endpoints import parse_addresses
from floodmark.config.properties import parse_properties
from tests.support.commands import finish, living, reserve_ports_for_up, run, started, up
from tests.support.registry import Http
from tests.support.wire import Connection, batch
from tools.rig import wait_for


@pytest.fixture
def place(tmp_path, held):
    return "--port", reserve_ports_for_up(held), "--data-dir", tmp_path / "data"


def process_ids(announced):
    return {broker["pid"] for broker in announced["brokers"]}


def connect_to_leader(announced, topic):
    with Admin(announced["bootstrap_servers"]) as admin:
        admin.create_topic(topic, exist_ok=True)
        admin.offsets(topic)
        [partition] = admin.describe_topic(topic)
    return Connection(parse_addresses(announced["bootstrap_servers"])[partition.leader - 1])


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM], ids=lambda each: each.name)
def test_a_signal_stops_every_node_cleanly_and_a_second_up_finds_the_data(place, tmp_path, stop):
    written = batch(b"kept")
    with up(*place) as (process, announced):
        with connect_to_leader(announced, "orders") as leader:
            assert leader.produce("orders", written).error_code == 0
        os.killpg(process.pid, stop)
        assert finish(process) == (0, "", "Stopped.\n")
    assert not process_ids(announced) & living("pid")
    assert len(list(tmp_path.glob("data/node-*/clean-shutdown"))) == 3

    with up(*place) as (_, announced), connect_to_leader(announced, "orders") as leader:
        assert bytes(leader.fetch("orders").records)[16:] == written[16:]


def test_up_prints_where_clients_connect(place):
    port = place[1]
    with started("up", "--brokers", 2, *place) as process:
        expected = f"Floodmark is up at 127.0.0.1:{port},127.0.0.1:{port + 1}\n"
        assert process.stdout.readline() == expected
        process.terminate()
        assert finish(process)[0] == 0


def test_no_node_outlives_an_up_that_is_killed(place):
    with up(*place) as (process, announced):
        assert process_ids(announced) <= living("pid")
        process.kill()
    wait_for(lambda: not process_ids(announced) & living("pid"), "the nodes to end")


def test_no_node_outlives_a_killed_program_that_holds_a_cluster(tmp_path, in_repository):
    program = (
        "import signal, sys; from tools.rig import Rig\n"
        "with Rig(data_dir=sys.argv[1]) as rig:\n"
        "    print(*map(rig.process_id, (1, 2, 3)), flush=True); signal.pause()"
    )
    with started(tmp_path, program=(sys.executable, "-c", program)) as process:
        nodes = set(map(int, process.stdout.readline().split()))
        assert len(nodes & living("pid")) == 3
        process.kill()
    wait_for(lambda: not nodes & living("pid"), "the nodes to end")


def test_up_reports_a_killed_node_and_serves_on(place):
    with up(*place) as (process, announced):
        os.kill(announced["brokers"][2]["pid"], signal.SIGKILL)
        assert process.stderr.readline().startswith("Node 3 is down: killed by signal 9")
        assert "floodmark node" in process.stderr.readline()
        with Admin(announced["bootstrap_servers"]) as admin:
            assert admin.describe_topic("absent") is None


def test_a_second_up_is_refused_the_directory_of_a_running_one(place, tmp_path, held):
    with up("--brokers", 1, *place):
        elsewhere = ("--port", reserve_ports_for_up(held))
        refusal = f"floodmark: {tmp_path}/data is locked: another cluster is using it\n"
        assert run("up", *place, *elsewhere) == (1, "", refusal)


def test_a_second_up_keeps_the_options_that_it_is_not_given_again(place, tmp_path):
    def settings_after(*arguments):
        with up(*arguments) as (_, announced):
            assert announced["bootstrap_servers"] == f"127.0.0.1:{place[1]}"
        kept = parse_properties((tmp_path / "data/node-1.properties").read_text())
        return kept.get("log.retention.ms"), kept.get("num.partitions")

    first = ("--brokers", 1, "--set", "log.retention.ms=-1", "--set", "num.partitions=6")
    assert settings_after(*place, *first) == ("-1", "6")
    assert settings_after(*place[2:], "--set", "num.partitions=") == ("-1", None)
    for arguments, cause in {
        ("--brokers", 3): "last used with --brokers 1",
        ("--set", "min.insync.replicas=3"): "has recorded its min.insync.replicas",
    }.items():
        status, _, errors = run("up", *place, *arguments)
        assert status and cause in errors


def test_up_serves_a_registry_and_only_a_port_that_was_asked_for_must_be_free(place, held):
    with suppress(OSError):
        held.enter_context(socket.create_server(("127.0.0.1", 8081)))
    with up(*place) as (_, announced):
        assert not announced["schema_registry"].endswith(":8081")
        assert Http(announced["schema_registry"]).register("a", '"int"') == 1
    busy = held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
    status, _, errors = run("up", *place, "--registry-port", busy)
    assert status == 1 and f"the registry cannot listen on 127.0.0.1:{busy}" in errors
