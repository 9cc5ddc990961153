"""`floodmark sim`."""

import json
import os
import subprocess
import sys
from itertools import count, islice

import pytest
from typer.testing import CliRunner

from floodmark.cli.main import app
from floodmark.sim.run import run_seed
from tests.support.guards import GUARDS

MAX_SEEDS_PER_GUARD = 500


def simulate(*arguments, hash_seed="random"):
    command = [sys.executable, "-m", "floodmark", "sim", "--json", *arguments]
    environment = os.environ | {"PYTHONHASHSEED": hash_seed}
    finished = subprocess.run(command, capture_output=True, text=True, env=environment)
    report = json.loads(finished.stdout)
    assert [(each["replay"], each["message"]) for each in report["failed_runs"]] == []
    assert (finished.returncode, finished.stderr, report["failures"]) == (0, "", 0)
    return report


def test_the_invariants_hold_under_random_faults():
    report = simulate("--runs", "40")
    assert report["faults"] > 5 * report["runs"] == 200
    assert min(report["acknowledged_writes"], report["elections"], report["truncations"]) > 20


@pytest.mark.full
@pytest.mark.timeout(900)
def test_a_thousand_runs_hold_too_and_reach_the_rare_branches():
    report = simulate("--runs", "1000")
    # The rarest branches take about a hundred runs each, and any change to the code redraws them.
    assert len([name for name, runs in report["reached"].items() if not runs]) <= 2


def test_a_seed_gives_the_same_bytes_in_any_process_and_another_seed_others():
    digests = {
        simulate("--seed", "5", "--runs", "2", hash_seed=each)["digest"] for each in ("1", "2")
    }
    assert len(digests) == 1
    assert run_seed(5).digest == run_seed(5).digest != run_seed(6).digest
    in_process = json.loads(CliRunner().invoke(app, ["sim", "--seed", "5", "--json"]).stdout)
    assert in_process == simulate("--seed", "5")


def test_a_failure_shows_the_invariant_the_timeline_and_how_to_replay_it():
    with GUARDS["G10"]():
        failures = ((each, run_seed(each).failure) for each in count())
        seed = next(each for each, failure in failures if failure and failure.invariant == "S4")
        result = CliRunner().invoke(app, ["sim", "--seed", str(seed)])
    assert result.exit_code == 1
    for expected in (
        f"Seed {seed} broke S4",
        "FAULT: ",
        f"floodmark sim --seed {seed}",
        "Not reached",
    ):
        assert expected in result.stdout


@pytest.mark.full
@pytest.mark.timeout(900)
@pytest.mark.parametrize("guard", GUARDS)
def test_random_seeds_alone_catch_a_removed_guard(guard):
    with GUARDS[guard]():
        runs = islice(map(run_seed, count()), MAX_SEEDS_PER_GUARD)
        caught = next((run for run in runs if run.failure), None)
    assert caught is not None and caught.failure.invariant != "crash"
    assert run_seed(caught.seed).failure is None
    print(f"{guard}: {caught.seed + 1} seeds, {caught.failure.invariant}")
