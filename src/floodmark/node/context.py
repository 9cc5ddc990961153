"""What request handlers work with."""

from dataclasses import dataclass

from floodmark.config.node import NodeConfig
from floodmark.metadata.image import Image
from floodmark.node.forwarding import Forwarder
from floodmark.protocol.compression import Decompressor
from floodmark.replication.manager import ReplicaManager
from floodmark.runtime.world import World


@dataclass(frozen=True, slots=True)
class Context:
    world: World
    config: NodeConfig
    image: Image
    replicas: ReplicaManager
    forwarder: Forwarder
    decompressor: Decompressor
