"""Parsers for the addresses in settings."""

import re
from typing import NamedTuple

from floodmark.config.settings import text_list
from floodmark.runtime.world import Address

DEFAULT_SERVERS = "localhost:9092"
OTHER_DEFAULT_SERVERS = "localhost:9093,localhost:9094"
"""The rest of `floodmark up`, for when its first broker has been killed."""
SERVERS_VARIABLE = "FLOODMARK_BOOTSTRAP_SERVERS"
REGISTRY_VARIABLE = "FLOODMARK_SCHEMA_REGISTRY"


class Endpoint(NamedTuple):
    name: str
    address: Address

    def __str__(self) -> str:
        return f"{self.name}://{self.address}"


class Voter(NamedTuple):
    node_id: int
    address: Address

    def __str__(self) -> str:
        return f"{self.node_id}@{self.address}"


class HostLimit(NamedTuple):
    host: str
    connections: int

    def __str__(self) -> str:
        return f"{self.host}:{self.connections}"


def parse_host_limits(text: str) -> tuple[HostLimit, ...]:
    found = [re.fullmatch(r"\[?(.+?)\]?\s*:\s*([0-9]{1,10})", item) for item in text_list(text)]
    if not all(found):
        raise ValueError("it must be a list of HOST:COUNT")
    return tuple(HostLimit(each[1], int(each[2])) for each in found if each)


def parse_address(text: str) -> Address:
    found = re.fullmatch(r"(?:\[([0-9A-Za-z:.%]+)\]|([0-9A-Za-z._-]*)):([0-9]{1,5})", text)
    if not found or not 0 < int(found[3]) < 65536:
        raise ValueError(f"{text!r} is not HOST:PORT, with a port from 1 to 65535")
    return Address(found[1] or found[2], int(found[3]))


def optional_address(text: str) -> Address | None:
    return parse_address(text) if text else None


def parse_addresses(text: str) -> tuple[Address, ...]:
    return tuple(parse_address(item.rpartition("://")[2]) for item in text_list(text))


def parse_endpoints(text: str) -> tuple[Endpoint, ...]:
    endpoints: dict[str, Endpoint] = {}
    for item in text_list(text):
        name, separator, address = item.partition("://")
        if not separator or not name:
            raise ValueError(f"{item!r} is not NAME://HOST:PORT")
        if name.upper() in endpoints:
            raise ValueError(f"two listeners are named {name}")
        endpoints[name.upper()] = Endpoint(name.upper(), parse_address(address))
    return tuple(endpoints.values())


def parse_voters(text: str) -> tuple[Voter, ...]:
    voters: dict[int, Voter] = {}
    for item in text_list(text):
        found = re.fullmatch(r"([0-9]{1,9})@(.+)", item)
        if not found:
            raise ValueError(f"{item!r} is not ID@HOST:PORT")
        if int(found[1]) in voters:
            raise ValueError(f"two voters have the id {found[1]}")
        voters[int(found[1])] = Voter(int(found[1]), parse_address(found[2]))
    return tuple(sorted(voters.values()))
