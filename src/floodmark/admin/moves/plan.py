"""A plan of moves, in Kafka's JSON, and where an unfinished one is kept."""

from pathlib import Path
from urllib.parse import quote

from msgspec import DecodeError, Struct, json

from floodmark.admin.state import state_folder
from floodmark.admin.survey import Place
from floodmark.errors import FloodmarkError, UsageError


class Move(Struct, frozen=True, omit_defaults=True):
    topic: str
    partition: int
    replicas: tuple[int, ...]
    log_dirs: tuple[str, ...] = ()

    @property
    def place(self) -> Place:
        return self.topic, self.partition

    @property
    def name(self) -> str:
        return f"{self.topic}-{self.partition}"


class Plan(Struct, frozen=True, kw_only=True):
    version: int = 1
    partitions: list[Move]


def read_plan(path: Path) -> list[Move]:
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
    for move in plan.partitions:
        if move.place in seen:
            raise UsageError(f"{path} lists {move.name} twice")
        if not move.replicas or len(set(move.replicas)) < len(move.replicas):
            raise UsageError(f"{path} must give {move.name} one or more replicas, each once")
        if set(move.log_dirs) - {"any"}:
            raise UsageError(f"{path} names log_dirs for {move.name}: only brokers can be chosen")
        seen.add(move.place)
    return plan.partitions


def plan_text(moves: list[Move]) -> str:
    return json.encode(Plan(partitions=moves)).decode()


def unfinished_path(cluster_id: str) -> Path:
    """The cluster knows only the moves in flight, so those still to come are kept here."""
    return state_folder() / f"reassignment-{quote(cluster_id, safe='')}.json"


def keep_plan(path: Path, moves: list[Move]) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(".tmp")
        draft.write_text(plan_text(moves), "utf-8")
        draft.replace(path)
    except OSError as error:
        raise FloodmarkError(f"cannot keep the plan in {path}: {error.strerror}") from None
