"""The API over HTTP."""

import logging
import re

from msgspec import json
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from floodmark.admin.admin_client import Admin
from floodmark.client.errors import AuthorizationError, BrokerError, LoginRefused, RetriableError
from floodmark.errors import FloodmarkError
from floodmark.network.client import Unreachable
from floodmark.registry.api.request import Text
from floodmark.registry.api.routes import answer
from floodmark.registry.errors import Code, RegistryError
from floodmark.registry.logins import Logins
from floodmark.registry.store import SchemaStore
from floodmark.schemas.schema import MAX_SCHEMA_BYTES, Json

logger = logging.getLogger(__name__)

MEDIA_TYPE = "application/vnd.schemaregistry.v1+json"
MAX_BODY_BYTES = 4 * MAX_SCHEMA_BYTES
_LOCAL_HOST = re.compile(r"(127\.[0-9.]+|localhost|\[::1\])(:[0-9]{1,5})?", re.IGNORECASE)


class Application:
    def __init__(self, admin: Admin, *, is_local: bool) -> None:
        self.logins = Logins(admin)
        self._store, self._is_local = SchemaStore(admin), is_local

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, status = Request(scope, receive), 200
        try:
            self._refuse_web_pages(request)
            reply = await run_in_threadpool(self._answer, request, await _body(request))
        except RegistryError as error:
            status, reply = error.status, {"error_code": error.code, "message": error.message}
        except ClientDisconnect:
            return
        headers = {"X-Content-Type-Options": "nosniff"}
        if status == 401:
            headers["WWW-Authenticate"] = 'Basic realm="Schema Registry", charset="UTF-8"'
        body = reply.encode() if isinstance(reply, Text) else json.encode(reply)
        await Response(body, status, headers, MEDIA_TYPE)(scope, receive, send)

    def _refuse_web_pages(self, request: Request) -> None:
        """A page in a browser can send to loopback, also under a name of its own."""
        headers = request.headers
        is_foreign = self._is_local and not _LOCAL_HOST.fullmatch(headers.get("Host", ""))
        if "Origin" in headers or (
            is_foreign and headers.get("User-Agent", "").startswith("Mozilla/")
        ):
            raise RegistryError(Code.DENIED, "The registry answers no request from a web page.")

    def _answer(self, request: Request, body: bytes) -> Json:
        connections = self.logins.connections_for(request.headers.get("Authorization", ""))
        target = b"?".join(request.scope[part] for part in ("raw_path", "query_string"))
        try:
            return answer(
                self._store, connections, request.method, target.decode(errors="replace"), body
            )
        except RegistryError:
            raise
        except LoginRefused:
            raise RegistryError(
                Code.UNAUTHENTICATED, "The cluster refuses this user and password."
            ) from None
        except AuthorizationError as error:
            raise RegistryError(Code.DENIED, str(error)) from None
        except (FloodmarkError, BrokerError, RetriableError, Unreachable) as error:
            raise RegistryError(
                Code.STORE_ERROR, f"Error in the backend data store: {error}"
            ) from None
        except Exception:
            # Clients expect JSON of every reply.
            logger.exception("%s %s failed", request.method, request.url.path)
            raise RegistryError(Code.STORE_ERROR, "The registry failed: see its log.") from None


async def _body(request: Request) -> bytes:
    body = bytearray()
    async for piece in request.stream():
        body += piece
        if len(body) > MAX_BODY_BYTES:
            raise RegistryError(
                Code.REQUEST_TOO_LARGE, f"The request is longer than {MAX_BODY_BYTES:,} bytes."
            )
    return bytes(body)
