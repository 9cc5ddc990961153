"""Requests for what goes beyond Kafka. They are never advertised."""

from collections.abc import Sequence
from typing import Annotated

from floodmark.protocol.schema import ZERO_ID, Api, Message, Wire

FIRST_PRIVATE_KEY = 20_000
CONSOLE_CLIENT_ID = "floodmark-console"
"""What it fetches is left out of the traffic that Inspect reports."""


class VoterEpochRequest(Message, kw_only=True):
    cluster_id: Annotated[str | None, Wire("string", null_since=0)] = None


class Leader(Message, kw_only=True):
    node_id: Annotated[int, Wire("int32")] = -1
    directory_id: Annotated[bytes, Wire("uuid")] = ZERO_ID
    host: Annotated[str, Wire("string")] = ""
    port: Annotated[int, Wire("uint16")] = 0


class VoterEpochResponse(Message, kw_only=True):
    error_code: Annotated[int, Wire("int16")] = 0
    epoch: Annotated[int, Wire("int32")] = 0
    newest_metadata_version: Annotated[int, Wire("int16")] = 0
    node_id: Annotated[int, Wire("int32", tag=0)] = -1
    directory_id: Annotated[bytes, Wire("uuid", tag=1)] = ZERO_ID
    leader: Annotated[Leader | None, Wire("struct", tag=2)] = None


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


class EnlistRequest(Message, kw_only=True):
    transactional_id: Annotated[str, Wire("string")] = ""
    producer_id: Annotated[int, Wire("int64")] = 0
    producer_epoch: Annotated[int, Wire("int16")] = 0
    verify_only: Annotated[bool, Wire("bool")] = False
    topics: Annotated[Sequence[str], Wire("[]string")] = ()
    partitions: Annotated[Sequence[int], Wire("[]int32")] = ()


class EnlistResponse(Message, kw_only=True):
    coordinator_epoch: Annotated[int, Wire("int32")] = 0
    error_codes: Annotated[Sequence[int], Wire("[]int16")] = ()


class MarkerTarget(Message, kw_only=True):
    topic_id: Annotated[bytes, Wire("uuid")] = ZERO_ID
    partition_index: Annotated[int, Wire("int32")] = 0
    leader_epoch: Annotated[int, Wire("int32")] = 0


class WriteMarkersRequest(Message, kw_only=True):
    producer_id: Annotated[int, Wire("int64")] = 0
    producer_epoch: Annotated[int, Wire("int16")] = 0
    committed: Annotated[bool, Wire("bool")] = False
    coordinator_epoch: Annotated[int, Wire("int32")] = 0
    serial: Annotated[int, Wire("int64")] = 0
    targets: Annotated[Sequence[MarkerTarget], Wire("[]struct")] = ()


class WriteMarkersResponse(Message, kw_only=True):
    error_codes: Annotated[Sequence[int], Wire("[]int16")] = ()


class CheckLogRequest(Message, kw_only=True):
    topic_id: Annotated[bytes, Wire("uuid")] = ZERO_ID
    partition_index: Annotated[int, Wire("int32")] = 0
    offset: Annotated[int, Wire("int64")] = 0
    end_offset: Annotated[int, Wire("int64")] = 0


class CheckLogResponse(Message, kw_only=True):
    error_code: Annotated[int, Wire("int16")] = 0
    next_offset: Annotated[int, Wire("int64")] = 0
    """One request checks a few megabytes. The last reply names the end that was asked for."""
    has_damage: Annotated[bool, Wire("bool")] = False
    """Anywhere in the log, as far as is known."""
    disk_is_full: Annotated[bool, Wire("bool")] = False


class StepDownRequest(Message, kw_only=True):
    broker_id: Annotated[int, Wire("int32")] = 0
    broker_epoch: Annotated[int, Wire("int64")] = 0
    topic_id: Annotated[bytes, Wire("uuid")] = ZERO_ID
    partition_index: Annotated[int, Wire("int32")] = 0
    leader_epoch: Annotated[int, Wire("int32")] = 0
    successor: Annotated[int, Wire("int32")] = -1
    """Named by a leader."""
    will_cut: Annotated[bool, Wire("bool")] = False
    """Set by a follower that is about to give up committed records."""
    is_damaged: Annotated[bool, Wire("bool")] = False
    """If not, its disk is full."""


class StepDownResponse(Message, kw_only=True):
    error_code: Annotated[int, Wire("int16")] = 0


class InspectRequest(Message, kw_only=True):
    topic: Annotated[str | None, Wire("string", null_since=0)] = None
    """Without one, the reply has no replicas, and the latest events of all topics."""
    partitions: Annotated[Sequence[int], Wire("[]int32")] = ()


class FollowerView(Message, kw_only=True):
    broker_id: Annotated[int, Wire("int32")] = 0
    position: Annotated[int, Wire("int64")] = 0
    silent_ms: Annotated[int, Wire("int64")] = 0
    """Since its last fetch; -1 if there has been none."""


