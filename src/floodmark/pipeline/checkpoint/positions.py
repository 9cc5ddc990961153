"""Guards and shows a job's position in the topics that it reads."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from floodmark.admin.admin_client import Admin
from floodmark.client import group_offsets
from floodmark.client.coordinators import Coordinator, Kind
from floodmark.client.errors import BrokerError
from floodmark.errors import FloodmarkError, warn
from floodmark.pipeline.checkpoint.reject_count import rejects_so_far
from floodmark.pipeline.checkpoint.store import Checkpoint
from floodmark.pipeline.sources.topic import fingerprints
from floodmark.pipeline.sources.topic.fingerprints import Fingerprint
from floodmark.pipeline.topic import Topic

Ends: TypeAlias = Mapping[str, Sequence[int]]
"""For each topic, the offset in each partition up to which a batch reads."""

_PUBLISH_TIMEOUT = 5.0


def default_group(output: str) -> str:
    return f"floodmark-{output}"


@dataclass(frozen=True, slots=True)
class Positions:
    checkpoint: Checkpoint
    topics: Sequence[Topic]
    group: str

    def resume(self, last_batch: int, ends: Ends) -> None:
        """Check that the topics still hold what the last batch read."""
        if last_batch < 0:
            return
        if known := self._fingerprints(last_batch):
            self._verify(known)
        else:
            # Version 1 of the checkpoint has none, so checking begins here.
            self.before_batch(last_batch, ends)
        self.publish(ends)

    def before_batch(self, batch: int, ends: Ends) -> None:
        earlier = self._fingerprints(batch - 1)
        taken = {
            each.name: fingerprints.take(each, ends[each.name], earlier.get(each.name, ()))
            for each in self.topics
        }
        # In this order, the new ones are known to come from the same log as the earlier ones.
        self._verify(earlier)
        self.checkpoint.save(f"fingerprints/{batch}", taken)
        self.checkpoint.discard(f"fingerprints/{batch - 2}")

    def publish(self, ends: Ends) -> None:
        """Show the position as a consumer group's. The job never reads it back."""
        rejects, now_ms = rejects_so_far(self.checkpoint), time.time_ns() // 1_000_000
        metadata = str(group_offsets.JobNote(str(self.checkpoint), rejects, now_ms))
        for topic in self.topics:
            if not (offsets := dict(enumerate(ends[topic.name]))):
                continue
            try:
                with Admin(topic.servers) as admin:
                    group = Coordinator(admin.connections, Kind.GROUP, self.group, _PUBLISH_TIMEOUT)
                    admin.run(group_offsets.commit_offsets(group, topic.name, offsets, metadata))
            except (BrokerError, FloodmarkError) as error:
                warn(f"group {self.group} does not show this job's progress: {error}")

    def _fingerprints(self, batch: int) -> dict[str, list[Fingerprint]]:
        saved = self.checkpoint.load(f"fingerprints/{batch}")
        return {name: [Fingerprint(*each) for each in saved[name]] for name in saved}

    def _verify(self, known: Mapping[str, Sequence[Fingerprint]]) -> None:
        for topic in self.topics:
            fingerprints.verify(topic, known.get(topic.name, ()))
