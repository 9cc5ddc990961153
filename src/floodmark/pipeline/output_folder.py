"""Fill a folder so that a run that fails leaves nothing in it."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from floodmark.errors import FloodmarkError, UsageError

# Spark and pandas skip names that begin with an underscore, should kill -9 leave this behind.
_STAGING = "_unfinished"


@contextmanager
def staged_folder(name: str) -> Iterator[Path]:
    """Yield a folder to write in. Its files move to `name` if the block succeeds."""
    if "://" in name or not name:
        raise UsageError(f"--to takes a local folder, not {name!r}")
    folder = Path(name).resolve()
    staging = folder / _STAGING
    with _writing_to(name):
        is_new = not folder.exists()
        if not is_new and any(folder.iterdir()):
            raise FloodmarkError(f"{name} is not empty: name a new folder, or empty this one")
        # Of two runs that both found the folder empty, the second fails here.
        staging.mkdir(parents=True)

    try:
        yield staging
        with _writing_to(name):
            # Spark's _SUCCESS goes last, since readers wait for it.
            for file in sorted(staging.iterdir(), key=lambda file: file.name.startswith("_")):
                file.rename(folder / file.name)
    finally:
        shutil.rmtree(staging, ignore_errors=True)
        if is_new:
            with suppress(OSError):
                folder.rmdir()  # succeeds only if nothing arrived


@contextmanager
def _writing_to(name: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise FloodmarkError(f"cannot write to {name}: {error.strerror}") from error
