"""`floodmark node`, and each way in which it or `up` refuses to start."""

import json
import os
import re
import shutil
import signal
import socket
from contextlib import contextmanager
from pathlib import Path

import pytest

from floodmark import FloodmarkError
from floodmark.admin.admin_client import Admin
from floodmark.cluster.ports import LOOPBACK, reserve_ports
from floodmark.cluster.serving import load_config
from tests.support.commands import finish, reserve_ports_for_up, run, started, wait_until

# The settings of Apache Kafka 4's config/server.properties, on loopback and free ports.
STOCK_SETTINGS = """\
# The role of this server.
process.roles=broker,controller
node.id=1
controller.quorum.bootstrap.servers=localhost:{controller}
listeners=PLAINTEXT://127.0.0.1:{broker},CONTROLLER://127.0.0.1:{controller}
inter.broker.listener.name=PLAINTEXT
advertised.listeners=PLAINTEXT://localhost:{broker},CONTROLLER://localhost:{controller}
controller.listener.names=CONTROLLER
listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SSL:SSL,\
SASL_PLAINTEXT:SASL_PLAINTEXT,SASL_SSL:SASL_SSL
num.network.threads=3
num.io.threads=8
socket.send.buffer.bytes=102400
socket.receive.buffer.bytes=102400
socket.request.max.bytes=104857600
log.dirs=logs
num.partitions=1
num.recovery.threads.per.data.dir=1
offsets.topic.replication.factor=1
share.coordinator.state.topic.replication.factor=1
share.coordinator.state.topic.min.isr=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
log.retention.hours=168
log.segment.bytes=1073741824
log.retention.check.interval.ms=300000
"""


@pytest.fixture(autouse=True)
def port(tmp_path, monkeypatch, held):
    """The broker's port, in a working folder that holds its server.properties."""
    monkeypatch.chdir(tmp_path)
    broker, controller = reserve_ports(2, held)
    Path("server.properties").write_text(
        STOCK_SETTINGS.format(broker=broker, controller=controller)
    )
    return broker


@contextmanager
def serving(port):
    def listening():
        with socket.socket() as trial:
            return trial.connect_ex((LOOPBACK, port)) == 0

    with started("node", "server.properties") as process, Admin(f"{LOOPBACK}:{port}") as admin:
        wait_until(listening, process)
        admin.create_topic("orders", exist_ok=True)
        yield process


def assert_refused(arguments, status, cause):
    code, output, errors = run(*arguments)
    assert (code, output) == (status, "")
    # A node that got as far as starting has logged that it ignores some of the stock settings.
    lines = [line for line in errors.splitlines() if not re.match(r"\d{4}-.* (WARNING|INFO)", line)]
    assert len(lines) == 1, errors
    assert re.fullmatch(f"floodmark: .*{cause}.*", lines[0])


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM], ids=lambda each: each.name)
def test_kafkas_stock_settings_run_a_node_that_a_signal_stops_cleanly(port, stop):
    with serving(port) as process:
        os.killpg(process.pid, stop)
        status, output, errors = finish(process)
    assert (status, output) == (0, "")
    assert re.search(r"WARNING ignoring settings .*num\.io\.threads", errors)
    assert errors.endswith("stopped cleanly\n")
    assert Path("logs/clean-shutdown").exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("node missing.properties", "cannot read missing.properties: No such file"),
        ("node .", "Is a directory"),
        ("node server.properties --set nonsense", "--set takes NAME=VALUE"),
        ("node server.properties --set num.partitions=many", "num.partitions"),
        ("node server.properties --set node.id=", "node.id is not set"),
        ("node server.properties --set process.roles=leader", "process.roles"),
        ("node server.properties --set listeners=nowhere", "listeners"),
        ("node server.properties --set ssl.provider=a", "is a security setting"),
        ("up --brokers 0", "brokers must be from 1"),
        ("up --port 70000", "--port must be from 1"),
        ("up --set min.insync.replicas=0", "min.insync.replicas"),
        ("up --set no.such.setting=1", "no.such.setting is not a setting"),
        ("up --set node.id=7", "node.id is set for each node"),
    ],
)
def test_a_wrong_call_is_one_line_and_creates_nothing(arguments, cause, held):
    command, *rest = arguments.split()
    free = ["--port", reserve_ports_for_up(held)] if command == "up" else []
    assert_refused([command, *free, *rest], 2, cause)
    assert os.listdir() == ["server.properties"]


