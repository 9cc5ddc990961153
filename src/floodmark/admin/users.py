"""SCRAM users. A password never leaves this process: only its salted hash does."""

import secrets
from collections.abc import Iterable

from floodmark.admin.topics import CHANGE_TIMEOUT
from floodmark.client.connections import Connections
from floodmark.client.errors import check_reply
from floodmark.client.retries import REQUEST_TIMEOUT
from floodmark.network.sasl.scram import salted
from floodmark.protocol.credentials import MECHANISM_CODES, MECHANISM_NAMES
from floodmark.protocol.messages import alter_user_scram_credentials as altering
from floodmark.protocol.messages import describe_user_scram_credentials as describing

ITERATIONS = 8192


async def list_users(connections: Connections) -> dict[str, list[str]]:
    """Return the mechanisms of each."""
    request = describing.DescribeUserScramCredentialsRequest(users=None)
    reply = await connections.request_anywhere(describing.API, request, REQUEST_TIMEOUT)
    check_reply("list the users", reply.error_code, reply.error_message)
    return {
        each.user: sorted(
            MECHANISM_NAMES.get(info.mechanism, "?") for info in each.credential_infos
        )
        for each in sorted(reply.results, key=lambda each: each.user)
    }


async def _set_password(
    connections: Connections, user: str, mechanism: str, password: str | None
) -> None:
    """None takes the credential away."""
    request, code = altering.AlterUserScramCredentialsRequest(), MECHANISM_CODES[mechanism]
    if password is None:
        request.deletions = [altering.ScramCredentialDeletion(name=user, mechanism=code)]
    else:
        salt = secrets.token_bytes(24)
        secret = salted(mechanism, password, salt, ITERATIONS)
        request.upsertions = [
            altering.ScramCredentialUpsertion(
                name=user, mechanism=code, iterations=ITERATIONS, salt=salt, salted_password=secret
            )
        ]
    [result] = (await connections.request_anywhere(altering.API, request, CHANGE_TIMEOUT)).results
    check_reply(f"change user {user}", result.error_code, result.error_message)


async def set_passwords(
    connections: Connections, user: str, mechanisms: Iterable[str], password: str | None
) -> None:
    """The caller's mechanism comes last, since a change to its own login ends the connection."""
    login = connections.security.login
    for mechanism in sorted(mechanisms, key=lambda each: bool(login and each == login.mechanism)):
        await _set_password(connections, user, mechanism, password)
