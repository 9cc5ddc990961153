"""Each command's help has an example that its own parser takes, and the shell can complete it."""

import shlex
import subprocess
from pathlib import Path

import pytest
from typer.main import get_command

from floodmark.cli.examples import EXAMPLES
from floodmark.cli.main import app, main
from tests.support.commands import FLOODMARK


def leaves(command, path=""):
    if not hasattr(command, "commands"):
        yield path.strip(), command
    for name, each in getattr(command, "commands", {}).items():
        yield from leaves(each, f"{path} {name}")


COMMANDS = dict(leaves(get_command(app)))


def test_no_example_is_left_over():
    assert EXAMPLES.keys() == COMMANDS.keys()


@pytest.mark.parametrize("path", COMMANDS)
def test_help_ends_with_an_example_that_parses(path, monkeypatch, capsys, tmp_path):
    monkeypatch.setattr("sys.argv", ["floodmark", *path.split(), "--help"])
    with pytest.raises(SystemExit):
        main()
    printed = capsys.readouterr().out
    assert "<bool>" not in printed
    words = shlex.split(printed.partition("Example:")[2].partition(" < ")[0])
    assert words[: len(path.split()) + 1] == ["floodmark", *path.split()]
    monkeypatch.chdir(tmp_path)
    # Parsing --command-config and --schema-registry sets variables.
    monkeypatch.setattr("os.environ", {})
    for word in (each for each in words if each.endswith((".py", ".json", ".avsc"))):
        Path(word).touch()
    assert COMMANDS[path].make_context(path, words[len(path.split()) + 1 :]).args == []


@pytest.mark.parametrize(
    ("line", "expected"), [("gro", "groups"), ("topics create --part", "--partitions")]
)
def test_the_shell_completes_commands_and_options(monkeypatch, line, expected):
    monkeypatch.setenv("_FLOODMARK_COMPLETE", "complete_bash")
    monkeypatch.setenv("COMP_WORDS", f"floodmark {line}")
    monkeypatch.setenv("COMP_CWORD", str(len(line.split())))
    assert subprocess.check_output(FLOODMARK, text=True).split() == [expected]
