"""To add a row, write a module like these and list its workload here."""

from benchmarks.workloads import (
    bulk,
    crowd,
    failover,
    java_client,
    latency,
    many_partitions,
    ready_made,
    restart,
    share_group,
    start_up,
)

WORKLOADS = (
    bulk.LARGE_BATCHES,
    bulk.SMALL_BATCHES,
    java_client.WORKLOAD,
    ready_made.WORKLOAD,
    bulk.TINY_RECORDS,
    latency.WORKLOAD,
    share_group.WORKLOAD,
    crowd.WORKLOAD,
    start_up.WORKLOAD,
    failover.WORKLOAD,
    many_partitions.WORKLOAD,
    restart.WORKLOAD,
)
