"""The last record of each key, as compaction would leave it."""

from pyspark.sql import DataFrame, functions


def latest_records(records: DataFrame) -> DataFrame:
    """Deleted keys are left out. A record without a key stays, to be reported as a bad one.

    Offsets order a key's records. It has some in two partitions only if the topic has gained
    partitions since, and then their timestamps decide.
    """
    keyless = functions.expr("if(key IS NULL, struct(partition, offset), NULL) AS keyless")
    in_partition = records.groupBy("key", keyless, "partition").agg(
        functions.max_by(functions.struct(*records.columns), "offset").alias("last")
    )
    order = functions.struct("last.timestamp", "partition")
    last = in_partition.groupBy("key", "keyless").agg(functions.max_by("last", order).alias("last"))
    return last.select("last.*").where("value IS NOT NULL")
