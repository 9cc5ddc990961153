"""What a seed decides before its run begins."""

from dataclasses import dataclass
from random import Random

from floodmark.config.node import RACK_AWARE_SELECTOR

LAG_LIMIT = 0.8
SESSION_TIMEOUT = 1.2
REQUEST_TIMEOUT = 0.6
"""Timeouts are short beside the intervals at which idle nodes poll, so a run costs little."""


@dataclass(frozen=True, slots=True)
class Plan:
    brokers: list[int]
    voters: list[int]
    racks: dict[int, str]
    settings: dict[str, str]
    partitions: int
    smallest_minimum: int
    """No min.insync.replicas, and no set of replicas, is ever smaller in this run."""
    reckless: bool
    """The run may exceed the budget of damage. Then S5-S8 are not checked."""
    duration: float
    coordinated: bool
    """The run has groups and transactions too, and may have compaction."""
    cuts_racks: bool
    """Whole racks may lose power. min.insync.replicas then stays as it is."""

    spares: list[int]
    """Controllers that begin as observers. With any, the voters change during the run."""
    lists_voters: bool
    """Otherwise the nodes have only controller.quorum.bootstrap.servers."""

    def __str__(self) -> str:
        budget = "beyond the budget" if self.reckless else "within the budget"
        return (
            f"brokers {self.racks}, voters {self.voters}, spares {self.spares}, {budget}, "
            f"{self.settings}"
        )


def make_plan(seed: int) -> Plan:
    random = Random(f"plan {seed}")
    brokers = list(range(1, random.choices((3, 4, 5), (6, 3, 1))[0] + 1))
    first_voter = random.choice((1, 11))
    voters = list(range(first_voter, first_voter + random.choices((1, 3, 5), (9, 10, 1))[0]))
    minimum = random.choices((1, 2, 3), (2, 16, 2))[0]
    reckless = random.random() < 0.1
    settings: dict[str, object] = {
        "min.insync.replicas": minimum,
        "default.replication.factor": random.choice((3, 3, 3, len(brokers), max(minimum, 2))),
        "broker.heartbeat.interval.ms": 500,
        "broker.session.timeout.ms": round(1000 * SESSION_TIMEOUT * random.choice((1, 1, 2))),
        "controller.quorum.election.timeout.ms": 300,
        "controller.quorum.fetch.timeout.ms": 1600,
        "controller.quorum.request.timeout.ms": round(1000 * REQUEST_TIMEOUT),
        "replica.lag.time.max.ms": round(1000 * LAG_LIMIT),
        "replica.socket.timeout.ms": random.choice((400, 2000)),
        "replica.high.watermark.checkpoint.interval.ms": 2000,
        "log.retention.check.interval.ms": 1000,
        "log.scrub.interval.ms": 3000,
        "leader.imbalance.check.interval.seconds": random.choice((1, 2, 4)),
    }
    strategies = ("Aggressive", "Balanced") if reckless else ("Balanced",)
    for name, values in {
        "auto.leader.rebalance.enable": ("false",),
        "log.flush.interval.messages": (1, 10),
        "log.index.interval.bytes": (0, 200),
        "log.segment.bytes": (1024,),
        "max.incremental.fetch.session.cache.slots": (0, 1),
        "metadata.log.max.record.bytes.between.snapshots": (1000, 3000),
        "metadata.log.segment.bytes": (1024,),
        "num.replica.fetchers": (2,),
        "replica.fetch.max.bytes": (1, 400),
        "replica.selector.class": (RACK_AWARE_SELECTOR,),
        "unclean.recovery.strategy": strategies,
    }.items():
        if random.random() < 0.3:
            settings[name] = random.choice(values)
    coordinated = not reckless and seed % 3 == 2
    if coordinated:
        settings |= _coordinator_settings(random, settings["default.replication.factor"], minimum)
    rack_count = random.choice((1, 2, 3))
    # Without syncs, each power cut loses records, which the other rules must then make up for.
    syncs = random.random() < 0.5
    settings["log.sync.before.commit"] = str(syncs).lower()
    return Plan(
        brokers,
        voters,
        racks={each: f"rack{each % rack_count}" for each in brokers},
        settings={name: str(value) for name, value in settings.items()},
        partitions=random.choice((1, 1, 2, 3)),
        smallest_minimum=minimum,
        reckless=reckless,
        duration=random.uniform(5, 11),
        coordinated=coordinated,
        cuts_racks=syncs and not reckless and random.random() < 0.8,
        spares=[21, 22] if seed % 5 == 4 else [],
        lists_voters=seed % 10 not in (3, 9),
    )


def _coordinator_settings(random: Random, factor: object, minimum: int) -> dict[str, object]:
    settings: dict[str, object] = {
        "group.initial.rebalance.delay.ms": random.choice((0, 100)),
        "group.min.session.timeout.ms": 100,
        "group.consumer.heartbeat.interval.ms": 300,
        "group.consumer.session.timeout.ms": 1500,
        "group.share.min.record.lock.duration.ms": 1000,
        "offsets.commit.timeout.ms": 500,
        "transaction.abort.timed.out.transaction.cleanup.interval.ms": 500,
        "transaction.state.log.min.isr": minimum,
        "log.cleaner.backoff.ms": 700,
        "log.cleaner.min.cleanable.ratio": 0.1,
        "log.cleaner.dedupe.buffer.size": random.choice((500, 10**6)),
        # Longer than a fault can keep a broker's metadata stale.
        "log.cleaner.delete.retention.ms": 5000,
    }
    for topic in ("offsets.topic", "transaction.state.log"):
        settings |= {
            f"{topic}.num.partitions": 1,
            f"{topic}.replication.factor": factor,
            f"{topic}.segment.bytes": 1024,
        }
    return settings
