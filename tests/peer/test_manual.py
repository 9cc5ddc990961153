"""Each page's commands and programs are run as they stand, but on free ports."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.commands import reserve_ports_for_up, up
from tests.support.manual import PAGES, ROOT, blocks, commands

pytestmark = [pytest.mark.full, pytest.mark.timeout(900)]

ORDERS = "id,shop\n1,north\n2,south\n3,north\n"


def shell(command):
    done = subprocess.run(
        ["bash", "-eo", "pipefail", "-c", command], capture_output=True, text=True
    )
    assert done.returncode == 0, f"{command}\n{done.stdout}{done.stderr}"


# These have tests of their own, and test_installed.py runs the lines with pip.
TESTED_ELSEWHERE = ("docs/deployment.md", "docs/tables.md")


@pytest.mark.parametrize(
    "page", [each for each in PAGES if commands(each) and each not in TESTED_ELSEWHERE]
)
def test_the_examples_of_a_page_work(page, tmp_path, held, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    for name in ("your.csv", "orders.csv"):
        Path(name).write_text(ORDERS)
    programs = blocks(page, "python")

    def start(*arguments):
        place = (
            "--port",
            reserve_ports_for_up(held),
            "--data-dir",
            tmp_path / f"data-{len(arguments)}",
        )
        monkeypatch.setenv(
            "FLOODMARK_BOOTSTRAP_SERVERS",
            held.enter_context(up(*arguments, *place))[1]["bootstrap_servers"],
        )

    if page == "docs/operations.md":
        start()
    if page == "docs/pipeline.md":
        Path("job.py").write_text(programs.pop(0))
    for command in commands(page):
        if command.startswith("floodmark up"):
            start(*shlex.split(command)[2:])
        elif "pytest tests/" in command:
            shell(f"cd {shlex.quote(str(ROOT))} && {command} --collect-only")
        elif command == "floodmark audit flights":
            shell("floodmark topics create flights && " + command)
        elif not command.startswith("pip install ."):
            shell(command)
    for program in programs:
        if "def test_" in program:
            Path("test_page.py").write_text(program)
            shell("pytest test_page.py")
        elif program.startswith("from "):
            shell(f"python -c {shlex.quote(program)}")


@pytest.mark.parametrize("page", PAGES)
def test_links_and_make_targets_lead_somewhere(page):
    text = (ROOT / page).read_text()
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = (ROOT / page).parent / path if path else ROOT / page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings
            ]
    targets = re.findall(r"^([a-z-]+):", (ROOT / "Makefile").read_text(), re.MULTILINE)
    assert set(re.findall(r"`make ([a-z-]+)", text)) <= set(targets)
