"""A user installs into an empty environment, from git or from a wheel, and runs the flights."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from zipfile import ZipFile

import pytest

from floodmark.admin.admin_client import Admin
from floodmark.cli.main import NEEDS_SPARK
from tests.support.commands import finish, reserve_ports_for_up, run, started, up, wait_until
from tests.support.flights import FLIGHTS, Journey, rows_written
from tests.support.manual import blocks
from tests.support.operator import ask_console, fetch_page

pytestmark = [pytest.mark.full, pytest.mark.timeout(900)]


@pytest.fixture
def repository(request, tmp_path, monkeypatch):
    if not (request.config.rootpath / ".git").exists():
        pytest.skip("this copy of the source is not a git repository")
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    subprocess.run(["git", "clone", "--quiet", request.config.rootpath, "clone"], check=True)
    return tmp_path / "clone"


def install(repository, *wanted):
    """Return the folder of the new environment's programs."""
    subprocess.run([sys.executable, "-m", "venv", "environment"], check=True)
    constraints = ("--constraint", repository / "constraints.txt")
    subprocess.run(["environment/bin/pip", "install", *constraints, *wanted], check=True)
    return repository.parent / "environment" / "bin"


@pytest.fixture(params=["git", "wheel"])
def floodmark(request, repository):
    """The command, as installed from the last commit."""
    if request.param == "git":
        return [
            install(repository, f"floodmark[delta,iceberg] @ git+file://localhost{repository}")
            / "floodmark"
        ]
    # This builds the source package, and the wheel from that.
    subprocess.run([sys.executable, "-m", "build", repository], check=True)
    [wheel] = repository.glob("dist/*.whl")
    assert sum(name.endswith(".so") for name in ZipFile(wheel).namelist()) == 2
    return [install(repository, f"{wheel}[delta,iceberg]") / "floodmark"]


def test_without_a_compiler_it_works_and_says_that_it_is_slower(repository, held, monkeypatch):
    monkeypatch.setenv("CC", "false")
    programs = install(repository, repository, "pytest", "confluent-kafka")
    example = shutil.copy(repository / "examples/tests/test_failover.py", ".")
    subprocess.run([programs / "pytest", example], check=True)
    with up("--port", reserve_ports_for_up(held), program=[programs / "floodmark"]) as (
        _,
        announced,
    ):
        assert "<title>" in fetch_page(announced["console"])[1]
    assert Path("floodmark-data/node-1.log").read_text().count("far slower") == 1


def test_without_spark_it_is_small_and_all_but_the_pipeline_works(repository, held):
    programs = install(repository, f"git+{repository.as_uri()}#subdirectory=light")
    files = [
        each for each in programs.parent.rglob("*") if each.is_file() and not each.is_symlink()
    ]
    assert sum(each.stat().st_size for each in files) < 150e6
    command = [programs / "floodmark"]
    _, announced = held.enter_context(up("--port", reserve_ports_for_up(held), program=command))
    servers = ("-b", announced["bootstrap_servers"])
    assert ask_console(announced["console"], "cluster")["problems"] == []
    Path("a.proto").write_text('syntax = "proto3"; message A {}')
    assert (
        "pip install grpcio-tools"
        in run("schemas", "register", "a", "a.proto", *servers, program=command)[2]
    )
    subprocess.run([programs / "pip", "install", f"{repository}/light[protobuf]"], check=True)
    check_the_registry(command, announced)
    Path("job.py").touch()
    assert run("--version", program=command)[0] == 0
    for job in (
        "ingest job.py --topic t",
        "sql 1",
        "export t --to out",
        "replay . --topic t",
        "run job.py",
        "audit",
    ):
        status, _, errors = run(*job.split(), *servers, program=command)
        assert (status, errors) == (1, f"floodmark: {NEEDS_SPARK}\n")
    subprocess.run([programs / "pip", "install", "pytest"], check=True)
    Path("test_page.py").write_text(blocks("docs/testing.md", "python")[0])
    subprocess.run([programs / "pytest", "test_page.py"], check=True)


def check_the_registry(command, announced):
    servers = ("-b", announced["bootstrap_servers"])
    for kind in ("avro", "protobuf", "json-schema"):
        assert run("topics", "create", kind, *servers, program=command)[0] == 0
        producing = [*command, "produce", kind, "--value-format", kind, *servers]
        subprocess.run(producing, input=b'{"cents":5}', check=True)
        assert run("consume", kind, *servers, program=command)[1] == '{"cents":5}\n'
    assert len(json.loads(fetch_page(f"{announced['schema_registry']}/subjects")[1])) == 3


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
    check_the_registry(floodmark, announced)
    servers = ("-b", announced["bootstrap_servers"])
    for kind in ("delta", "iceberg"):
        exporting = ("export", "avro", "--to", kind, "--format", kind, "--json", *servers)
        assert rows_written(exporting, program=floodmark) == 1
        assert run("ingest", kind, "--topic", f"from-{kind}", *servers, program=floodmark)[0] == 0
        assert run("consume", f"from-{kind}", *servers, program=floodmark)[1] == '{"cents":5}\n'
