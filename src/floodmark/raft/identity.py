"""Which cluster this node belongs to.

The quorum's requests and a broker's registration name their cluster, and one of another cluster is
refused. Otherwise a node that was pointed at the wrong voters would give up its own data to match
theirs (Q14).
"""

from floodmark.errors import FloodmarkError
from floodmark.metadata.image import Image
from floodmark.storage.directory import DataDirectory


class ClusterIdentity:
    def __init__(self, directory: DataDirectory, image: Image) -> None:
        self._directory, self._image = directory, image

    @property
    def cluster_id(self) -> str | None:
        return self._directory.cluster_id or self._image.cluster_id

    def is_foreign(self, cluster_id: str | None) -> bool:
        return None not in (cluster_id, self.cluster_id) and cluster_id != self.cluster_id

    def allows_founders(self, node_ids: list[int]) -> bool:
        return self._directory.voters in ([], node_ids)

    def mismatch_error(self) -> FloodmarkError:
        return self._directory.of_another_cluster()