def test_a_busy_port_is_named(port, held):
    held.enter_context(socket.create_server((LOOPBACK, port)))
    assert_refused(["node", "server.properties"], 1, f"cannot listen on {LOOPBACK}:{port}")


@pytest.mark.parametrize("distance", [1, 102], ids=["broker", "voter"])
def test_up_names_a_busy_port(held, distance):
    first = reserve_ports_for_up(held)
    held.enter_context(socket.create_server((LOOPBACK, first + distance)))
    assert_refused(["up", "--port", first], 1, f"cannot listen on {LOOPBACK}:{first + distance}")


def test_a_directory_in_use_is_refused(port):
    with serving(port):
        assert_refused(["node", "server.properties"], 1, "logs is locked")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("meta.properties", "node.id=1", "is not a Floodmark data directory"),
        ("floodmark.json", {"format_version": 99}, "has format version 99"),
        ("floodmark.json", {"format_version": 1, "node_id": 2, "voters": [1]}, "to node 2"),
        ("floodmark.json", "nonsense", "floodmark.json is damaged"),
    ],
)
def test_a_foreign_directory_is_refused_untouched(name, content, cause):
    Path("logs").mkdir()
    Path("logs", name).write_text(content if isinstance(content, str) else json.dumps(content))
    assert_refused(["node", "server.properties"], 1, cause)
    assert os.listdir("logs") == [name]


def test_a_file_is_no_data_directory(held):
    Path("logs").touch()
    assert_refused(["node", "server.properties"], 1, "logs")
    arguments = ["up", "--data-dir", "logs", "--port", reserve_ports_for_up(held)]
    assert_refused(arguments, 1, "cannot use .*logs for data")


def change_settings(old, new):
    file = Path("server.properties")
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


def test_without_log_dirs_the_data_is_kept_at_home_and_none_is_left_behind(
    port, tmp_path, monkeypatch
):
    monkeypatch.setenv("HOME", str(tmp_path))
    change_settings("log.dirs=logs", "")
    home, first = tmp_path / ".local/share/floodmark/logs", tmp_path / "kafka-logs"
    monkeypatch.setattr("floodmark.cluster.serving.FIRST_DEFAULT_LOG_DIR", str(first))
    assert load_config("server.properties", {}).log_dirs == str(home)
    change_settings("node.id=1", f"node.id=1\nlog.dirs={first}")
    with serving(port) as process:
        process.terminate()
        assert finish(process)[0] == 0
    change_settings(f"log.dirs={first}", "")
    with pytest.raises(FloodmarkError, match=f"holds a node's data: move that folder to {home}"):
        load_config("server.properties", {})
    home.parent.mkdir(parents=True)
    first.rename(home)
    with serving(port):
        assert [each.name for each in home.glob("orders-*")] == ["orders-0"]


def test_the_metadata_log_goes_where_its_setting_says_and_is_never_left_behind(port):
    with serving(port) as process:
        process.terminate()
        assert finish(process)[0] == 0
    change_settings("node.id=1", "node.id=1\nmetadata.log.dir=quorum")
    assert_refused(["node", "server.properties"], 1, "the metadata log is in .*logs: move")
    Path("quorum").mkdir()
    Path("logs/__cluster_metadata-0").rename("quorum/__cluster_metadata-0")
    shutil.copy("logs/floodmark.json", "quorum")
    with serving(port):
        assert not Path("logs/__cluster_metadata-0").exists()


def test_a_retention_of_nothing_is_refused():
    change_settings("log.retention.hours=168", "log.retention.hours=0")
    assert_refused(["node", "server.properties"], 2, "must be at least 1")


def test_a_listener_on_every_ipv6_address_takes_ipv4_too(port):
    change_settings(f"listeners=PLAINTEXT://127.0.0.1:{port}", f"listeners=PLAINTEXT://[::]:{port}")
    with serving(port):
        socket.create_connection(("::1", port)).close()