class ReplicaView(Message, kw_only=True):
    partition_index: Annotated[int, Wire("int32")] = 0
    start_offset: Annotated[int, Wire("int64")] = 0
    stable_offset: Annotated[int, Wire("int64")] = 0
    high_watermark: Annotated[int, Wire("int64")] = 0
    end_offset: Annotated[int, Wire("int64")] = 0
    epochs: Annotated[Sequence[EpochStart], Wire("[]struct")] = ()
    leads: Annotated[bool, Wire("bool")] = False
    followers: Annotated[Sequence[FollowerView], Wire("[]struct")] = ()


class Event(Message, kw_only=True):
    offset: Annotated[int, Wire("int64")] = 0
    """Of its record in the metadata log."""
    at_ms: Annotated[int, Wire("int64")] = 0
    topic: Annotated[str | None, Wire("string", null_since=0)] = None
    partition_index: Annotated[int, Wire("int32")] = -1
    kind: Annotated[str, Wire("string")] = ""
    broker_id: Annotated[int, Wire("int32")] = -1
    text: Annotated[str, Wire("string")] = ""


class DamageView(Message, kw_only=True):
    topic: Annotated[str, Wire("string")] = ""
    partition_index: Annotated[int, Wire("int32")] = 0
    offset: Annotated[int, Wire("int64")] = 0
    end_offset: Annotated[int, Wire("int64")] = 0
    path: Annotated[str, Wire("string")] = ""
    has_no_good_copy: Annotated[bool, Wire("bool")] = False


class InspectResponse(Message, kw_only=True):
    error_code: Annotated[int, Wire("int16")] = 0
    bytes_in: Annotated[int, Wire("int64")] = 0
    records_in: Annotated[int, Wire("int64")] = 0
    bytes_out: Annotated[int, Wire("int64")] = 0
    replicas: Annotated[Sequence[ReplicaView], Wire("[]struct")] = ()
    events: Annotated[Sequence[Event], Wire("[]struct")] = ()
    damage: Annotated[Sequence[DamageView], Wire("[]struct", tag=0)] = ()
    """In all of the broker's replicas."""
    free_bytes: Annotated[int, Wire("int64", tag=1)] = -1
    disk_is_full: Annotated[bool, Wire("bool", tag=2)] = False


class ShareProgressRequest(Message, kw_only=True):
    group_id: Annotated[str, Wire("string")] = ""
    topic_id: Annotated[bytes, Wire("uuid")] = ZERO_ID
    partition_index: Annotated[int, Wire("int32")] = 0
    leader_epoch: Annotated[int, Wire("int32")] = 0
    fence: Annotated[int, Wire("int64")] = -1
    """Without one, the request loads the progress, and gets one."""
    sequence: Annotated[int, Wire("int64")] = 0
    progress: Annotated[bytes, Wire("bytes")] = b""


class ShareProgressResponse(Message, kw_only=True):
    error_code: Annotated[int, Wire("int16")] = 0
    fence: Annotated[int, Wire("int64")] = -1
    progress: Annotated[bytes, Wire("bytes")] = b""


VOTER_EPOCH = Api("VoterEpoch", FIRST_PRIVATE_KEY, 0, 0, 0, VoterEpochRequest, VoterEpochResponse)
"""Q12: a voter that starts empty asks the others how far the quorum has come.
Q15: the controller asks them which metadata versions they read."""

PROBE = Api("Probe", FIRST_PRIVATE_KEY + 1, 0, 0, 0, ProbeRequest, ProbeResponse)
"""B9: a voter asks who is listening at a broker's address."""

REPORT_LOGS = Api(
    "ReportLogs", FIRST_PRIVATE_KEY + 2, 0, 0, 0, ReportLogsRequest, ReportLogsResponse
)
"""E6: a broker tells the controller what it holds of partitions that have no leader."""

ENLIST = Api("Enlist", FIRST_PRIVATE_KEY + 3, 0, 0, 0, EnlistRequest, EnlistResponse)
"""A leader has a transaction's coordinator add its partitions, or confirm that it has them."""

WRITE_MARKERS = Api(
    "WriteMarkers", FIRST_PRIVATE_KEY + 4, 0, 0, 0, WriteMarkersRequest, WriteMarkersResponse
)
"""A coordinator ends a transaction. With the leader epoch and the serial number, which Kafka's
request lacks, a late copy cannot end the producer's next one."""

INSPECT = Api("Inspect", FIRST_PRIVATE_KEY + 5, 0, 0, 0, InspectRequest, InspectResponse)
"""`explain` and the console ask a broker what it holds of a topic, and what has happened."""
CHECK_LOG = Api("CheckLog", FIRST_PRIVATE_KEY + 6, 0, 0, 0, CheckLogRequest, CheckLogResponse)
"""D3, D4: a replica in trouble asks whether another can read a range of offsets."""
STEP_DOWN = Api("StepDown", FIRST_PRIVATE_KEY + 7, 0, 0, 0, StepDownRequest, StepDownResponse)
"""D3, D4: a leader asks the controller for a successor, or a follower to leave the ISR."""
SHARE_PROGRESS = Api(
    "ShareProgress", FIRST_PRIVATE_KEY + 8, 0, 0, 0, ShareProgressRequest, ShareProgressResponse
)
"""C7: a partition's leader loads or stores a share group's progress, at the group's coordinator."""
