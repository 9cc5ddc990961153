"""Setting and deleting SCRAM credentials."""

from floodmark.controller.outcome import Outcome
from floodmark.metadata.image import Image
from floodmark.metadata.records import CredentialChanged
from floodmark.network.sasl.scram import credential_from
from floodmark.protocol.credentials import ITERATIONS, MECHANISM_NAMES
from floodmark.protocol.errors import ErrorCode, Refusal
from floodmark.protocol.messages.alter_user_scram_credentials import (
    AlterUserScramCredentialsRequest,
    AlterUserScramCredentialsResponse,
    AlterUserScramCredentialsResult,
    ScramCredentialDeletion,
    ScramCredentialUpsertion,
)

LONGEST_SALT = 1024

Change = ScramCredentialDeletion | ScramCredentialUpsertion


def alter_users(
    image: Image, request: AlterUserScramCredentialsRequest
) -> Outcome[AlterUserScramCredentialsResponse]:
    changes: list[Change] = [*request.deletions, *request.upsertions]
    by_user: dict[str, list[Change]] = {}
    for each in changes:
        by_user.setdefault(each.name, []).append(each)
    results, records = [], []
    for user, [change, *others] in by_user.items():
        result = AlterUserScramCredentialsResult(user=user, error_message=None)
        results.append(result)
        try:
            if others:
                raise Refusal(
                    ErrorCode.DUPLICATE_RESOURCE, "One request may change a user only once."
                )
            records.append(_record(image, change))
        except Refusal as refusal:
            result.error_code, result.error_message = refusal.code, refusal.message
    return Outcome(AlterUserScramCredentialsResponse(results=results), records)


def _record(image: Image, change: Change) -> CredentialChanged:
    if not change.name:
        raise Refusal(ErrorCode.UNACCEPTABLE_CREDENTIAL, "A user's name cannot be empty.")
    if (mechanism := MECHANISM_NAMES.get(change.mechanism)) is None:
        raise Refusal(ErrorCode.UNSUPPORTED_SASL_MECHANISM, "There is no such SCRAM mechanism.")
    if isinstance(change, ScramCredentialDeletion):
        if (change.name, mechanism) not in image.credentials:
            raise Refusal(ErrorCode.RESOURCE_NOT_FOUND, f"The user has no {mechanism} credential.")
        return CredentialChanged(change.name, mechanism, None)
    if change.iterations not in ITERATIONS or not 0 < len(change.salt) <= LONGEST_SALT:
        message = f"It takes {ITERATIONS[0]} to {ITERATIONS[-1]} iterations, "
        message += f"and 1 to {LONGEST_SALT} bytes of salt."
        raise Refusal(ErrorCode.UNACCEPTABLE_CREDENTIAL, message)
    credential = credential_from(mechanism, change.salted_password, change.salt, change.iterations)
    return CredentialChanged(change.name, mechanism, credential)
