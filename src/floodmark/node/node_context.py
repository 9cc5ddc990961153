"""What the roles of one node share."""

from dataclasses import dataclass

from floodmark.config.node import NodeConfig
from floodmark.metadata.view import MetadataView
from floodmark.raft.quorum import Quorum
from floodmark.runtime.tasks import Tasks
from floodmark.runtime.world import Connector, World
from floodmark.storage.directory import DataDirectory
from floodmark.storage.reserve import Reserve


@dataclass(frozen=True, slots=True)
class NodeContext:
    world: World
    config: NodeConfig
    tasks: Tasks
    directory: DataDirectory
    reserve: Reserve
    view: MetadataView
    quorum: Quorum
    to_brokers: Connector
