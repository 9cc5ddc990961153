"""Lets only the console's own page reach its server.

Any user of the machine can reach loopback, and so can any page in a browser there. So all but the
page's scripts and styles need a token, and a request that another site has caused is refused.
"""

import re
import secrets

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

# Any port, since a tunnel may change it. A name that an outsider points at loopback is refused.
_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:[0-9]{1,5})?", re.IGNORECASE)
_ASSET = re.compile(r"/[a-z/-]+\.(js|css|svg)")
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'self'; form-action 'none'; frame-ancestors 'none'",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Guard:
    def __init__(self, inner: ASGIApp, token: str) -> None:
        self._inner, self._token = inner, token.encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        await (self._refusal(Request(scope)) or self._inner)(scope, receive, send_with_headers)

    def _refusal(self, request: Request) -> ASGIApp | None:
        if _is_foreign(request):
            return PlainTextResponse("the console answers only its own page, on loopback", 403)
        given = request.query_params.get("token", "").encode(errors="replace")
        if _ASSET.fullmatch(request.scope["path"]) or secrets.compare_digest(given, self._token):
            return None
        return PlainTextResponse("open the address that was printed, with its token", 401)


def _is_foreign(request: Request) -> bool:
    hosts, origins = map(request.headers.getlist, ("Host", "Origin"))
    if len(hosts) != 1 or not _OWN_HOST.fullmatch(hosts[0]):
        return True
    from_elsewhere = request.headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin")
    return any(each != f"http://{hosts[0]}" for each in origins) or (
        from_elsewhere and request.scope["path"] != "/"
    )
