"""Under default settings, what was acknowledged survives, and no client is left waiting."""

import shlex
import shutil
import subprocess

from confluent_kafka import Producer

from floodmark.testing import SHORT_TIMEOUTS
from tests.support.manual import commands
from tests.support.operator import Operator
from tools.rig import Rig

LINES = "".join(f"{number}\n" for number in range(500))


def test_h6_one_racks_power_cut_loses_no_acknowledged_record():
    with Rig(settings={"broker.rack": "the only one"}) as rig:
        operator = Operator(rig.bootstrap_servers)
        rig.create_topic("orders")
        operator("produce", "orders", given=LINES)
        for act in (rig.pause, rig.power_off):
            for broker in (1, 2, 3):
                act(broker)
        rig.heal()
        assert operator("consume", "orders") == LINES


def test_a_stopped_cluster_is_backed_up_and_restored_as_the_manual_says(tmp_path):
    backup, restore = (each for each in commands("docs/deployment.md") if each.startswith("tar "))
    folders = [tmp_path / f"data/node-{number}" for number in (1, 2, 3)]

    def on_each_node(command):
        for folder in folders:
            own = command.replace("/var/lib/floodmark", str(folder))
            own = own.replace("backup.tgz", f"{folder.name}.tgz")
            subprocess.run(shlex.split(own), cwd=tmp_path, check=True)

    def write(lines):
        with Rig(data_dir=tmp_path / "data") as rig:
            operator = Operator(rig.bootstrap_servers)
            operator("produce", "orders", given=lines)
            return operator("consume", "orders")

    with Rig(data_dir=tmp_path / "data") as rig:
        rig.create_topic("orders")
    write(LINES)
    on_each_node(backup)
    assert write("a mistake\n") == LINES + "a mistake\n"
    for folder in folders:
        shutil.rmtree(folder)
        folder.mkdir()
    on_each_node(restore)
    assert write("more\n") == LINES + "more\n"


def test_b10_librdkafka_at_its_defaults_leaves_an_isolated_leader():
    with Rig(settings=SHORT_TIMEOUTS) as rig:
        rig.create_topic("orders")
        leader, outcomes = rig.leader("orders"), []
        producer = Producer({"bootstrap.servers": str(rig.addresses[leader])})
        for value in ("before", "after"):
            producer.produce("orders", value, on_delivery=lambda error, _: outcomes.append(error))
            # Left to itself, it would give up on a request only after 30 s.
            assert producer.flush(25) == 0
            rig.isolate(leader)
        assert outcomes == [None, None] and rig.leader("orders") != leader


def test_consume_names_an_offline_partition():
    with Rig(2, 1, settings={"default.replication.factor": 1}) as rig:
        operator = Operator(rig.bootstrap_servers)
        rig.create_topic("orders", 2)
        [offline] = [each.index for each in rig.admin.describe_topic("orders") if each.leader == 2]
        operator("produce", "orders", "--partition", 1 - offline, given="x\n")
        rig.stop(2)
        assert f"there is no leader for orders-{offline}" in operator("consume", "orders", status=1)
        assert operator("consume", "orders", "--partition", 1 - offline) == "x\n"
