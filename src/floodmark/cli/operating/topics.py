"""`floodmark topics`."""

import sys
from collections import Counter
from typing import TYPE_CHECKING, Annotated

import typer

from floodmark.cli.operating.partitions import partition_json, print_partitions
from floodmark.cli.operating.shared import Topic, Yes, confirm, connected, print_json, say
from floodmark.cli.options import AsJson, Overrides, parse_pairs
from floodmark.cli.tables import print_table
from floodmark.config.settings import INT_MAX
from floodmark.errors import UsageError

if TYPE_CHECKING:
    from floodmark.admin.admin_client import Admin

topics = typer.Typer(help="List, create, describe, alter and delete topics.", no_args_is_help=True)


@topics.command("list")
@connected
def list_topics(
    admin: "Admin",
    everything: Annotated[bool, typer.Option("--all", help="Also the coordinators' own.")] = False,
    as_json: AsJson = False,
) -> None:
    """List the topics."""
    from floodmark.admin.health import QUORUM_LOST
    from floodmark.admin.snapshot import Condition, snapshot_of_topics
    from floodmark.metadata.names import INTERNAL_TOPICS

    states, quorum_is_lost = admin.run(snapshot_of_topics(admin.connections))
    if quorum_is_lost:
        print(QUORUM_LOST, file=sys.stderr)
    states = [each for each in states if everything or each.topic not in INTERNAL_TOPICS]
    counts = Counter(each.topic for each in states)
    unhealthy = Counter(each.topic for each in states if each.condition != Condition.HEALTHY)
    rows = [
        (
            each.topic,
            counts[each.topic],
            len(each.replicas) - len(each.adding),
            unhealthy[each.topic],
        )
        for each in states
        if each.partition == 0
    ]
    names = ("topic", "partitions", "replicas", "unhealthy")
    if as_json:
        print_json([dict(zip(names, row, strict=True)) for row in rows])
    else:
        print_table([name.upper() for name in names], rows)


@topics.command()
@connected
def create(
    admin: "Admin",
    topic: Topic,
    partitions: Annotated[int | None, typer.Option(show_default="the cluster's")] = None,
    replication_factor: Annotated[
        int | None, typer.Option(min=1, max=32767, show_default="the cluster's")
    ] = None,
    overrides: Overrides = None,
    if_not_exists: Annotated[
        bool, typer.Option("--if-not-exists", help="Leave an existing topic as it is.")
    ] = False,
) -> None:
    """Create a topic, and wait until it can be written."""
    from floodmark.admin.topics import CHANGE_TIMEOUT_MS, create_topic

    settings, timeout = parse_pairs("--set", overrides), CHANGE_TIMEOUT_MS / 1000
    admin.run(
        create_topic(
            admin.connections,
            topic,
            partitions,
            settings,
            if_not_exists,
            timeout,
            replication_factor,
        )
    )
    say(f"Topic {topic} is ready.")


@topics.command()
@connected
def describe(admin: "Admin", topic: Topic, as_json: AsJson = False) -> None:
    """Show a topic's partitions, and the settings that it does not take from the cluster."""
    from floodmark.admin.health import QUORUM_LOST
    from floodmark.admin.settings import topic_settings
    from floodmark.admin.snapshot import snapshot_of_topics

    states, quorum_is_lost = admin.run(snapshot_of_topics(admin.connections, topic))
    settings = admin.run(topic_settings(admin.connections, [topic], own_only=True))[topic]
    if as_json:
        partitions = list(map(partition_json, states))
        return print_json({"topic": topic, "settings": settings, "partitions": partitions})
    if quorum_is_lost:
        say(QUORUM_LOST)
    for name, value in sorted(settings.items()):
        say(f"{name}={value}")
    return print_partitions(states)


@topics.command()
@connected
def alter(
    admin: "Admin",
    topic: Topic,
    partitions: Annotated[
        int | None, typer.Option(min=1, max=INT_MAX, help="Grow to this many. Keys will move.")
    ] = None,
    overrides: Overrides = None,
    unset: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Take a setting back.")
    ] = None,
) -> None:
    """Change a topic's settings, or add partitions."""
    from floodmark.admin.settings import alter_topic, topic_settings
    from floodmark.admin.topics import grow_topic
    from floodmark.client.errors import unknown
    from floodmark.client.metadata import existing_topic
    from floodmark.config.settings import declared
    from floodmark.config.topic import TopicConfig

    changes = {**dict.fromkeys(unset or ()), **parse_pairs("--set", overrides)}
    if partitions is None and not changes:
        raise UsageError("give --partitions, --set or --unset")
    count = len(admin.run(existing_topic(admin.connections, topic)))
    if partitions is not None and partitions < count:
        raise UsageError(f"topic {topic} has {count} partitions, and can only grow")
    known = admin.run(topic_settings(admin.connections, [topic]))[topic]
    for name in unset or ():
        if known and name not in known and name not in declared(TopicConfig):
            raise unknown("setting", name, known)
    if changes:
        admin.run(alter_topic(admin.connections, topic, changes))
    if partitions is not None and partitions > count:
        admin.run(grow_topic(admin.connections, topic, partitions))
    say(f"Changed topic {topic}.")


@topics.command()
@connected
def delete(admin: "Admin", topic: Topic, yes: Yes = False) -> None:
    """Delete a topic with all its records."""
    from floodmark.admin.topics import delete_topic
    from floodmark.client.metadata import check_writable, existing_topic

    check_writable(topic)
    admin.run(existing_topic(admin.connections, topic))
    confirm(f"Delete topic {topic} and all its records?", yes)
    admin.run(delete_topic(admin.connections, topic))
    say(f"Deleted topic {topic}.")
