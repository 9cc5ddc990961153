"""What `up` was last started with. A forgotten setting, retention above all, could cost data."""

from collections.abc import Mapping
from pathlib import Path

from msgspec import DecodeError, Struct, json

from floodmark.cluster.layout import default_minimum
from floodmark.config.topic import MIN_INSYNC_REPLICAS
from floodmark.errors import FloodmarkError, UsageError

OPTIONS_FILE = "up.json"
MAX_VOTERS = 3


class UpOptions(Struct, frozen=True):
    brokers: int = 3
    port: int = 9092
    settings: dict[str, str] = {}

    @property
    def voters(self) -> int:
        return min(self.brokers, MAX_VOTERS)

    @property
    def minimum(self) -> str:
        return self.settings.get(MIN_INSYNC_REPLICAS, str(default_minimum(self.brokers)))


def choose_options(
    directory: Path, brokers: int | None, port: int | None, settings: Mapping[str, str]
) -> UpOptions:
    """What is given wins over what was kept. An empty value takes a setting back."""
    kept = _read(directory / OPTIONS_FILE)
    base = kept or UpOptions()
    chosen = UpOptions(
        base.brokers if brokers is None else brokers,
        base.port if port is None else port,
        {name: value for name, value in {**base.settings, **settings}.items() if value},
    )
    if kept is not None and chosen.voters != kept.voters:
        raise FloodmarkError(
            f"{directory} was last used with --brokers {kept.brokers}, and the first {MAX_VOTERS} "
            "nodes cannot come or go: leave that option out, or choose another --data-dir"
        )
    if kept is not None and chosen.minimum != kept.minimum:
        raise UsageError(
            f"the cluster in {directory} has recorded its {MIN_INSYNC_REPLICAS}: change it with "
            "an admin client or kafka-configs"
        )
    return chosen


def keep_options(directory: Path, options: UpOptions) -> None:
    path = directory / OPTIONS_FILE
    draft = path.with_suffix(".tmp")
    try:
        draft.touch(0o600)
        draft.write_bytes(json.encode(options) + b"\n")
        draft.replace(path)
    except (OSError, UnicodeError) as error:
        raise FloodmarkError(f"cannot write {path}: {error}") from None


def _read(path: Path) -> UpOptions | None:
    try:
        return json.decode(path.read_bytes(), type=UpOptions)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (OSError, DecodeError) as error:
        raise FloodmarkError(f"cannot read {path}: {error}") from None
