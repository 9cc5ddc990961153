"""Raising the metadata version.

It rises only once every voter and broker speaks the new one, so no node meets a record that it
cannot read, and nodes can be upgraded one by one (Q15).
"""

from floodmark.controller.outcome import Outcome
from floodmark.metadata import records
from floodmark.metadata.features import finalized_features
from floodmark.metadata.image import Image
from floodmark.protocol.errors import ApiError, ErrorCode
from floodmark.protocol.messages.update_features import (
    FeatureUpdateKey,
    UpdateFeaturesRequest,
    UpdateFeaturesResponse,
)
from floodmark.raft.discovery import ask_voter
from floodmark.raft.quorum import Quorum

SILENT = 0


async def ask_voters(quorum: Quorum) -> dict[int, int]:
    """Return the newest version of each voter. Those that are not brokers never register."""
    newest = {quorum.state.node_id: records.METADATA_VERSIONS[-1]}
    for voter, address in quorum.voters.addresses().items():
        if voter not in newest:
            answer = await ask_voter(quorum.voters, quorum.identity, address)
            newest[voter] = answer.newest_metadata_version if answer else SILENT
    return newest


def update_features(
    image: Image, request: UpdateFeaturesRequest, voters: dict[int, int]
) -> Outcome[UpdateFeaturesResponse]:
    """All updates are made, or none."""
    current, updates = finalized_features(image), request.feature_updates
    wanted = [each for each in updates if each.max_version_level != current.get(each.feature, 0)]
    try:
        if len({each.feature for each in updates}) < len(updates):
            raise ApiError(ErrorCode.INVALID_REQUEST, "The request names a feature twice.")
        raised = [_raise(image, each, voters) for each in wanted]
    except ApiError as refusal:
        return Outcome(
            UpdateFeaturesResponse(error_code=refusal.code, error_message=refusal.message)
        )
    response = UpdateFeaturesResponse(error_message=None)
    return Outcome(response, () if request.validate_only else raised)


def _raise(
    image: Image, update: FeatureUpdateKey, voters: dict[int, int]
) -> records.MetadataRecord:
    def refusal(reason: str) -> ApiError:
        message = f"{update.feature} cannot become {update.max_version_level}: {reason}."
        return ApiError(ErrorCode.INVALID_UPDATE_VERSION, message)

    if update.feature != records.METADATA_VERSION_FEATURE:
        raise refusal(f"only {records.METADATA_VERSION_FEATURE} can be changed")
    if update.max_version_level < image.metadata_version:
        raise refusal("it can only be raised")
    brokers = [(each.broker_id, each.metadata_versions[1]) for each in image.brokers.values()]
    for node_id, newest in (*voters.items(), *brokers):
        if newest < update.max_version_level:
            does = "does not answer" if newest == SILENT else f"speaks up to {newest}"
            raise refusal(f"node {node_id} {does}")
    return records.MetadataVersionRaised(update.max_version_level)
