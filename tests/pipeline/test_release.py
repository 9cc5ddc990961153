"""Jobs that a release began go on exactly. Its code comes from the repository's history."""

import json
import os
import signal
from pathlib import Path

import pandas
import pytest

from tests.support.commands import reserve_ports_for_up, run, started, up
from tests.support.pipeline import column, objects
from tools.releases import COMMITS, release_python

pytestmark = [pytest.mark.full, pytest.mark.timeout(900)]

QUERY = "SELECT shop,  sum(n) AS total -- so far\nFROM orders WHERE shop <> 'a  b' GROUP BY shop"
INGEST = ("ingest", "in", "--topic", "orders", "--key", "shop", "--checkpoint", "ingest")
SQL = ("sql", QUERY, "--into", "totals", "--key", "shop", "--checkpoint", "sql")
EXPORT = ("export", "orders", "--to", "out", "--partition-by", "shop", "--checkpoint", "export")


def add_file(number):
    Path(f"in/{number}.csv").write_text(f"n,shop\n{number},north\n{10 * number},south\n")


def written(command, **how):
    status, output, errors = run(*command, "--json", **how)
    assert status == 0, errors
    return json.loads(output)["rows_written"]


@pytest.mark.parametrize("version", COMMITS)
def test_checkpoints_go_on_even_from_the_middle_of_a_batch(tmp_path, monkeypatch, held, version):
    monkeypatch.chdir(tmp_path)
    os.mkdir("in")
    # Without this setting, its second job would spend a while on saving Spark's classes.
    no_archive = ("--conf", "spark.driver.extraClassPath=none")
    release = ("env", f"TMPDIR={tmp_path}", *release_python(version, tmp_path / "release"), "-m")

    free_port = reserve_ports_for_up(held)
    with up("--data-dir", "old", "--port", free_port, program=(*release, "floodmark")) as (_, told):
        monkeypatch.setenv("FLOODMARK_BOOTSTRAP_SERVERS", told["bootstrap_servers"])
        add_file(1)
        for command in (INGEST, SQL, EXPORT):
            assert written((*command, *no_archive), program=(*release, "floodmark")) == 2
        add_file(2)
        for step, command in (("commit", INGEST), ("commit", SQL), ("moving", EXPORT)):
            dying = (*release, "tests.support.dying", step)
            with started(*command, *no_archive, program=dying) as process:
                assert process.wait() == -signal.SIGKILL

    with up("--data-dir", "old", "--port", free_port) as (_, told):
        servers = told["bootstrap_servers"]
        Path("ingest").rename("ingest-kept")
        assert "Either that checkpoint was deleted" in run(*INGEST)[2]
        Path("ingest-kept").rename("ingest")
        os.utime("in/1.csv", (0, 0))
        assert [written(command) for command in (INGEST, SQL, EXPORT)] == [0, 0, 2]
        add_file(3)
        commented = (SQL[0], f"/* now with a comment */ {QUERY}", *SQL[2:])
        assert [written(command) for command in (INGEST, commented, EXPORT)] == [2, 2, 2]

        numbers = [1, 2, 3, 10, 20, 30]
        assert column(servers, "orders", "n") == sorted(pandas.read_parquet("out")["n"]) == numbers
        assert sorted(row["total"] for row in objects(servers, "totals")) == [1, 3, 6, 10, 30, 60]
