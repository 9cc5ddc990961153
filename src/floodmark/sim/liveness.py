"""L1-L4: what must have come true some time after the faults have stopped."""

from floodmark.metadata.records import Partition
from floodmark.protocol.ids import PartitionKey
from floodmark.sim.history import Violation
from floodmark.sim.simulation import Simulation

DEADLINE = 60.0
CHECK_INTERVAL = 0.1


def await_recovery(sim: Simulation) -> None:
    deadline = sim.now + DEADLINE
    while (missing := shortfall(sim)) is not None:
        if sim.now > deadline:
            raise missing
        sim.run_for(CHECK_INTERVAL)


def shortfall(sim: Simulation) -> Violation | None:
    if sim.controller() is None:
        return Violation("L1", "no controller leads")
    for node_id, machine in sim.machines.items():
        quorum = machine.node and machine.node.quorum
        if machine.stopping:
            return Violation("L4", f"node {node_id} has not finished stopping")
        if not machine.ready or not quorum:
            return Violation("L1", f"node {node_id} is not ready: {machine.failure or 'it waits'}")
        if machine.is_among(sim.image.voters) is False:
            return Violation("L1", f"node {node_id} is a voter, but does not count")
        if quorum.view.image.end_offset != sim.image.end_offset:
            return Violation("L1", f"node {node_id} lacks the current metadata")
    if inactive := sorted({*sim.brokers} - sim.image.active_brokers()):
        return Violation("L1", f"brokers {inactive} run, but are not active")
    for topic, index, partition in sim.image.all_partitions():
        if found := _partition_shortfall(sim, (topic.topic_id, index), partition):
            return Violation(found[0], f"{topic.name}-{index} {found[1]}: {partition}")
    for node_id, machine in sim.machines.items():
        if any(each.host.reserve.disk_is_full for each in machine.replicas.values()):
            return Violation("L3", f"broker {node_id} takes its disk for full")
        if flipped := machine.flips_in_use():
            return Violation("L2", f"broker {node_id} has not mended {flipped}")
        for key in machine.replicas:
            if not (assigned := sim.image.partition(key)) or node_id not in assigned.replicas:
                return Violation("L4", f"broker {node_id} keeps a replica that was dropped")
    return None


def _partition_shortfall(
    sim: Simulation, key: PartitionKey, partition: Partition
) -> tuple[str, str] | None:
    if len(partition.isr) < len(partition.replicas) or partition.recovering:
        return "L2", "is not fully in sync"
    if partition.is_reassigning:
        return "L4", "is still being moved"
    rebalancing = sim.machines[partition.leader].config.auto_leader_rebalance_enable
    if rebalancing and partition.leader != partition.replicas[0]:
        return "L4", "is not led by its preferred replica"
    ends = set()
    for broker in partition.replicas:
        replica = sim.machines[broker].replicas.get(key)
        if replica is None or replica.partition != partition:
            return "L2", f"is out of date on broker {broker}"
        if replica.leadership and replica.leadership.proposal:
            return "L2", "has a proposal pending"
        if replica.purgatory:
            return "L4", f"has a write parked on broker {broker}"
        ends |= {replica.high_watermark, replica.log.end_offset}
    if len(ends) > 1:
        return "L2", f"has logs and high watermarks that end at {sorted(ends)}"
    copies = [sim.invariants.history(key).copies[broker] for broker in partition.replicas]
    start, end = max(copy.start_offset for copy in copies), ends.pop()
    # Replicas compact at their own pace. S6 and S13 compare them with what was committed.
    compacted = "compact" in sim.image.config_of(sim.image.topics[key[0]]).cleanup_policy
    if not compacted and len({tuple(copy.between(start, end)) for copy in copies}) > 1:
        return "L2", "has replicas that differ"
    return None
