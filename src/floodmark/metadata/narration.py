"""Puts the history into sentences."""

from collections.abc import Iterator

from floodmark.metadata import records
from floodmark.metadata.history import Change
from floodmark.metadata.records import NO_LEADER, MetadataRecord, Partition

LEADER, LEFT, JOINED, OTHER = "leader", "left", "joined", "other"
_FATES = {
    records.GONE: "its process was gone",
    records.SILENT: "it sent the controller no heartbeat for broker.session.timeout.ms",
    records.RETIRED: "it was unregistered",
    "": "it was shutting down",
}
_TROUBLES = {records.DAMAGED: "had a damaged log", records.DISK_FULL: "had a full disk"}


def tell_cluster_event(record: MetadataRecord) -> str:
    match record:
        case records.LeaderChanged(leader):
            return f"Node {leader} became the active controller."
        case records.TopicCreated(_, name, _):
            return f"Topic {name} was created."
        case records.BrokerChanged(broker_id, False, False, _):
            return f"Broker {broker_id} began to serve."
        case records.BrokerChanged(broker_id, False, True, _):
            return f"Broker {broker_id} began to hand its partitions over."
    assert isinstance(record, records.BrokerChanged)
    return f"Broker {record.broker_id} was fenced: {_FATES[record.cause]}."


def tell_change(change: Change) -> Iterator[tuple[str, int, str]]:
    """Yield the kind of each event, the broker that it is about, and a sentence."""
    old, new = change.old, change.new
    if old is None:
        yield LEADER, new.leader, f"Broker {new.leader} was the first choice for the new partition."
        return
    if new.is_reassigning and (new.adding, new.removing) != (old.adding, old.removing):
        target = [each for each in new.replicas if each not in new.removing]
        yield OTHER, NO_LEADER, f"A move to brokers {target} began."
    for member in old.isr:
        if member not in new.isr:
            yield LEFT, member, f"Broker {member} left the ISR: {_why_left(member, change)}."
    if new.leader != old.leader:
        yield LEADER, new.leader, _election(old, new, _trouble(change))
    for member in new.isr:
        if member not in old.isr and member != new.leader:
            yield JOINED, member, f"Broker {member} caught up, and joined the ISR."
    for member in old.elr:
        if member in new.last_known_elr and not new.recovering:
            lost = "it did not stop cleanly, so it may have lost records"
            if trouble := _trouble(change):
                lost = f"it {trouble}"
            yield OTHER, member, f"Broker {member} ceased to be eligible as leader: {lost}."
    if not new.is_reassigning and (old.is_reassigning or new.replicas != old.replicas):
        yield OTHER, NO_LEADER, f"A move ended, with the replicas on brokers {list(new.replicas)}."


def _why_left(member: int, change: Change) -> str:
    cause = change.cause
    if member not in change.new.replicas:
        return "its replica was moved away"
    if isinstance(cause, records.BrokerChanged) and cause.broker_id == member:
        return _FATES[cause.cause]
    if trouble := _trouble(change):
        return f"it {trouble}"
    return "it had not caught up with the leader for replica.lag.time.max.ms"


def _trouble(change: Change) -> str | None:
    cause = change.cause
    return _TROUBLES.get(cause.cause) if isinstance(cause, records.PartitionChanged) else None


def _election(old: Partition, new: Partition, trouble: str | None) -> str:
    if new.leader == NO_LEADER:
        return "The partition lost its leader: no replica known to be complete was running."
    if trouble:
        reason = f"broker {old.leader} {trouble}, and handed over"
    elif new.recovering and old.elr:
        reason = "it was forced while the complete replicas were away, so records may be lost"
    elif new.recovering:
        reason = (
            "no eligible replica had stopped cleanly, and its log was the best of those compared"
        )
    elif new.leader in old.elr:
        reason = "the ISR was empty, and as an eligible replica it held every committed record"
    elif old.leader not in new.isr:
        reason = f"broker {old.leader} had left the ISR, and it was the first replica still in sync"
    else:
        reason = "it is the preferred leader, and was in sync"
    return f"Broker {new.leader} was elected in epoch {new.leader_epoch}: {reason}."
