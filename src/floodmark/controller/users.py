"""Setting and deleting SCRAM credentials.

The metadata log gets only keys derived from the salted password, with which nobody can log in.
"""

from floodmark.controller.outcome import Outcome
from floodmark.metadata.image import Image
from floodmark.metadata.records import CredentialChanged
from floodmark.network.sasl.scram import credential_from
from floodmark.protocol.credentials import ITERATIONS, MECHANISM_NAMES
from floodmark.protocol.errors import ApiError, ErrorCode
from floodmark.protocol.messages.alter_user_scram_credentials import (
    AlterUserScramCredentialsRequest,
    AlterUserScramCredentialsResponse,
    AlterUserScramCredentialsResult,
    ScramCredentialDeletion,
    ScramCredentialUpsertion,
)

MAX_SALT_BYTES = 1024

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
                raise ApiError(
                    ErrorCode.DUPLICATE_RESOURCE, "One request may change a user only once."
                )
            records.append(_record(image, change))
        except ApiError as api_error:
            result.error_code, result.error_message = api_error.code, api_error.message
    return Outcome(AlterUserScramCredentialsResponse(results=results), records)


def _record(image: Image, change: Change) -> CredentialChanged:
    if not change.name:
        raise ApiError(ErrorCode.UNACCEPTABLE_CREDENTIAL, "A user's name cannot be empty.")
    if (mechanism := MECHANISM_NAMES.get(change.mechanism)) is None:
        raise ApiError(ErrorCode.UNSUPPORTED_SASL_MECHANISM, "There is no such SCRAM mechanism.")
    if isinstance(change, ScramCredentialDeletion):
        if (change.name, mechanism) not in image.credentials:
            raise ApiError(ErrorCode.RESOURCE_NOT_FOUND, f"The user has no {mechanism} credential.")
        return CredentialChanged(change.name, mechanism, None)
    if change.iterations not in ITERATIONS or not 0 < len(change.salt) <= MAX_SALT_BYTES:
        message = f"It takes {ITERATIONS[0]} to {ITERATIONS[-1]} iterations, "
        message += f"and 1 to {MAX_SALT_BYTES} bytes of salt."
        raise ApiError(ErrorCode.UNACCEPTABLE_CREDENTIAL, message)
    credential = credential_from(mechanism, change.salted_password, change.salt, change.iterations)
    return CredentialChanged(change.name, mechanism, credential)
