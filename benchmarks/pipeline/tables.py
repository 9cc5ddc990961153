"""Reads a table in which every key has been written twice, and reports the driver's memory."""

import json
import sys
from pathlib import Path

from benchmarks.pipeline.jobs import memory
from floodmark import pipeline


def main(servers: str, scratch: str, keys: str) -> None:
    spark = pipeline.session()
    for version in (1, 2):
        rows = spark.range(int(keys)).selectExpr("id", f"{version} AS version")
        pipeline.write(rows, "table", key="id", partitions=6, bootstrap_servers=servers)
    table = pipeline.latest(spark, "table", bootstrap_servers=servers)
    if table.groupBy("version").count().collect() != [(2, int(keys))]:
        sys.exit("the table is wrong")
    result = {name: [value] for name, value in memory(spark).items()}
    Path(scratch, "result.json").write_text(json.dumps(result))


if __name__ == "__main__":
    main(*sys.argv[1:])
