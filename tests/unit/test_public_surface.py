"""What programs and scripts may rely on. A line of the list may never go."""

import inspect
from pathlib import Path

from typer.main import get_command

import floodmark
from floodmark import pipeline, testing
from floodmark.cli.main import app
from floodmark.config.node import NodeConfig
from floodmark.config.settings import declared
from floodmark.config.tls import TlsConfig
from floodmark.config.topic import TopicConfig

LISTED = Path(__file__).with_name("public_surface.txt")


def of_function(name, function):
    yield name
    for position, each in enumerate(inspect.signature(function).parameters.values()):
        place = "keyword" if each.kind == each.KEYWORD_ONLY else f"#{position}"
        if each.name != "self":
            yield f"{name} {place} {each.name}" + (
                "" if each.default is each.empty else f"={each.default!r}"
            )


def of_value(name, value):
    if inspect.isfunction(value):
        yield from of_function(name, value)
        return
    yield name
    if inspect.isclass(value):
        yield from (
            f"{name} #{number} {each}" for number, each in enumerate(getattr(value, "_fields", ()))
        )
        for member, each in vars(value).items():
            if not member.startswith("_") or (member == "__init__" and value is floodmark.Cluster):
                yield from of_value(f"{name}.{member}", each)


def of_command(name, command):
    yield name
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    yield from (f"{name} #{number} {each.name}" for number, each in enumerate(arguments))
    yield from (
        f"{name} {flag}" for each in command.params if each not in arguments for flag in each.opts
    )
    for word, each in getattr(command, "commands", {}).items():
        yield from of_command(f"{name} {word}", each)


def surface():
    for module in (floodmark, pipeline, testing):
        for name in module.__all__:
            yield from of_value(f"{module.__name__}.{name}", getattr(module, name))
    yield from of_command("floodmark", get_command(app))
    for holder in (NodeConfig, TlsConfig, TopicConfig):
        yield from (f"setting {name}" for name in declared(holder))


def test_the_public_surface_is_as_listed():
    listed, present = set(LISTED.read_text().splitlines()), set(surface())
    assert listed - present == set(), "these were promised"
    assert present - listed == set(), f"if these are meant to be public, add them to {LISTED.name}"
