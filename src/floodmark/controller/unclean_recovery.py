"""Chooses a leader by comparing logs, when no replica is known to be complete.

By default it waits until every replica that was last known to be eligible has reported, since any
one of them may be the only one that lost nothing. The most complete log wins (E5-E7).
"""

import logging
from dataclasses import dataclass, field

from msgspec.structs import replace

from floodmark.controller.partitions import change, without
from floodmark.metadata.image import Image
from floodmark.metadata.records import NO_LEADER, MetadataRecord, Partition
from floodmark.protocol.ids import PartitionKey
from floodmark.protocol.private import LogReport, ReportLogsRequest
from floodmark.runtime.marks import Mark
from floodmark.storage.epochs import NO_EPOCH, EpochTable

logger = logging.getLogger(__name__)

REPORT_TIMEOUT = 5.0
UNCLEAN_REQUEST_LIFETIME = 3.0
"""How long an operator's wish holds. The broker that took the request repeats it while it waits."""


@dataclass(slots=True)
class LogReports:
    """The reports about one partition, for one leaderless epoch."""

    leader_epoch: int
    reports: dict[int, tuple[int, LogReport]] = field(default_factory=dict)
    """By broker, with the broker epoch under which each was sent."""
    decidable_since: float | None = None
    aggressive_until: float = 0.0


def _reports_of(
    log_reports: dict[PartitionKey, LogReports], key: PartitionKey, epoch: int
) -> LogReports:
    if key not in log_reports or log_reports[key].leader_epoch != epoch:
        log_reports[key] = LogReports(epoch)
    return log_reports[key]


def request_unclean_election(
    log_reports: dict[PartitionKey, LogReports], key: PartitionKey, leader_epoch: int, now: float
) -> None:
    """An operator accepts the loss: elect the best log among those that report (E10)."""
    _reports_of(log_reports, key, leader_epoch).aggressive_until = now + UNCLEAN_REQUEST_LIFETIME


def note_reports(
    image: Image, log_reports: dict[PartitionKey, LogReports], request: ReportLogsRequest
) -> None:
    if not image.is_active(request.broker_id, request.broker_epoch):
        return
    for report in request.logs:
        key = (report.topic_id, report.partition_index)
        partition = image.partition(key)
        if partition and (partition.leader, partition.leader_epoch) == (
            NO_LEADER,
            report.leader_epoch,
        ):
            _reports_of(log_reports, key, report.leader_epoch).reports[request.broker_id] = (
                request.broker_epoch,
                report,
            )


def recover(
    image: Image, log_reports: dict[PartitionKey, LogReports], now: float
) -> list[MetadataRecord]:
    """Elect wherever the reports allow it, and forget the reports of epochs that are over."""
    records: list[MetadataRecord] = []
    active = image.active_brokers()
    for key, gathered in list(log_reports.items()):
        old = image.partition(key)
        if old is None or old.leader_epoch != gathered.leader_epoch:
            del log_reports[key]
            continue
        topic = image.topics[key[0]]
        reports = {
            broker_id: report
            for broker_id, (broker_epoch, report) in gathered.reports.items()
            if broker_id in old.replicas and image.is_active(broker_id, broker_epoch)
        }
        strategy = image.config_of(topic).recovery_strategy
        considered = candidates(
            old, "Aggressive" if now < gathered.aggressive_until else strategy, reports
        )
        if not considered:
            gathered.decidable_since = None
            continue
        if gathered.decidable_since is None:
            gathered.decidable_since = now
        if len(reports) < len(old.replicas) and now < gathered.decidable_since + REPORT_TIMEOUT:
            continue
        Mark.E7_RECOVERED.reach()
        winner = choose(old, considered, reports)
        logger.warning(
            "%s-%d: broker %d leads with the best log of %d, which ends at %d. %s",
            *(topic.name, key[1], winner, len(reports), reports[winner].end_offset),
            "It holds all that was synced"
            if len(reports) == len(old.replicas)
            else "What only the absent replicas held is lost",
        )
        wanted = replace(
            old,
            leader=winner,
            isr=(winner,),
            elr=(),
            last_known_elr=without(old.elr + old.last_known_elr, winner),
            recovering=True,
        )
        records.append(change(image, topic, key[1], wanted, active))
    return records


def candidates(partition: Partition, strategy: str, reports: dict[int, LogReport]) -> list[int]:
    """Return the replicas whose logs may be compared; none while the strategy says to wait."""
    if strategy == "Aggressive":
        return [replica for replica in partition.replicas if replica in reports]
    if strategy == "None" or partition.elr:
        return []
    # An outsider's uncommitted records of a higher epoch could beat committed ones. And any one
    # of the last known may be the only one that lost nothing, so all of them must report.
    awaited = partition.last_known_elr or partition.replicas
    return list(awaited) if all(replica in reports for replica in awaited) else []


def choose(partition: Partition, considered: list[int], reports: dict[int, LogReport]) -> int:
    # A log that was restarted empty has no epoch, but its start shows what others must reach.
    start = max(reports[replica].start_offset for replica in considered)

    def rank(replica: int) -> tuple[bool, int, int, int]:
        report = reports[replica]
        order = partition.replicas.index(replica)
        return report.end_offset >= start, _table(report).last_epoch, report.end_offset, -order

    best = max(considered, key=rank)
    longer = [replica for replica in reports if _extends(reports[replica], reports[best])]
    if longer:
        Mark.E7_LONGER_OUTSIDER_WON.reach()
    return max(longer, key=rank, default=best)


def _table(report: LogReport) -> EpochTable:
    return EpochTable((each.epoch, each.start_offset) for each in report.epochs)


def _extends(longer: LogReport, shorter: LogReport) -> bool:
    if longer.end_offset <= shorter.end_offset:
        return False
    last_epoch, table = _table(shorter).last_epoch, _table(longer)
    if last_epoch == NO_EPOCH:
        return shorter.end_offset == 0
    return table.epoch_at(shorter.end_offset - 1) == last_epoch
