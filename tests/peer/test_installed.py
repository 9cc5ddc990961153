"""A user installs from git into an empty environment, and runs the flights through it."""

import os
import signal
import subprocess
import sys

import pytest

from floodmark.admin.client import Admin
from tests.support.commands import finish, reserve_ports_for_up, started, up, wait_until
from tests.support.flights import FLIGHTS, Journey, rows_written

pytestmark = [pytest.mark.full, pytest.mark.timeout(900)]


@pytest.fixture
def floodmark(request, tmp_path, monkeypatch):
    """The command, as installed from the last commit, in a folder of its own."""
    repository = request.config.rootpath
    if not (repository / ".git").exists():
        pytest.skip("this copy of the source is not a git repository")
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    subprocess.run([sys.executable, "-m", "venv", "environment"], check=True)
    constraints = ("--constraint", repository / "constraints.txt")
    install = ["environment/bin/pip", "install", *constraints, f"git+{repository.as_uri()}"]
    subprocess.run(install, check=True)
    return [tmp_path / "environment" / "bin" / "floodmark"]


def test_every_flight_comes_back_also_with_a_leader_killed_during_ingest(
    floodmark, flights, held, tmp_path
):
    _, announced = held.enter_context(up("--port", reserve_ports_for_up(held), program=floodmark))
    admin = held.enter_context(Admin(announced["bootstrap_servers"]))
    journey = Journey(announced["bootstrap_servers"], flights, tmp_path, "flights")
    admin.create_topic("flights", 6)
    leader = admin.describe_topic("flights")[0].leader
    with started(*journey.ingest, program=floodmark) as process:
        wait_until(lambda: admin.offsets("flights", [0])[0], process)
        before = len(admin.offsets("flights", [0])[0])
        os.kill(announced["brokers"][leader - 1]["pid"], signal.SIGKILL)
        status, _, errors = finish(process)
    assert (status, errors) == (0, "")
    assert before < len(admin.offsets("flights")[0]) / 2, "the kill came too late"
    assert rows_written(journey.sql, program=floodmark) == FLIGHTS
    assert rows_written(journey.export, program=floodmark) == FLIGHTS
    journey.check_output()
