"""Serves the page and its data, on loopback, to that page alone.

Any user of the machine can reach loopback, so all but the page's scripts and styles need a token.
"""

import re
import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from importlib.resources import files

from msgspec import json

from floodmark.admin.admin_client import Admin
from floodmark.client.errors import BrokerError, RetriableError
from floodmark.cluster.faults import Faults
from floodmark.cluster.ports import LOOPBACK
from floodmark.console import state
from floodmark.errors import FloodmarkError, UsageError
from floodmark.network.client import Unreachable
from floodmark.runtime.real.web import WebReply, WebRequest, plain, web_server
from floodmark.runtime.world import Address

# Any port, since a tunnel may change it. A name that an outsider points at loopback is refused.
_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:[0-9]{1,5})?", re.IGNORECASE)
TOKEN_BYTES = 18
_ACTION = re.compile(r"/api/brokers/([0-9]{1,9})/(kill|isolate|restore)")
_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}


@contextmanager
def serve_console(admin: Admin, port: int, faults: Faults | None = None) -> Iterator[str]:
    """Yield the page's address. With `faults`, it has buttons that break brokers."""
    token = secrets.token_urlsafe(TOKEN_BYTES)
    with web_server(Address(LOOPBACK, port), _Console(admin, faults, token).answer) as bound:
        yield f"http://{LOOPBACK}:{bound}/?token={token}"


class _Console:
    def __init__(self, admin: Admin, faults: Faults | None, token: str) -> None:
        self._token = token.encode()
        self._admin, self._faults = admin, faults
        self._one_at_a_time = threading.Lock()
        self._files = {
            f"/{each.name}": WebReply(each.read_bytes(), f"{kind}; charset=utf-8")
            for each in files("floodmark.console").joinpath("page").iterdir()
            if (kind := _TYPES.get(each.name.rpartition(".")[2]))
        }
        self._files["/"] = self._files.pop("/index.html")

    def answer(self, request: WebRequest) -> WebReply:
        if _is_foreign(request):
            return plain(HTTPStatus.FORBIDDEN, "the console answers only its own page, on loopback")
        is_asset = request.method != "POST" and request.path != "/" and request.path in self._files
        given = request.query.get("token", "").encode(errors="replace")
        if not is_asset and not secrets.compare_digest(given, self._token):
            return plain(
                HTTPStatus.UNAUTHORIZED, "open the address that was printed, with its token"
            )
        try:
            return self._post(request) if request.method == "POST" else self._get(request)
        except UsageError as error:
            return plain(HTTPStatus.BAD_REQUEST, str(error))
        except (FloodmarkError, BrokerError, RetriableError, Unreachable) as error:
            return plain(HTTPStatus.SERVICE_UNAVAILABLE, str(error))

    def _get(self, request: WebRequest) -> WebReply:
        connections, topic = self._admin.connections, request.query.get("topic", "")
        if request.path == "/api/nodes":
            return _as_json(state.local_nodes(self._faults))
        if request.path == "/api/state":
            reading = state.cluster_state(connections, topic, _number(request, "page") or 0)
        elif request.path == "/api/groups":
            reading = state.group_lags(connections, topic)
        elif request.path == "/api/records":
            start = _number(request, "partition") or 0, _number(request, "offset")
            reading = state.records(connections, topic, *start)
        else:
            return self._files.get(request.path) or plain(HTTPStatus.NOT_FOUND, "no such page")
        # To give up on a silent broker closes a connection, which others must not be using.
        with self._one_at_a_time:
            return _as_json(self._admin.run(reading))

    def _post(self, request: WebRequest) -> WebReply:
        if self._faults is None or not (found := _ACTION.fullmatch(request.path)):
            return plain(HTTPStatus.NOT_FOUND, "no such action; only `floodmark up` has any")
        getattr(self._faults, found[2])(int(found[1]))
        return _as_json(state.local_nodes(self._faults))


def _is_foreign(request: WebRequest) -> bool:
    hosts, origins = (request.headers.get_all(name, []) for name in ("Host", "Origin"))
    if len(hosts) != 1 or not _OWN_HOST.fullmatch(hosts[0]):
        return True
    from_elsewhere = request.headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin")
    return any(each != f"http://{hosts[0]}" for each in origins) or (
        from_elsewhere and request.path != "/"
    )


def _number(request: WebRequest, name: str) -> int | None:
    if (text := request.query.get(name)) is None:
        return None
    if not re.fullmatch(r"[0-9]{1,18}", text):
        raise UsageError(f"{name} must be a whole number")
    return int(text)


def _as_json(value: object) -> WebReply:
    return WebReply(json.encode(value), "application/json")
