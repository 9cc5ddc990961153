"""Requests between nodes for the rules that go beyond Kafka. They are never advertised."""

from collections.abc import Sequence
from typing import Annotated

from floodmark.protocol.schema import ZERO_ID, Api, Message, Wire

FIRST_PRIVATE_KEY = 20_000


class VoterEpochRequest(Message, kw_only=True):
    cluster_id: Annotated[str | None, Wire("string", null_since=0)] = None


class VoterEpochResponse(Message, kw_only=True):
    error_code: Annotated[int, Wire("int16")] = 0
    epoch: Annotated[int, Wire("int32")] = 0
    newest_metadata_version: Annotated[int, Wire("int16")] = 0


class ProbeRequest(Message, kw_only=True):
    pass


class ProbeResponse(Message, kw_only=True):
    cluster_id: Annotated[str | None, Wire("string", null_since=0)] = None
    broker_id: Annotated[int, Wire("int32")] = 0
    incarnation_id: Annotated[bytes, Wire("uuid")] = ZERO_ID


class EpochStart(Message, kw_only=True):
    epoch: Annotated[int, Wire("int32")] = 0
    start_offset: Annotated[int, Wire("int64")] = 0


class LogReport(Message, kw_only=True):
    topic_id: Annotated[bytes, Wire("uuid")] = ZERO_ID
    partition_index: Annotated[int, Wire("int32")] = 0
    leader_epoch: Annotated[int, Wire("int32")] = 0
    start_offset: Annotated[int, Wire("int64")] = 0
    end_offset: Annotated[int, Wire("int64")] = 0
    epochs: Annotated[Sequence[EpochStart], Wire("[]struct")] = ()


class ReportLogsRequest(Message, kw_only=True):
    broker_id: Annotated[int, Wire("int32")] = 0
    broker_epoch: Annotated[int, Wire("int64")] = 0
    logs: Annotated[Sequence[LogReport], Wire("[]struct")] = ()


class ReportLogsResponse(Message, kw_only=True):
    error_code: Annotated[int, Wire("int16")] = 0


VOTER_EPOCH = Api("VoterEpoch", FIRST_PRIVATE_KEY, 0, 0, 0, VoterEpochRequest, VoterEpochResponse)
"""Q12: a voter that starts empty asks the others how far the quorum has come.
Q15: the controller asks them which metadata versions they read."""

PROBE = Api("Probe", FIRST_PRIVATE_KEY + 1, 0, 0, 0, ProbeRequest, ProbeResponse)
"""B9: a voter asks who is listening at a broker's address."""

REPORT_LOGS = Api(
    "ReportLogs", FIRST_PRIVATE_KEY + 2, 0, 0, 0, ReportLogsRequest, ReportLogsResponse
)
"""E6: a broker tells the controller what it holds of partitions that have no leader."""
