"""Connections to a cluster's brokers, at the newest versions that both sides speak."""

from floodmark.config.endpoints import parse_addresses
from floodmark.errors import FloodmarkError, UsageError
from floodmark.network.client import Client, Unreachable
from floodmark.protocol.messages import api_versions, metadata
from floodmark.protocol.schema import Api, Request, Response
from floodmark.runtime.world import Address, Network

GREETING_TIMEOUT = 3.0


class Outage(FloodmarkError):
    """No broker answers."""


class Connections:
    def __init__(self, network: Network, bootstrap_servers: str) -> None:
        try:
            bootstrap = parse_addresses(bootstrap_servers)
        except ValueError as error:
            raise UsageError(f"the bootstrap server {error}") from None
        if not bootstrap:
            raise UsageError("no bootstrap server is given")
        self.brokers: dict[int, Address] = {}
        """As of the latest Metadata reply."""
        self._network = network
        self._candidates = dict.fromkeys(bootstrap)
        self._clients: dict[Address, tuple[Client, dict[int, api_versions.ApiVersion]]] = {}

    @property
    def known_servers(self) -> str:
        """The bootstrap servers and the brokers seen since: any one of them may die."""
        return ",".join(map(str, self._candidates))

    async def request_at(
        self,
        address: Address,
        api: Api[Request, Response],
        request: Request,
        timeout: float,
        newest: int | None = None,
    ) -> Response:
        newest = api.newest if newest is None else newest
        client, versions = self._clients.get(address) or await self._greet(address)
        offered = versions.get(api.key)
        if offered is None or offered.max_version < api.oldest or offered.min_version > newest:
            raise FloodmarkError(f"{address} does not serve {api.name} requests: is it a broker?")
        try:
            response = await client.request(api, request, timeout, min(offered.max_version, newest))
        except Unreachable:
            self._clients.pop(address, None)
            raise
        if isinstance(response, metadata.MetadataResponse):
            self.brokers = {
                each.node_id: Address(each.host, each.port) for each in response.brokers
            }
            self._candidates.update(dict.fromkeys(self.brokers.values()))
        return response

    async def request_anywhere(
        self, api: Api[Request, Response], request: Request, timeout: float
    ) -> Response:
        reasons = []
        for address in list(self._candidates):
            try:
                return await self.request_at(address, api, request, timeout)
            except Unreachable as error:
                reasons.append(f"{address}: {error}")
                self._candidates[address] = self._candidates.pop(address)
        raise Outage(f"cannot reach the cluster ({'; '.join(reasons)})")

    def close(self) -> None:
        for client, _ in self._clients.values():
            client.close()

    async def _greet(self, address: Address) -> tuple[Client, dict[int, api_versions.ApiVersion]]:
        client = Client(self._network, address)
        request = api_versions.ApiVersionsRequest()
        response = await client.request(api_versions.API, request, GREETING_TIMEOUT, version=0)
        greeted = client, {each.api_key: each for each in response.api_keys}
        if self._clients.setdefault(address, greeted) is not greeted:
            client.close()
        return self._clients[address]
