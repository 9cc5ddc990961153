"""Registration, fencing and controlled shutdown.

Every ISR member is an active broker, since a broker leaves all ISRs in the batch that fences it.
One that registers without proof of a clean stop may have lost its page cache, and so stops being
eligible to lead (B1-B8).
"""

from dataclasses import dataclass

from msgspec.structs import replace

from floodmark.controller.outcome import Draft, Outcome
from floodmark.controller.partitions import change, without
from floodmark.metadata.image import Image
from floodmark.metadata.records import (
    METADATA_VERSION_FEATURE,
    NO_LEADER,
    RETIRED,
    Broker,
    BrokerChanged,
    BrokerRegistered,
    BrokerUnregistered,
    MetadataRecord,
)
from floodmark.protocol.errors import ErrorCode
from floodmark.protocol.messages.broker_heartbeat import (
    BrokerHeartbeatRequest,
    BrokerHeartbeatResponse,
)
from floodmark.protocol.messages.broker_registration import (
    BrokerRegistrationRequest,
    BrokerRegistrationResponse,
)
from floodmark.protocol.messages.unregister_broker import (
    UnregisterBrokerRequest,
    UnregisterBrokerResponse,
)
from floodmark.runtime.marks import Mark
from floodmark.runtime.world import Address


@dataclass(slots=True)
class HeartbeatState:
    """What only the active controller knows of a broker."""

    heard_at: float
    metadata_offset: int = -1
    shutdown_offset: int | None = None


def register(
    image: Image, request: BrokerRegistrationRequest
) -> Outcome[BrokerRegistrationResponse]:
    known = image.brokers.get(request.broker_id)
    spoken = {
        each.name: (each.min_supported_version, each.max_supported_version)
        for each in request.features
    }.get(METADATA_VERSION_FEATURE, (0, 0))
    error = ErrorCode.NONE
    if request.cluster_id != image.cluster_id:
        error = ErrorCode.INCONSISTENT_CLUSTER_ID
    elif not request.listeners or request.broker_id < 0:
        error = ErrorCode.INVALID_REQUEST
    elif not spoken[0] <= image.metadata_version <= spoken[1]:
        error = ErrorCode.UNSUPPORTED_VERSION
    elif known is not None and known.incarnation == request.incarnation_id:
        return Outcome(BrokerRegistrationResponse(broker_epoch=known.epoch))
    elif known is not None and not known.fenced:
        Mark.B1_DUPLICATE_REGISTRATION.reach()
        error = ErrorCode.DUPLICATE_BROKER_REGISTRATION
    if error:
        return Outcome(BrokerRegistrationResponse(error_code=error))

    broker = Broker(
        request.broker_id,
        request.incarnation_id,
        epoch=image.end_offset,
        endpoints={each.name: Address(each.host, each.port) for each in request.listeners},
        metadata_versions=spoken,
        rack=request.rack,
    )
    records: list[MetadataRecord] = [BrokerRegistered(broker)]
    if known is not None and known.epoch != request.previous_broker_epoch:
        records += revoke_eligibility(image, broker.broker_id)
    return Outcome(BrokerRegistrationResponse(broker_epoch=broker.epoch), records)


def unregister(image: Image, request: UnregisterBrokerRequest) -> Outcome[UnregisterBrokerResponse]:
    """Retire a broker. Its replicas stay assigned until they are moved."""
    broker_id, draft = request.broker_id, Draft(image)
    if broker_id not in image.brokers:
        error, message = ErrorCode.BROKER_ID_NOT_REGISTERED, f"No broker has the id {broker_id}."
        return Outcome(UnregisterBrokerResponse(error_code=error, error_message=message))
    draft.add(*deactivate(image, broker_id, fenced=True, cause=RETIRED))
    # Should it return after all, no stored epoch could vouch for its clean stop.
    draft.add(*revoke_eligibility(draft.image, broker_id), BrokerUnregistered(broker_id))
    return Outcome(UnregisterBrokerResponse(error_message=None), draft.records)


def revoke_eligibility(image: Image, broker_id: int) -> list[MetadataRecord]:
    """B8: after an unclean stop, a broker may have lost records that it once held."""
    active = image.active_brokers()
    records: list[MetadataRecord] = []
    for topic, index, old in image.all_partitions():
        if broker_id in old.elr:
            Mark.B8_ELIGIBILITY_REVOKED.reach()
            last_known = (*old.last_known_elr, broker_id)
            wanted = replace(old, elr=without(old.elr, broker_id), last_known_elr=last_known)
            records.append(change(image, topic, index, wanted, active))
    return records


def deactivate(
    image: Image, broker_id: int, *, fenced: bool, shutting_down: bool = False, cause: str = ""
) -> list[MetadataRecord]:
    """B5, B6: a broker leaves every ISR in the batch in which it stops being active."""
    shutting_down = shutting_down or image.brokers[broker_id].shutting_down
    active = image.active_brokers() - {broker_id}
    return [
        BrokerChanged(broker_id, fenced, shutting_down, cause),
        *(
            change(image, topic, index, replace(old, isr=without(old.isr, broker_id)), active)
            for topic, index, old in image.all_partitions()
            if broker_id in old.isr
        ),
    ]


def unfence(image: Image, broker_id: int) -> list[MetadataRecord]:
    """Make a broker active, and leader of each partition that was waiting for it (E4)."""
    active = image.active_brokers() | {broker_id}
    return [
        BrokerChanged(broker_id, fenced=False, shutting_down=False),
        *(
            change(image, topic, index, old, active)
            for topic, index, old in image.all_partitions()
            if old.leader == NO_LEADER and broker_id in old.elr
        ),
    ]


def heartbeat(
    image: Image, sessions: dict[int, HeartbeatState], request: BrokerHeartbeatRequest, now: float
) -> Outcome[BrokerHeartbeatResponse]:
    broker = image.brokers.get(request.broker_id)
    if broker is None or broker.epoch != request.broker_epoch:
        return Outcome(BrokerHeartbeatResponse(error_code=ErrorCode.STALE_BROKER_EPOCH))
    session = sessions.setdefault(broker.broker_id, HeartbeatState(now))
    session.heard_at, session.metadata_offset = now, request.current_metadata_offset
    caught_up = request.current_metadata_offset >= broker.epoch

    records: list[MetadataRecord] = []
    fenced = broker.fenced
    stopping = request.want_shut_down or broker.shutting_down
    if stopping and not fenced:
        fenced = _may_stop(image, sessions, broker)
        if fenced or not broker.shutting_down:
            records = deactivate(image, broker.broker_id, fenced=fenced, shutting_down=True)
            session.shutdown_offset = image.end_offset + len(records) - 1
    elif fenced and caught_up and not stopping and not request.want_fence:
        records, fenced = unfence(image, broker.broker_id), False
    reply = BrokerHeartbeatResponse(
        is_caught_up=caught_up, is_fenced=fenced, should_shut_down=stopping and fenced
    )
    return Outcome(reply, records)


def _may_stop(image: Image, sessions: dict[int, HeartbeatState], broker: Broker) -> bool:
    """B6: once it leads nothing, and everyone who could send clients to it knows that."""
    if not broker.shutting_down:
        return all(each.leader != broker.broker_id for _, _, each in image.all_partitions())
    session = sessions[broker.broker_id]
    if session.shutdown_offset is None:
        # The shutdown began under another controller.
        session.shutdown_offset = image.end_offset - 1
    return all(
        sessions[each].metadata_offset >= session.shutdown_offset
        for each in image.active_brokers() | {broker.broker_id}
    )
