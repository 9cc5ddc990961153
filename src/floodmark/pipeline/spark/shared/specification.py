"""Everything that is fixed when a JVM starts. Commands share a Spark only if all of it is equal."""

import json
import os
import re
import shutil
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import pyspark

import floodmark
from floodmark.client.properties_files import command_config, read_properties
from floodmark.pipeline.identifiers import short_hash

# What Java, Python, Spark and Hadoop's file systems read, credentials included. The server gets
# no other variables, so none of one command's can act on the next.
_VARIABLE_PREFIXES = (
    *("JAVA_", "_JAVA_", "JDK_", "CLASSPATH", "LD_", "DYLD_", "PYTHON", "SPARK_", "PYSPARK_"),
    *("HADOOP_", "KRB5", "AWS_", "AZURE_", "GOOGLE_", "SSL_CERT_", "FLOODMARK_JARS"),
    *("HOME", "USER", "LANG", "LC_", "TZ", "TMPDIR", "XDG_CACHE_HOME"),
)
_PATH_VARIABLES = ("PYTHONPATH", "TMPDIR", "XDG_CACHE_HOME", "FLOODMARK_JARS", "JAVA_HOME")


@dataclass(frozen=True)
class Specification:
    master: str
    settings: Mapping[str, str]
    environment: Mapping[str, str]
    folder: str
    """The server's working folder."""

    @classmethod
    def for_this_command(cls, master: str, settings: Mapping[str, str]) -> Self:
        environment = {
            name: _absolute(value) if name in _PATH_VARIABLES else value
            for name, value in os.environ.items()
            if name.startswith(_VARIABLE_PREFIXES)
        }
        # The JVM would resolve a relative path against its own folder, and any setting may be one.
        is_relative = (not path.is_absolute() for path in _paths_in(environment.values()))
        needs_our_folder = bool(settings) or any(is_relative) or _has_relative_stores()
        return cls(master, settings, environment, os.getcwd() if needs_our_folder else "/")

    @cached_property
    def name(self) -> str:
        facts = [asdict(self), _installation(), _privileges(), self._named_files()]
        return short_hash(json.dumps(facts, sort_keys=True))

    def _named_files(self) -> list[tuple[str, int]]:
        """The JVM has read these once: a jar that a setting names, Spark's settings, and AWS's."""
        folders = (value for name, value in self.environment.items() if name.endswith("_CONF_DIR"))
        inside = (file for folder in _paths_in(folders) for file in folder.glob("*"))
        named = _paths_in([*self.settings.values(), *self.environment.values()])
        aws = (Path.home() / ".aws" / name for name in ("config", "credentials"))
        return sorted(
            (str(f), f.stat().st_mtime_ns) for f in (*named, *inside, *aws) if f.is_file()
        )


def _paths_in(values: Iterable[str]) -> list[Path]:
    parts = (part for value in values for part in re.split("[,:]", value))
    return [Path(part) for part in parts if os.path.exists(part)]


def _absolute(paths: str) -> str:
    return paths and os.pathsep.join(map(os.path.abspath, paths.split(os.pathsep)))


def _has_relative_stores() -> bool:
    given = read_properties(path) if (path := command_config()) else {}
    return any(name.endswith(".location") and not os.path.isabs(given[name]) for name in given)


def _installation() -> list[object]:
    """A version number alone would miss an edit, or a reinstallation from another commit."""
    ours, sparks = Path(floodmark.__file__).parent, Path(pyspark.__file__).parent
    java = os.path.realpath(shutil.which("java") or sys.executable)
    packages = sparks.parent.glob("*.dist-info")
    files = [
        Path(sys.executable).resolve(),
        Path(java),
        *packages,
        *ours.rglob("*.py"),
        *ours.rglob("*.so"),
    ]
    return [
        sys.prefix,
        pyspark.__version__,
        sorted((str(each), each.stat().st_mtime_ns) for each in files),
    ]


def _privileges() -> list[object]:
    """The JVM opens files and sockets for the command, so it must do so as the command would."""
    os.umask(mask := os.umask(0o077))
    namespaces = []
    with suppress(OSError):
        namespaces = [os.readlink(f"/proc/self/ns/{kind}") for kind in ("net", "mnt")]
    return [os.getgid(), sorted(os.getgroups()), mask, namespaces]
