"""A client for requests that need the cluster's own rights."""

from collections.abc import Callable

from floodmark.network.client import Client, Unreachable
from floodmark.protocol.errors import ErrorCode
from floodmark.protocol.schema import Api, Request, Response


class PeerClient(Client):
    """A node that does not take us for one of its own is as good as out of reach."""

    async def request(
        self,
        api: Api[Request, Response],
        request: Request,
        timeout: float,
        version: int | None = None,
        follow_up: Callable[[Response], Request | None] | None = None,
    ) -> Response:
        response = await super().request(api, request, timeout, version, follow_up)
        if getattr(response, "error_code", None) == ErrorCode.CLUSTER_AUTHORIZATION_FAILED:
            raise Unreachable("this node is not among its super.users", rejected=True)
        return response
