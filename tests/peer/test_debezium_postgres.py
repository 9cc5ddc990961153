"""A Postgres table's changes, through Debezium in Kafka Connect, into a Delta table."""

import json
import os
import random
import shutil
import subprocess
import tempfile
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path

import pytest

from benchmarks.apache_kafka import QUICK_START, VERSION
from floodmark.cluster.ports import reserve_ports
from floodmark.config.properties import format_properties
from floodmark.pipeline.spark.jars import resolve
from floodmark.pipeline.topic import Topic
from tests.support import lakehouse
from tests.support.commands import run
from tests.support.java import jdk
from tests.support.pipeline import messages
from tools.rig import wait_for

pytestmark = [pytest.mark.full, pytest.mark.timeout(900)]

TOPIC = "shop.public.orders"
JSON = "org.apache.kafka.connect.json.JsonConverter"
PARSERS = {"total": Decimal, "rate": Decimal, "day": date.fromisoformat}
PARSERS |= dict.fromkeys(("at", "zoned"), datetime.fromisoformat)


@pytest.fixture
def postgres(held):
    """Return its port, and a function that runs a statement."""
    if not shutil.which("initdb"):
        pytest.skip("PostgreSQL is not installed")
    folder, [port] = held.enter_context(tempfile.TemporaryDirectory()), reserve_ports(1, held)
    # It refuses to run as root.
    user = {"user": "nobody", "cwd": folder} if os.getuid() == 0 else {}
    if user:
        shutil.chown(folder, "nobody")
    subprocess.run(
        ["initdb", "-U", "test", "-A", "trust", folder], check=True, capture_output=True, **user
    )
    settings = ("-h", "127.0.0.1", "-p", str(port), "-k", "", "-c", "wal_level=logical")
    server = held.enter_context(subprocess.Popen(["postgres", "-D", folder, *settings], **user))
    held.callback(server.send_signal, 3)
    client = ["psql", f"postgresql://test@127.0.0.1:{port}/postgres", "-At", "-c"]
    wait_for(
        lambda: not subprocess.run([*client, "SELECT 1"], capture_output=True).returncode,
        "Postgres",
    )
    return port, lambda statement: subprocess.check_output([*client, statement], text=True)


def start_connect(held, servers, port, folder: Path):
    [rest] = reserve_ports(1, held)
    worker = {"bootstrap.servers": servers, "key.converter": JSON, "value.converter": JSON}
    worker |= {"listeners": f"http://127.0.0.1:{rest}", "plugin.discovery": "service_load"}
    worker |= {"offset.storage.file.filename": str(folder / "offsets")}
    connector = {"name": "shop", "topic.prefix": "shop", "plugin.name": "pgoutput"}
    connector |= {"connector.class": "io.debezium.connector.postgresql.PostgresConnector"}
    database = {
        "hostname": "127.0.0.1",
        "port": port,
        "user": "test",
        "password": "x",
        "dbname": "postgres",
    }
    connector |= {f"database.{name}": str(value) for name, value in database.items()}
    for name, settings in (("worker", worker), ("connector", connector)):
        (folder / f"{name}.properties").write_text(format_properties(settings))
    jars = resolve(
        [f"org.apache.kafka:connect-runtime:{VERSION}", f"org.apache.kafka:connect-json:{VERSION}"]
    )
    jars += resolve(["io.debezium:debezium-connector-postgres:3.7.1.Final"])
    java = [jdk(), *QUICK_START, "-cp", os.pathsep.join(map(str, jars))]
    program = [
        "org.apache.kafka.connect.cli.ConnectStandalone",
        "worker.properties",
        "connector.properties",
    ]
    connect = held.enter_context(subprocess.Popen([*java, *program], cwd=folder))
    held.callback(connect.kill)
    return connect


def test_the_table_ends_equal_to_its_source(rig, postgres, held, tmp_path):
    (port, sql), servers, chance = postgres, rig.bootstrap_servers, random.Random(7)
    sql(
        """CREATE TABLE orders (id int PRIMARY KEY, total numeric(12, 2), rate numeric, day date,
            at timestamp, zoned timestamptz);
        INSERT INTO orders SELECT n, n * 1.01, n / 8.0, DATE '2026-01-01' + n, localtimestamp, now()
        FROM generate_series(1, 200) AS n"""
    )
    rig.create_topic(TOPIC, 3)
    connect = start_connect(held, servers, port, tmp_path)
    for day in range(3):
        last = 1000 + day
        if day == 2:
            sql("ALTER TABLE orders ADD COLUMN note text")
        for _ in range(20 * day):
            some = f"WHERE id = {chance.randrange(200)}"
            change = chance.choice(["total = -total * 2", "id = -id", "day = NULL"])
            sql(
                f"DELETE FROM orders {some}"
                if chance.random() < 0.3
                else f"UPDATE orders SET {change} {some}"
            )
        sql(f"INSERT INTO orders (id) VALUES ({last})")

        def has_arrived(last=last):
            assert connect.poll() is None
            keys = [json.loads(each.key())["payload"]["id"] for each in messages(servers, TOPIC)]
            return last in keys and sum(map(len, Topic.existing(servers, TOPIC).offsets())) >= 201

        wait_for(has_arrived, "the day's last change", 180)
        table = ("--to", tmp_path / "out", "--format", "delta", "--checkpoint", tmp_path / "state")
        status, _, errors = run("export", TOPIC, *table, "--cdc", "debezium", "-b", servers)
        assert (status, errors) == (0, "")
        lines = sql("SELECT row_to_json(orders) FROM orders").splitlines()
        expected = [
            {
                name: value and PARSERS.get(name, lambda same: same)(value)
                for name, value in row.items()
            }
            for row in (json.loads(each, parse_float=str) for each in lines)
        ]
        found = [
            {name: row[name] for name in row if name != "_key"}
            for row in lakehouse.rows("delta", tmp_path / "out")
        ]
        assert sorted(found, key=lambda row: row["id"]) == sorted(
            expected, key=lambda row: row["id"]
        )
