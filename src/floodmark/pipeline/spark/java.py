"""Find a Java that Spark can run on."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from floodmark.errors import FloodmarkError

MINIMUM_VERSION = 17


def find_java() -> Path:
    """Return the `java` executable, inside its real home, so that a JDK's tools lie beside it.

    Tries JAVA_HOME, PATH, then the JDK that the set-up puts in the virtual environment.
    """
    too_old = ""
    for candidate in _candidates():
        properties = _properties(candidate)
        if not {"java.home", "java.specification.version"} <= properties.keys():
            continue
        # Java 8 calls itself 1.8.
        version = int(properties["java.specification.version"].removeprefix("1."))
        if version >= MINIMUM_VERSION:
            return Path(properties["java.home"], "bin", "java")
        too_old = f"{candidate} is Java {version}"
    raise FloodmarkError(
        f"Spark needs Java {MINIMUM_VERSION} or later, and {too_old or 'none was found'}: "
        "install OpenJDK (`apt install openjdk-17-jdk-headless`, `brew install openjdk@17` or "
        "`conda install -c conda-forge openjdk=17`), then put it on PATH or set JAVA_HOME"
    )


def _candidates() -> list[Path]:
    candidates = []
    if home := os.environ.get("JAVA_HOME"):
        candidates.append(Path(home, "bin", "java"))
    if on_path := shutil.which("java"):
        candidates.append(Path(on_path))
    return [*candidates, Path(sys.prefix, "jdk", "bin", "java")]


def _properties(java: Path) -> dict[str, str]:
    """Ask Java about itself: the file may be a version manager's shim, or a stub without Java."""
    command = [str(java), "-XshowSettings:properties", "-version"]
    try:
        answer = subprocess.run(command, capture_output=True, text=True, errors="replace")
    except OSError:
        return {}
    return dict(re.findall(r"^ +([\w.]+) = (.*)$", answer.stderr, re.MULTILINE))
