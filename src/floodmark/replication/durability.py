"""Decides whether a partition's replicas must sync a record before it counts as theirs.

No one power cut may lose a committed record. It is safe in the page caches of two racks, or else
on disk. A record commits with as few as min.insync.replicas members in the ISR, so the page cache
is enough only if no rack holds that many of the partition's replicas (H6).
"""

from collections import Counter
from collections.abc import Mapping

from floodmark.metadata.records import Broker, Partition


def must_sync(
    partition: Partition,
    min_insync_replicas: int,
    brokers: Mapping[int, Broker],
    *,
    apart: bool = False,
) -> bool:
    """Brokers without a rack share one, unless `apart`. One not registered could be in any."""
    if any(replica not in brokers for replica in partition.replicas):
        return True
    by_rack = Counter(
        brokers[each].rack or (each if apart else None) for each in partition.replicas
    )
    return max(by_rack.values()) >= partition.required_in_sync(min_insync_replicas)
