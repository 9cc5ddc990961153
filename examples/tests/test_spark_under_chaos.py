"""A PySpark job that copies a topic stays exact while brokers fail under it."""

import pytest

from floodmark import pipeline
from floodmark.testing import compare


@pytest.mark.full
def test_a_stream_is_copied_exactly(kafka_cluster, tmp_path):
    spark, where = pipeline.session(), {"bootstrap_servers": kafka_cluster.bootstrap_servers}
    pipeline.write(spark.range(6000), "numbers", partitions=3, **where)

    with kafka_cluster.chaos(seed=1):
        numbers = pipeline.read_stream(
            spark, "numbers", options={"maxOffsetsPerTrigger": "1000"}, **where
        )
        query = pipeline.write_stream(
            numbers, "copy", checkpoint=tmp_path / "checkpoint", available_now=True, **where
        )
        query.awaitTermination()

    assert compare(range(6000), [row.id for row in pipeline.read(spark, "copy", **where).collect()])
