"""A data directory and a checkpoint of each format version, as that version wrote them."""

from tests.support.secured import AUTHORIZER

SETTINGS = AUTHORIZER | {
    "super.users": "User:ANONYMOUS",
    "log.retention.ms": -1,
    "offsets.retention.minutes": 2**31 - 1,
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.num.partitions": 1,
    "transaction.state.log.min.isr": 1,
    "metadata.log.max.record.bytes.between.snapshots": 2000,
    "log.cleaner.backoff.ms": 100,
}


def copy_orders(spark, folder, servers):
    from floodmark import pipeline

    orders = pipeline.read_stream(spark, "orders", bootstrap_servers=servers)
    where = {"checkpoint": folder / "checkpoint", "bootstrap_servers": servers}
    pipeline.write_stream(orders, "copy", available_now=True, **where).awaitTermination()
