"""Nodes that are each run by `floodmark node`, from a file of their own."""

import socket
import subprocess
from collections import defaultdict
from contextlib import ExitStack

from floodmark.cluster.ports import LOOPBACK, reserve_ports
from floodmark.config.properties import format_properties
from tests.support.commands import FLOODMARK
from tests.support.operator import Operator
from tools.rig import wait_for


class Nodes(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self._folder, self._processes, self._brokers = folder, {}, {}
        self._ports = defaultdict(lambda: reserve_ports(2, self))
        self.callback(self._check_logs)

    @property
    def servers(self):
        return ",".join(f"{LOOPBACK}:{port}" for port in self._brokers.values())

    @property
    def operator(self):
        return Operator(self.servers)

    def controller(self, node_id):
        return f"{LOOPBACK}:{self._ports[node_id][1]}"

    def file(self, node_id):
        return self._folder / f"{node_id}.properties"

    def start(self, node_id, roles, seeds, more=None, program=FLOODMARK):
        listeners = {
            "broker": f"PLAINTEXT://{LOOPBACK}:{self._ports[node_id][0]}",
            "controller": f"CONTROLLER://{self.controller(node_id)}",
        }
        settings = {
            "node.id": str(node_id),
            "process.roles": roles,
            "listeners": ",".join(listeners[each] for each in roles.split(",")),
            "controller.listener.names": "CONTROLLER",
            "controller.quorum.bootstrap.servers": ",".join(map(self.controller, seeds)),
            "log.dirs": str(self._folder / f"data-{node_id}"),
        }
        self.file(node_id).write_text(format_properties(settings | (more or {})))
        if "broker" in roles:
            self._brokers[node_id] = self._ports[node_id][0]
        self.restart(node_id, program)

    def restart(self, node_id, program=FLOODMARK):
        with self.file(node_id).with_suffix(".log").open("ab") as log:
            process = subprocess.Popen(
                [*program, "node", self.file(node_id)], stdout=log, stderr=log
            )
        self._processes[node_id] = self.enter_context(process)
        self.callback(process.kill)

    def kill(self, node_id):
        self._processes[node_id].kill()
        self._processes[node_id].wait()

    def stop(self, node_id):
        self._processes[node_id].terminate()
        assert self._processes[node_id].wait() == 0

    def wait_for_brokers(self):
        def listens(port):
            with socket.socket() as trial:
                return trial.connect_ex((LOOPBACK, port)) == 0

        def all_serve():
            done = self.operator.run("status")
            return f"Healthy: {len(self._brokers)} broker".encode() in done.stdout

        wait_for(lambda: all(map(listens, self._brokers.values())) and all_serve(), "the brokers")

    def _check_logs(self):
        for log in self._folder.glob("*.log"):
            assert "Traceback" not in log.read_text(), log.read_text()
