"""docs/deployment.md, followed on three hosts that are network namespaces."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.commands import started
from tests.support.manual import ROOT, blocks, commands
from tests.support.programs import program
from tools.rig import wait_for

pytestmark = [pytest.mark.full, pytest.mark.timeout(600)]

PAGE = "docs/deployment.md"
NODES, CLIENT = (1, 2, 3), 9
NO_VOTER = "02:00:00:00:00:99"


class Hosts:
    """The client's namespace holds the bridge, so this machine's own network is not touched."""

    def __init__(self, held):
        for number in (CLIENT, *NODES):
            if subprocess.run([program("ip"), "netns", "add", self.name(number)]).returncode:
                pytest.skip("network namespaces cannot be made here")
            held.callback(subprocess.run, ["ip", "netns", "delete", self.name(number)], check=True)
            self.ip(number, "link set lo up")
        self.ip(CLIENT, "link add wire type bridge")
        for number in NODES:
            self.ip(
                CLIENT, f"link add port{number} type veth peer name wire netns {self.name(number)}"
            )
            self.ip(CLIENT, f"link set port{number} master wire up")
        for number in (CLIENT, *NODES):
            self.ip(number, f"address add 10.0.0.{number}/24 dev wire")
            self.ip(number, "link set wire up")

    def name(self, number):
        return f"floodmark-{os.getpid()}-{number}"

    def ip(self, number, command):
        subprocess.run(["ip", "-n", self.name(number), *command.split()], check=True)

    def shell(self, number):
        return "ip", "netns", "exec", self.name(number), "bash", "-ec"

    def cut_off(self, number, cut):
        """Its packets to the other nodes, and theirs to it, go to an address that nobody has."""
        for other in set(NODES) - {number}:
            for here, there in ((number, other), (other, number)):
                self.ip(
                    here,
                    f"neighbour replace 10.0.0.{there} lladdr {NO_VOTER} dev wire"
                    if cut
                    else f"neighbour delete 10.0.0.{there} dev wire",
                )


def test_three_secured_hosts_survive_a_partition_and_a_lost_disk(tmp_path, held, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    hosts, (server, client) = Hosts(held), blocks(PAGE, "properties")
    *certificates, node_command = commands(PAGE)[:3]
    exports, first_steps = commands(PAGE)[3:5], commands(PAGE)[5:-2]
    Path("admin.properties").write_text(client.replace("/etc/floodmark", str(tmp_path)))

    def run(command, given=""):
        script = "\n".join([*exports, command])
        return subprocess.run(
            [*hosts.shell(CLIENT), script], input=given, capture_output=True, text=True
        )

    def start(number):
        own, shared = server.split("\n\n", 1)
        own = re.sub(r"(?<=[=.-])1\b(?!0)", str(number), own)
        text = f"{own}\n{shared}".replace("/etc/floodmark", str(tmp_path))
        Path(f"{number}.properties").write_text(
            text.replace("/var/lib/floodmark", f"data-{number}")
        )
        command = node_command.replace("/etc/floodmark/server", str(number))
        return held.enter_context(
            started(f"exec {command} 2>>{number}.log", program=hosts.shell(number))
        )

    def wait_until_healthy():
        wait_for(lambda: "Healthy: 3 brokers" in run("floodmark status").stdout, "the cluster")

    def leader():
        return int(re.search(r"orders-0 +(\d)", run("floodmark topics describe orders").stdout)[1])

    for command in certificates:
        assert (done := run(command)).returncode == 0, done.stderr
    nodes = {number: start(number) for number in NODES}
    wait_until_healthy()
    for command in first_steps:
        assert (done := run(command, "the shop's password\n")).returncode == 0, done.stderr

    lines, first = [f"{number}\n" for number in range(400)], leader()
    script = "\n".join([*exports, "exec floodmark produce orders"])
    with started(script, program=hosts.shell(CLIENT), stdin=subprocess.PIPE) as writer:
        print(*lines[:200], sep="", end="", file=writer.stdin, flush=True)
        wait_for(
            lambda: run("floodmark consume orders").stdout == "".join(lines[:200]), "the first half"
        )
        hosts.cut_off(first, True)
        assert "Wrote 400 records" in writer.communicate("".join(lines[200:]))[1]
    assert leader() != first
    hosts.cut_off(first, False)
    wait_until_healthy()

    nodes[first].terminate()
    assert nodes[first].wait() == 0
    Path(f"data-{first}").rename("broken-disk")
    start(first)
    wait_until_healthy()
    assert run("floodmark elect orders").returncode == 0 and leader() == first
    assert run("floodmark consume orders").stdout == "".join(lines)
    assert not any("PASSWORD" in Path(f"{number}.log").read_text() for number in NODES)


def test_systemd_finds_no_fault_in_the_unit(tmp_path):
    unit = (ROOT / "deploy/floodmark.service").read_text()
    assert commands(PAGE)[2] in unit
    (path := tmp_path / "floodmark.service").write_text(unit.replace("/opt/floodmark", sys.prefix))
    done = subprocess.run(
        [program("systemd-analyze"), "verify", path], capture_output=True, text=True
    )
    assert done.returncode == 0 and "floodmark" not in done.stderr, done.stderr
