"""One soak, from an empty cluster to its findings."""

import sys
import time
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from random import Random

from floodmark.errors import FloodmarkError
from tools.rig import Rig, wait_for
from tools.soak.clients import load, read_log
from tools.soak.faults import FAULTS, PARTITIONS, SESSION_TIMEOUT, TOPIC, Fault
from tools.soak.history import History, check

# The fourth broker does not vote, so that faults reach both kinds of node.
BROKERS = 4
SETTINGS = {
    "broker.session.timeout.ms": round(SESSION_TIMEOUT * 1000),
    "broker.heartbeat.interval.ms": 500,
    "replica.lag.time.max.ms": 5000,
    "log.segment.bytes": 256 * 1024,
}
WRITES_BETWEEN_FAULTS = 300


@dataclass
class Outcome:
    history: History = field(default_factory=History)
    faults: Counter[str] = field(default_factory=Counter)
    findings: list[str] = field(default_factory=list)


def soak(seconds: float, seed: int, directory: Path) -> Outcome:
    outcome = Outcome()
    with Rig(BROKERS, data_dir=directory, settings=SETTINGS) as rig:
        rig.create_topic(TOPIC, PARTITIONS)
        try:
            with load(rig, TOPIC, outcome.history):
                _disturb(rig, Random(seed), seconds, outcome)
            outcome.findings += audit(rig, TOPIC, outcome.history)
        except (FloodmarkError, TimeoutError) as error:
            outcome.findings.append(f"stuck: {error}")
        for node in rig.nodes.processes.values():
            if not node.running:
                outcome.findings.append(f"down: node {node.node_id}: {node.cause_of_exit}")
            if "Traceback" in node.log.read_text(errors="replace"):
                outcome.findings.append(f"traceback: in {node.log}")
    return outcome


def audit(rig: Rig, topic: str, history: History) -> list[str]:
    rig.wait_until_in_sync()
    findings = check(history, read_log(rig, topic))
    return findings + [
        f"unequal: the replicas of partition {index} differ"
        for index in rig.unequal_partitions(topic)
    ]


def wait_for_writes(history: History, partitions: int, count: int = WRITES_BETWEEN_FAULTS) -> None:
    """Wait for `count` more acknowledgements, with some from every partition."""
    before = history.acknowledged.copy()

    def enough() -> bool:
        if len(history.acknowledged) < len(before) + count:
            return False
        return len({each.partition for each in history.acknowledged.copy() - before}) == partitions

    wait_for(enough, "writes to every partition")


def _disturb(rig: Rig, random: Random, seconds: float, outcome: Outcome) -> None:
    start = time.monotonic()
    remaining: list[Fault] = []
    wait_for_writes(outcome.history, PARTITIONS)
    while (elapsed := time.monotonic() - start) < seconds:
        # Drawn without replacement, so that a short soak still meets every kind.
        remaining = remaining or random.sample(FAULTS, len(FAULTS))
        fault = remaining.pop()
        name = fault.__name__.replace("_", " ")
        print(f"{elapsed:7.1f} s  {name}: ", end="", file=sys.stderr, flush=True)
        print(fault(rig, random), file=sys.stderr)
        outcome.faults[name] += 1
        # The guarantee covers one damaged replica at a time. A node that has started again
        # already counts in the quorum; its replicas are whole once they are back in the ISR.
        rig.wait_until_in_sync()
        wait_for_writes(outcome.history, PARTITIONS)
