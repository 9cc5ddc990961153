"""Keep Spark's classes in the form in which the JVM maps them, which saves seconds at each start.

The JVM writes the archive as it exits, which takes a while. So that waits for an installation's
second job. The JVM ignores an archive that does not suit it, and no failure here fails a job.
"""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from floodmark.pipeline.identifiers import short_hash
from floodmark.pipeline.spark.jars import SPARK_HOME, cache_folder

WRITING_SECONDS = 120
# Each takes about 200 MB, and each installation needs its own.
_MAX_ARCHIVES = 2


class ClassArchive:
    def __init__(self, java: Path, jars: list[Path], scratch: Path) -> None:
        files = [java.resolve(), *jars, *sorted((SPARK_HOME / "jars").glob("*.jar"))]
        identity = " ".join(f"{file} {file.stat().st_mtime_ns}" for file in files)
        name = short_hash(identity)
        self._written = scratch / "classes.jsa"
        self._archive = cache_folder() / "classes" / f"{name}.jsa"
        self._wanted, self._tried = map(self._archive.with_suffix, (".wanted", ".tried"))
        self.is_due = False
        with suppress(OSError):
            self.is_due = self._wanted.exists() and not self._tried.exists()

    def java_options(self) -> list[str]:
        if self.is_due:
            return [f"-XX:ArchiveClassesAtExit={self._written}"]
        # Without the file, this option would turn off the JVM's archive of its own classes too.
        return [f"-XX:SharedArchiveFile={self._archive}"] if os.path.exists(self._archive) else []

    def after_job(self, *, jvm_ended_well: bool) -> None:
        """Call this once a JVM that ran a query has ended."""
        with suppress(OSError):
            self._archive.parent.mkdir(parents=True, exist_ok=True)
            (self._tried if self.is_due else self._wanted).touch()
            if self.is_due and jvm_ended_well:
                partial = self._archive.with_suffix(f".{os.getpid()}")
                try:
                    shutil.move(self._written, partial)
                    partial.replace(self._archive)
                finally:
                    partial.unlink(missing_ok=True)
                self._prune()

    def _prune(self) -> None:
        by_age = sorted(self._archive.parent.glob("*.jsa"), key=lambda file: file.stat().st_mtime)
        for old in by_age[:-_MAX_ARCHIVES]:
            for file in old.parent.glob(f"{old.stem}.*"):
                file.unlink()
