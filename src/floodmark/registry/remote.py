"""One call to a registry over HTTP. A user and a password in its URL reach no message."""

import time
from base64 import b64encode
from http.client import HTTPException
from urllib.error import HTTPError
from urllib.parse import unquote, urlsplit
from urllib.request import Request, urlopen

from msgspec import DecodeError, Struct, json

from floodmark.errors import FloodmarkError, UsageError
from floodmark.registry.errors import RegistryError
from floodmark.schemas.schema import Json

TIMEOUT = 30.0
PAUSES = (0.1, 0.5, 2.0)
"""Before each further attempt. Every call that this client makes can be repeated."""


class _Failure(Struct):
    error_code: int
    message: str


def call_remote(url: str, method: str, target: str, body: bytes) -> Json:
    address, authorization = _split(url)
    request = Request(address + target, body or None, method=method)
    request.add_header("Content-Type", "application/vnd.schemaregistry.v1+json")
    if authorization:
        # A redirect might lead to another host.
        request.add_unredirected_header("Authorization", authorization)
    for pause in (*PAUSES, 0):
        try:
            with urlopen(request, timeout=TIMEOUT) as response:
                return json.decode(response.read())
        except HTTPError as error:
            failure: FloodmarkError = _failure(address, error)
            if error.code < 500:
                break
        except (OSError, HTTPException) as error:
            failure = FloodmarkError(
                f"cannot reach the schema registry at {address}: {getattr(error, 'reason', error)}"
            )
        except DecodeError:
            raise FloodmarkError(f"{address} does not answer as a schema registry does") from None
        time.sleep(pause)
    raise failure


def _split(url: str) -> tuple[str, str | None]:
    try:
        parts = urlsplit(url)
        if (
            parts.scheme not in ("http", "https")
            or not parts.hostname
            or parts.port == 0
            or "@" in parts.path + parts.query + parts.fragment
        ):
            raise ValueError
    except ValueError:
        raise UsageError(
            "the schema registry's URL must be http[s]://[USER:PASSWORD@]HOST:PORT, with "
            "percent-encoding in the password"
        ) from None
    credentials, _, host = parts.netloc.rpartition("@")
    basic = f"Basic {b64encode(unquote(credentials).encode()).decode()}" if credentials else None
    return f"{parts.scheme}://{host}{parts.path.rstrip('/')}", basic


def _failure(address: str, error: HTTPError) -> FloodmarkError:
    try:
        with error:
            told = json.decode(error.read(), type=_Failure)
    except (DecodeError, OSError, HTTPException):
        return FloodmarkError(
            f"the schema registry at {address} answers {error.code} {error.reason}"
        )
    return RegistryError(told.error_code, told.message)
