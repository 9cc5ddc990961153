"""Prometheus itself checks the alert rules and the metrics."""

import json
import subprocess

import pytest

from tests.support.operator import Operator, consecutive_ports, fetch_page
from tests.support.programs import program
from tools.rig import Rig

pytestmark = pytest.mark.full

REPLICAS, CONTROLLER = "kafka_server_replicamanager_", "kafka_controller_kafkacontroller_"
QUIET = {CONTROLLER + "activecontrollercount": "1x60"}
CASES = [
    ({REPLICAS + "isrexpands_total": "0 9x59", REPLICAS + "isrshrinks_total": "0 9x59"}, []),
    ({CONTROLLER + "activecontrollercount": "0x60"}, ["NoActiveController"]),
    ({CONTROLLER + "offlinepartitionscount": "2x60"}, ["OfflinePartitions"]),
    ({REPLICAS + "underminisrpartitioncount": "2x60"}, ["UnderMinimumIsr"]),
    ({REPLICAS + "underreplicatedpartitions": "2x60"}, ["UnderReplicatedPartitions"]),
    ({REPLICAS + "failedisrupdates_total": "0+1x60"}, ["FailedIsrUpdates"]),
    ({"floodmark_disk_full": "1x60"}, ["DiskFull"]),
    ({"floodmark_disk_free_bytes": "9x60", "floodmark_disk_size_bytes": "100x60"}, ["DiskFilling"]),
    ({"floodmark_unmendable_replicas": "1x60"}, ["UnreadableRecords"]),
    (
        {REPLICAS + "isrexpands_total": "0+1x60", REPLICAS + "isrshrinks_total": "0+1x60"},
        ["IsrShrinking", "IsrThrashing"],
    ),
]


def test_each_alert_fires_for_its_cause_alone(request, tmp_path):
    def case(series, alerts):
        firing = {
            "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
            "eval_time": "50m",
            "exp_samples": [{"labels": f'{{alertname="{each}"}}', "value": 1} for each in alerts],
        }
        given = [{"series": name, "values": each} for name, each in (QUIET | series).items()]
        return {"interval": "1m", "input_series": given, "promql_expr_test": [firing]}

    rules = request.config.rootpath / "deploy/alerts.yml"
    cases = {"rule_files": [str(rules)], "tests": [case(*each) for each in CASES]}
    (tmp_path / "cases.yml").write_text(json.dumps(cases))
    subprocess.run([program("promtool"), "check", "rules", rules], check=True)
    subprocess.run([program("promtool"), "test", "rules", tmp_path / "cases.yml"], check=True)


def test_prometheus_finds_no_fault_in_the_metrics(held):
    [port] = consecutive_ports(1, held)
    with Rig(1, 1, settings={"metrics.listener": f"127.0.0.1:{port}"}) as rig:
        rig.create_topic("orders")
        Operator(rig.bootstrap_servers)("produce", "orders", given="x\n")
        _, text = fetch_page(f"http://127.0.0.1:{port}/metrics")
    assert "bytesin_total" in text
    subprocess.run([program("promtool"), "check", "metrics"], input=text.encode(), check=True)
