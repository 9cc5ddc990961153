"""Each page's commands and programs are run as they stand, but on free ports."""

import os
import re
import shlex
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

from floodmark.admin.admin_client import Admin
from tests.support.commands import reserve_ports_for_up, up
from tests.support.manual import PAGES, ROOT, blocks, commands, outputs
from tests.support.operator import ask_console
from tools.rig import wait_for

pytestmark = [pytest.mark.full, pytest.mark.timeout(900)]

# These have tests of their own, and test_installed.py runs the lines with pip.
TESTED_ELSEWHERE = ("docs/deployment.md", "docs/tables.md", "docs/tutorial.md")
PREPARATIONS = {
    "README.md": r"printf 'id,shop\n1,north\n' > your.csv",
    "docs/exactly-once.md": "floodmark topics create flights",
}
WITH_NUMBERS_THAT_VARY = ("sales-0", "orders-0", "BROKER  ADDRESS")
"""Outputs with one of these hold brokers' ids, ports or times."""


@pytest.fixture
def start(tmp_path, held, monkeypatch):
    """Starts `up`, for the commands that follow."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)

    def start(*arguments):
        place = ("--port", reserve_ports_for_up(held), "--data-dir", f"data-{len(arguments)}")
        announced = held.enter_context(up(*arguments, *place))[1]
        monkeypatch.setenv("FLOODMARK_BOOTSTRAP_SERVERS", announced["bootstrap_servers"])
        return announced

    return start


def shell(script):
    done = subprocess.run(
        ["bash", "-eo", "pipefail", "-c", f"exec 2>&1\n{script}"], stdout=subprocess.PIPE, text=True
    )
    assert done.returncode == 0, f"{script}\n{done.stdout}"
    return done.stdout


def check_output(shown, printed):
    """The manual's three dots stand for any text."""
    pattern = re.escape(" ".join(shown.split())).replace(re.escape("..."), ".*")
    if any(each in shown for each in WITH_NUMBERS_THAT_VARY):
        pattern = re.sub(r"[0-9]+", "[0-9]+", pattern.replace("GB", "[MG]B"))
        # A suggested command names the test's own ports.
        printed = re.sub(r" -b \S+", "", printed)
    assert re.search(pattern, " ".join(printed.split())), printed


@pytest.mark.parametrize(
    "page", [each for each in PAGES if commands(each) and each not in TESTED_ELSEWHERE]
)
def test_the_examples_of_a_page_work(page, start):
    programs = blocks(page, "python")
    if page in ("docs/operations.md", "docs/queues.md", "docs/exactly-once.md"):
        start()
    if page == "docs/pipeline.md":
        Path("job.py").write_text(programs.pop(0))
    shell(PREPARATIONS.get(page, ""))
    for script, shown in outputs(page):
        lines = []
        for line in script.splitlines():
            if line.startswith("floodmark up"):
                start(*shlex.split(line, comments=True)[2:])
            elif "pytest tests/" in line:
                shell(f"cd {shlex.quote(str(ROOT))} && {line.partition('#')[0]} --collect-only")
            elif not line.startswith("pip install"):
                lines.append(line)
        check_output(shown, shell("\n".join(lines)))
    for program in programs:
        if "def test_" in program:
            Path("test_page.py").write_text(program)
            shell("pytest test_page.py")
        elif program.startswith("from "):
            shell(f"python -c {shlex.quote(program)}")


def unhealthy_partitions(announced):
    return ask_console(announced["console"], "cluster")["unhealthy"]


def test_the_tutorial_prints_what_it_shows(start):
    variables = ""
    for script, shown in outputs("docs/tutorial.md"):
        if script.startswith("floodmark up"):
            announced = start()
        elif script.startswith("kill -9"):
            with Admin(announced["bootstrap_servers"]) as admin:
                leader = admin.describe_topic("sales")[0].leader
            shell(f"kill -9 {announced['brokers'][leader - 1]['pid']}")
            wait_for(partial(unhealthy_partitions, announced), "the kill to be noticed")
        elif not script.startswith("pip install"):
            check_output(shown, shell(variables + script))
            variables += "".join(re.findall(r"^[A-Z_]+=.*\n", script, re.MULTILINE))
    ask_console(announced["console"], "fault", {"broker": leader, "action": "restore"})
    wait_for(lambda: unhealthy_partitions(announced) == [], "health")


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
