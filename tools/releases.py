"""The code of an earlier release, out of the repository's history."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
# The last commit that wrote each format version.
COMMITS = {1: "e1e4945"}


def release_python(version: int, folder: Path) -> tuple[str, ...]:
    """Unpack it into a new folder, and return the command of a Python that imports it."""
    folder.mkdir()
    archive = subprocess.check_output(["git", "-C", ROOT, "archive", COMMITS[version]])
    subprocess.run(["tar", "-xC", folder], input=archive, check=True)
    return "env", f"PYTHONPATH={folder / 'src'}{os.pathsep}{folder}", sys.executable, "-P"
