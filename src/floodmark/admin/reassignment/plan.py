"""A plan of moves, in Kafka's JSON, and where an unfinished one is kept."""

from pathlib import Path
from urllib.parse import quote

from msgspec import DecodeError, Struct, json

from floodmark.admin.snapshot import TopicPartition
from floodmark.admin.state import state_folder
from floodmark.errors import FloodmarkError, UsageError


class Reassignment(Struct, frozen=True, omit_defaults=True):
    topic: str
    partition: int
    replicas: tuple[int, ...]
    log_dirs: tuple[str, ...] = ()

    @property
    def topic_partition(self) -> TopicPartition:
        return self.topic, self.partition

    @property
    def name(self) -> str:
        return f"{self.topic}-{self.partition}"


class Plan(Struct, frozen=True, kw_only=True):
    version: int = 1
    partitions: list[Reassignment]


def read_plan(path: Path) -> list[Reassignment]:
    try:
        content = path.read_bytes()
        plan = json.decode(
            content.decode("utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"),
            type=Plan,
        )
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    except (DecodeError, UnicodeError, RecursionError) as error:
        raise UsageError(f"{path} is not a plan in Kafka's JSON: {error}") from None
    if plan.version != 1:
        raise UsageError(f"{path} has version {plan.version}, and only 1 is known")
    seen = set()
    for reassignment in plan.partitions:
        if reassignment.topic_partition in seen:
            raise UsageError(f"{path} lists {reassignment.name} twice")
        if not reassignment.replicas or len(set(reassignment.replicas)) < len(
            reassignment.replicas
        ):
            raise UsageError(
                f"{path} must give {reassignment.name} one or more replicas, each once"
            )
        if set(reassignment.log_dirs) - {"any"}:
            raise UsageError(
                f"{path} names log_dirs for {reassignment.name}: only brokers can be chosen"
            )
        seen.add(reassignment.topic_partition)
    return plan.partitions


def plan_text(reassignments: list[Reassignment]) -> str:
    return json.encode(Plan(partitions=reassignments)).decode()


def unfinished_path(cluster_id: str) -> Path:
    """The cluster knows only the moves in flight, so those still to come are kept here."""
    return state_folder() / f"reassignment-{quote(cluster_id, safe='')}.json"


def keep_plan(path: Path, reassignments: list[Reassignment]) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(".tmp")
        draft.write_text(plan_text(reassignments), "utf-8")
        draft.replace(path)
    except OSError as error:
        raise FloodmarkError(f"cannot keep the plan in {path}: {error.strerror}") from None
