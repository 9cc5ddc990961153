"""Where the voters are, and how to reach them.

Every node must list the same voters, or two sets of them could each form a majority. The data
directory's stamp holds a node to its list (Q14).
"""

from floodmark.config.node import NodeConfig
from floodmark.network.client import Client
from floodmark.network.peer_client import PeerClient
from floodmark.runtime.world import Connector


class Voters:
    def __init__(self, config: NodeConfig, network: Connector) -> None:
        self.addresses = dict(config.controller_quorum_voters)
        self.listener_name = config.controller_listener_names[0]
        self.request_timeout = config.controller_quorum_request_timeout_ms / 1000
        self._network = network

    def client_for(self, voter_id: int) -> Client:
        return PeerClient(self._network, self.addresses[voter_id])
