"""Finding and installing Java, on a PATH that holds only what the test puts there."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from floodmark.errors import FloodmarkError
from floodmark.pipeline.spark.java import find_java

SCRIPT = Path(__file__).parents[2] / "tools" / "ensure_java.sh"


def write_program(path: Path, body: str) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


def pretend_java(home: Path, version: str) -> Path:
    properties = f"    java.home = {home}\n    java.specification.version = {version}"
    return write_program(home / "bin" / "java", f"echo '{properties}' >&2")


def ensure_java(environment: Path) -> subprocess.CompletedProcess[str]:
    return subprocess.run(["/bin/sh", SCRIPT, environment], capture_output=True, text=True)


@pytest.fixture(autouse=True)
def bare_machine(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    (tmp_path / "bin").mkdir()
    for tool in ("sed", "cat", "cp", "mkdir"):
        (tmp_path / "bin" / tool).symlink_to(str(shutil.which(tool)))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.delenv("JAVA_HOME", raising=False)
    monkeypatch.setattr(sys, "prefix", str(tmp_path / "environment"))


def test_java_home_wins_unless_it_is_too_old(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    on_path = pretend_java(tmp_path, "17")
    monkeypatch.setenv("JAVA_HOME", str(tmp_path / "home"))
    in_home = pretend_java(tmp_path / "home", "21")
    assert find_java() == in_home
    pretend_java(tmp_path / "home", "11")
    assert find_java() == on_path


def test_without_a_recent_java_the_message_says_what_to_install(tmp_path: Path) -> None:
    with pytest.raises(FloodmarkError, match=r"none was found.*apt install openjdk-17"):
        find_java()
    pretend_java(tmp_path, "1.8")
    with pytest.raises(FloodmarkError, match="is Java 8"):
        find_java()

    result = ensure_java(tmp_path / "environment")
    assert result.returncode == 1
    assert "apt install openjdk-17-jdk-headless" in result.stderr


def test_the_set_up_installs_java_once_where_the_pipeline_finds_it(tmp_path: Path) -> None:
    package = tmp_path / "package"
    pretend_java(tmp_path / "environment" / "jdk", "17").parent.parent.rename(package)
    install = f'while [ "$1" != --prefix ]; do shift; done; cp -R "{package}" "$2"'
    write_program(tmp_path / "bin" / "micromamba", install)

    assert ensure_java(tmp_path / "environment").returncode == 0
    assert find_java() == tmp_path / "environment" / "jdk" / "bin" / "java"
    again = ensure_java(tmp_path / "environment")
    assert (again.returncode, again.stderr) == (0, "")
