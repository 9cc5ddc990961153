"""Which links between local nodes are cut or slow."""

from collections.abc import Mapping, Sequence
from math import inf

from floodmark.cluster import control


class Links:
    def __init__(self, ports: Mapping[int, Sequence[int]]) -> None:
        self.isolated: set[int] = set()
        self.delays: dict[frozenset[int], float] = {}
        """By the two nodes that a link joins."""
        self._ports = ports

    def command_for(self, node_id: int) -> str:
        """Each node disturbs the connections that it opens, in both directions."""
        entries = []
        for peer in self._ports.keys() - {node_id}:
            pair = frozenset((node_id, peer))
            if seconds := inf if pair & self.isolated else self.delays.get(pair):
                entries += [f"{port}={seconds}" for port in self._ports[peer]]
        return " ".join([control.DELAYS, *entries])
