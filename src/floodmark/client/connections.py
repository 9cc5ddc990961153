"""Connections to a cluster's brokers, at the newest versions that both sides speak."""

from collections.abc import Callable
from contextlib import suppress
from random import SystemRandom

from floodmark.client.errors import ClusterUnreachable, LoginRefused, UnsupportedRequest
from floodmark.client.properties_files import command_security
from floodmark.config import endpoints
from floodmark.config.client import ClientSecurity
from floodmark.config.endpoints import parse_addresses
from floodmark.errors import FloodmarkError, UsageError
from floodmark.network.client import CLIENT_ID, CLOSED, Client, Unreachable
from floodmark.network.sasl.client import secure_connector
from floodmark.protocol.messages import api_versions, metadata
from floodmark.protocol.private import FIRST_PRIVATE_KEY
from floodmark.protocol.schema import Api, Request, Response
from floodmark.runtime.real.network import RealNetwork
from floodmark.runtime.world import Address

API_VERSIONS_TIMEOUT = 3.0


class Connections:
    def __init__(self, bootstrap_servers: str, security: ClientSecurity | None = None) -> None:
        """Without `security`, that of the file which FLOODMARK_COMMAND_CONFIG names, if any."""
        try:
            bootstrap = parse_addresses(bootstrap_servers)
        except ValueError as error:
            raise UsageError(f"the bootstrap server {error}") from None
        if not bootstrap:
            raise UsageError("no bootstrap server is given")
        self.bootstrap_servers = bootstrap_servers
        self.brokers: dict[int, Address] = {}
        """As of the latest Metadata reply."""
        self.is_shunned: Callable[[Address], bool] = lambda _: False
        """Tells which brokers are known to be out of touch, and so to have old metadata."""
        self.client_id = CLIENT_ID
        self.security = security or command_security()
        self._network = secure_connector(RealNetwork(), self.security, SystemRandom())
        self._candidates = dict.fromkeys(bootstrap)
        is_default = bootstrap_servers == endpoints.DEFAULT_SERVERS
        self._last_resorts = parse_addresses(endpoints.OTHER_DEFAULT_SERVERS) if is_default else ()
        self._clients: dict[Address, tuple[Client, dict[int, api_versions.ApiVersion]]] = {}

    @property
    def candidates(self) -> list[Address]:
        """Where a request for any broker goes, best first."""
        trusted = [each for each in self._candidates if not self.is_shunned(each)]
        return trusted or list(self._candidates)

    @property
    def known_servers(self) -> str:
        """The bootstrap servers and the brokers seen since: any one of them may die."""
        return ",".join(map(str, self._candidates))

    def copy(self) -> "Connections":
        """Return other connections to the same cluster."""
        return Connections(self.known_servers, self.security)

    def prefer(self, address: Address) -> None:
        self._candidates = {address: None, **self._candidates}

    async def request_at(
        self,
        address: Address,
        api: Api[Request, Response],
        request: Request,
        timeout: float,
        newest: int | None = None,
    ) -> Response:
        newest = api.newest if newest is None else newest
        client, versions = self._clients.get(address) or await self._connect(address)
        if api.key < FIRST_PRIVATE_KEY:
            offered = versions.get(api.key)
            if offered is None or offered.max_version < api.oldest or offered.min_version > newest:
                raise UnsupportedRequest(
                    f"{address} does not serve {api.name} requests: is it a broker?"
                )
            newest = min(offered.max_version, newest)
        try:
            response = await client.request(api, request, timeout, newest)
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
        self,
        api: Api[Request, Response],
        request: Request,
        timeout: float,
        newest: int | None = None,
    ) -> Response:
        reasons, rejections = [], []
        for address in self.candidates:
            try:
                return await self.request_at(address, api, request, timeout, newest)
            except Unreachable as error:
                reasons.append(f"{address}: {error}")
                rejections += reasons[-1:] if error.rejected else []
                self._candidates[address] = self._candidates.pop(address)
        # One broker with a bad certificate is merely out of reach, if others take us.
        if rejections and (not self.brokers or rejections == reasons):
            raise LoginRefused(f"cannot connect to {rejections[0]}")
        for address in () if self.brokers else self._last_resorts:
            with suppress(Unreachable, FloodmarkError):
                response = await self.request_at(address, api, request, timeout, newest)
                self.prefer(address)
                return response
        hung_up = any(each.endswith(CLOSED) for each in reasons)
        hint = ": if it is secured, check security.protocol in --command-config" if hung_up else ""
        raise ClusterUnreachable(f"cannot reach the cluster ({'; '.join(reasons)}){hint}")

    def close(self) -> None:
        for client, _ in self._clients.values():
            client.close()

    async def _connect(self, address: Address) -> tuple[Client, dict[int, api_versions.ApiVersion]]:
        client = Client(self._network, address, self.client_id)
        request = api_versions.ApiVersionsRequest()
        response = await client.request(api_versions.API, request, API_VERSIONS_TIMEOUT, version=0)
        greeted = client, {each.api_key: each for each in response.api_keys}
        if self._clients.setdefault(address, greeted) is not greeted:
            client.close()
        return self._clients[address]
