"""Setting and removing clients' quotas."""

import math
from collections.abc import Sequence

from floodmark.controller.outcome import Outcome
from floodmark.metadata.features import require_version
from floodmark.metadata.image import Image
from floodmark.metadata.records import QuotasChanged
from floodmark.protocol.errors import ApiError, ErrorCode
from floodmark.protocol.messages.alter_client_quotas import (
    AlterClientQuotasRequest,
    AlterClientQuotasResponse,
    OpData,
    RequestEntryData,
    ResponseEntityData,
    ResponseEntryData,
)
from floodmark.protocol.quotas import Entity, Quota, entity_from


def alter_quotas(
    image: Image, request: AlterClientQuotasRequest
) -> Outcome[AlterClientQuotasResponse]:
    changed: dict[Entity, dict[str, float]] = {}
    results = []
    for entry in request.entries:
        try:
            require_version(image, 2, "Quotas")
            if (entity := entity_from(entry.entity)) in changed:
                raise ApiError(ErrorCode.INVALID_REQUEST, "The request names this entity twice.")
            changed[entity] = _edited(image.quotas.get(entity, {}), entry.ops)
            results.append(result_for(entry, ErrorCode.NONE, None))
        except ApiError as api_error:
            results.append(result_for(entry, api_error.code, api_error.message))
    records = [] if request.validate_only else [QuotasChanged(*each) for each in changed.items()]
    return Outcome(AlterClientQuotasResponse(entries=results), records)


def result_for(
    entry: RequestEntryData, error_code: ErrorCode, error_message: str | None
) -> ResponseEntryData:
    entity = [
        ResponseEntityData(entity_type=each.entity_type, entity_name=each.entity_name)
        for each in entry.entity
    ]
    return ResponseEntryData(error_code=error_code, error_message=error_message, entity=entity)


def _edited(current: dict[str, float], edits: Sequence[OpData]) -> dict[str, float]:
    def refusal(message: str) -> ApiError:
        return ApiError(ErrorCode.INVALID_REQUEST, message)

    if len({each.key for each in edits}) < len(edits):
        raise refusal("The request names a quota twice.")
    values = dict(current)
    for edit in edits:
        if edit.remove:
            values.pop(edit.key, None)
        elif edit.key not in list(Quota):
            raise refusal(f"A quota is {' or '.join(Quota)}.")
        elif not 0 < edit.value < math.inf:
            raise refusal(f"{edit.key} must be above 0.")
        elif edit.key in (Quota.PRODUCE, Quota.FETCH) and not edit.value.is_integer():
            raise refusal(f"{edit.key} must be a whole number.")
        else:
            values[edit.key] = edit.value
    return values
