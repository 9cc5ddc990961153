"""One seed's run: a cluster, clients and faults; then healing, and a look at what is left."""

import traceback
from collections import Counter
from dataclasses import dataclass

from floodmark.runtime.marks import Mark
from floodmark.sim import liveness
from floodmark.sim.budget import Budget
from floodmark.sim.clients import ALL_REPLICAS
from floodmark.sim.coordinated.workload import CoordinatedWorkload
from floodmark.sim.faults import Faults
from floodmark.sim.history import Violation
from floodmark.sim.nemesis import Nemesis
from floodmark.sim.operator import TOPIC, Operator
from floodmark.sim.plan import Plan, make_plan
from floodmark.sim.simulation import Simulation
from floodmark.sim.workload import Workload

LAST_WRITE_ATTEMPTS = 5


@dataclass(frozen=True, slots=True)
class Failure:
    invariant: str
    message: str
    timeline: str


@dataclass(frozen=True, slots=True)
class Run:
    seed: int
    digest: str
    counts: Counter[str]
    marks: Counter[Mark]
    failure: Failure | None


def run_seed(seed: int) -> Run:
    plan = make_plan(seed)
    with Simulation(
        seed,
        plan.brokers,
        plan.voters,
        plan.settings,
        plan.racks,
        spares=plan.spares,
        lists_voters=plan.lists_voters,
    ) as sim:
        sim.invariants.within_budget = not plan.reckless
        sim.invariants.checks_syncs = plan.cuts_racks
        workload, faults = Workload(sim, plan), Faults(sim, Budget(sim, plan))
        failure = None
        try:
            _play(sim, plan, workload, faults)
        except Violation as violation:
            failure = Failure(violation.invariant, str(violation), f"{plan}\n{sim.story()}")
        except Exception as error:
            message = "".join(traceback.format_exception(error))
            failure = Failure("crash", message, f"{plan}\n{sim.story()}")
        counts = Counter(
            acknowledged_writes=workload.acknowledged_writes,
            controller_elections=len(sim.invariants.quorum.leaders),
            elections=sim.invariants.quorum.elections,
            truncations=sim.marks[Mark.F6_TRUNCATED] + sim.marks[Mark.Q1_METADATA_TRUNCATED],
            faults=faults.count,
            transactions=workload.committed_transactions,
        )
        return Run(seed, sim.digest.hexdigest(), counts, sim.marks, failure)


def _play(sim: Simulation, plan: Plan, workload: Workload, faults: Faults) -> None:
    for machine in sim.machines.values():
        machine.clock_rate = sim.random.choice((1, 1, sim.random.uniform(0.9, 1.1)))
    sim.start()
    operator = Operator(sim, plan)
    _ensure_a_topic(sim, operator)
    coordinated = CoordinatedWorkload(sim, workload) if plan.coordinated else None
    nemesis = Nemesis(sim, faults, operator, workload)
    workload.start()
    nemesis.start()
    sim.run_for(plan.duration)

    sim.note("HEALING")
    nemesis.stop()
    faults.heal()
    sim.run_until(lambda: not operator.pending)
    workload.stop()
    if coordinated is not None:
        coordinated.stop()
    liveness.await_recovery(sim)
    _ensure_a_topic(sim, operator)
    _write_to_every_partition(sim, workload)
    liveness.await_recovery(sim)
    if coordinated is not None:
        coordinated.check_the_outcome()
    faults.check_exits()
    if not workload.acknowledged_writes:
        raise Violation("L3", "no write was ever acknowledged")


def _ensure_a_topic(sim: Simulation, operator: Operator) -> None:
    if not sim.partition_keys(TOPIC):
        operator.create_topic()
        sim.run_until(lambda: not operator.pending)


def _write_to_every_partition(sim: Simulation, workload: Workload) -> None:
    """L3. A few attempts, since a request that was stranded may still move a leader."""
    client = sim.new_client()
    for key in sim.partition_keys(TOPIC):
        for _ in range(LAST_WRITE_ATTEMPTS):
            if sim.finish(sim.spawn(workload.write(client, key, ALL_REPLICAS, 5))):
                break
            liveness.await_recovery(sim)
        else:
            if sim.image.partition(key) is not None:
                raise Violation("L3", f"partition {key[1]} takes no write, with every replica up")
    client.close()
