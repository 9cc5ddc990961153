"""Drops the acknowledgement of a write that succeeded."""

from floodmark.network.request_context import CloseConnection, RequestContext
from floodmark.network.routes import Route
from floodmark.protocol.messages import produce
from floodmark.protocol.schema import Message


class Acknowledgements:
    def __init__(self) -> None:
        self.to_drop = 0

    def wrap(self, route: Route) -> Route:
        async def handle(
            request: produce.ProduceRequest, context: RequestContext
        ) -> Message | None:
            response = await route.handler(request, context)
            if self.to_drop and isinstance(response, produce.ProduceResponse):
                replies = (each for one in response.responses for each in one.partition_responses)
                if not any(each.error_code for each in replies):
                    self.to_drop -= 1
                    raise CloseConnection
            return response

        return route._replace(handler=handle) if route.api is produce.API else route
