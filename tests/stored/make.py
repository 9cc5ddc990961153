"""python -m tests.stored.make VERSION"""

import sys
import tarfile
import tempfile
from pathlib import Path

from confluent_kafka import Producer

from floodmark import pipeline
from tests.stored import SETTINGS, copy_orders
from tests.support.operator import Operator
from tools.rig import Rig, wait_for


def fill(rig, folder):
    operator, spark = Operator(rig.bootstrap_servers), pipeline.session()
    operator("users", "set", "ada", given="not a secret")
    operator("acls", "add", "ada", "read", "--topic", "orders")
    operator(
        "topics",
        "create",
        "prices",
        "--set",
        "cleanup.policy=compact",
        "--set",
        "segment.bytes=1024",
        "--set",
        "min.cleanable.dirty.ratio=0",
    )
    for number in range(6):
        operator("produce", "prices", "--key-separator", ":", given=f"tea:{number:0600}\n")
    wait_for(lambda: len(operator("consume", "prices").splitlines()) == 2, "compaction")
    pipeline.write(spark.range(10), "orders", partitions=2, bootstrap_servers=rig.bootstrap_servers)
    producer = Producer(rig.producer_settings | {"transactional.id": "undone"})
    producer.init_transactions()
    producer.begin_transaction()
    producer.produce("orders", '{"id": -1}')
    producer.flush()
    producer.abort_transaction()
    copy_orders(spark, folder, rig.bootstrap_servers)


def anonymous(entry):
    return entry.replace(uid=0, gid=0, uname="", gname="", deep=False)


with tempfile.TemporaryDirectory() as scratch:
    with Rig(1, 1, data_dir=scratch, settings=SETTINGS) as rig:
        fill(rig, Path(scratch))
    with tarfile.open(Path(__file__).with_name(f"format-{sys.argv[1]}.tar.gz"), "x:gz") as archive:
        for name in ("node-1", "checkpoint"):
            archive.add(Path(scratch, name), name, filter=anonymous)
