"""To add a row, write a module like these and list its workload here."""

from benchmarks.workloads import bulk, failover, latency, start_up

WORKLOADS = (
    bulk.LARGE_BATCHES,
    bulk.SMALL_BATCHES,
    bulk.PIPELINED_BATCHES,
    latency.WORKLOAD,
    start_up.WORKLOAD,
    failover.WORKLOAD,
)
