"""What earlier versions stored still opens whole."""

import tarfile
from pathlib import Path

import pytest

from floodmark import pipeline
from tests import stored
from tests.support.operator import Operator
from tools.rig import Rig


@pytest.mark.parametrize("version", [1])
def test_a_cluster_and_a_job_go_on_from_where_they_were(spark, tmp_path, version):
    with tarfile.open(Path(stored.__file__).with_name(f"format-{version}.tar.gz")) as archive:
        archive.extractall(tmp_path, filter="data")
    assert list(tmp_path.rglob("*.snapshot"))
    with Rig(1, 1, data_dir=tmp_path, settings=stored.SETTINGS) as rig:
        operator, servers = Operator(rig.bootstrap_servers), rig.bootstrap_servers
        assert [each["user"] for each in operator.json("users", "list")] == ["ada"]
        assert [each["name"] for each in operator.json("acls", "list", "ada")] == ["orders"]
        assert list(map(int, operator("consume", "prices").split())) == [4, 5]
        assert (
            operator.json("topics", "describe", "prices")["settings"]["cleanup.policy"] == "compact"
        )
        assert '{"id": -1}' in operator("consume", "orders", "--uncommitted")
        assert operator.json("groups", "describe", "floodmark-copy")["lag"] == 0

        pipeline.write(spark.range(10, 15), "orders", bootstrap_servers=servers)
        stored.copy_orders(spark, tmp_path, servers)
        copy = pipeline.read(spark, "copy", bootstrap_servers=servers)
        assert sorted(row.id for row in copy.collect()) == list(range(15))
