"""`floodmark spark`: the Spark that commands share."""

from typing import Any

import typer

from floodmark.cli.operating.shared import print_json, say
from floodmark.cli.options import AsJson

spark = typer.Typer(help="Show or stop the Spark that commands share.", no_args_is_help=True)
_NONE_RUNS = "No shared Spark is running."


@spark.command()
def status(as_json: AsJson = False) -> None:
    """Show this user's shared Spark."""
    from floodmark.pipeline.spark.shared.sockets import ask_all

    states = ask_all("status")
    if as_json:
        return print_json(states)
    for line in [f"{_name(each)} is running, {_activity(each)}." for each in states] or [
        _NONE_RUNS
    ]:
        say(line)
    return None


@spark.command()
def stop(as_json: AsJson = False) -> None:
    """End it now, with any command that is using it."""
    from floodmark.pipeline.spark.shared.sockets import ask_all

    states = ask_all("stop")
    if as_json:
        return print_json(states)
    for line in [f"{_name(each)} has stopped." for each in states] or [_NONE_RUNS]:
        say(line)
    return None


def _name(state: dict[str, Any]) -> str:
    return f"Spark {state['spark']} ({state['master']}, process {state['pid']})"


def _activity(state: dict[str, Any]) -> str:
    from floodmark.admin.wording import counted

    if state["commands"]:
        return f"and serves {counted(state['commands'], 'command')}"
    minutes, seconds = divmod(max(state["ends_in_seconds"], 0), 60)
    return f"and ends if it stays idle for {minutes}:{seconds:02} more"
