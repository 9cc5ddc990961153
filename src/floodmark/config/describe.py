"""Lists settings with their values and where each value comes from."""

from collections.abc import Mapping
from enum import IntEnum
from typing import NamedTuple

from floodmark.config.node import NodeConfig
from floodmark.config.settings import declared, render
from floodmark.config.topic import BROKER_FORMS, TopicConfig


class Source(IntEnum):
    TOPIC = 1
    CLUSTER = 3
    FILE = 4
    DEFAULT = 5


class Described(NamedTuple):
    name: str
    value: str | None
    source: Source


def describe_topic_settings(
    node: NodeConfig, cluster: Mapping[str, str], own: Mapping[str, str]
) -> list[Described]:
    config = node.topic_defaults.with_broker_settings(cluster).with_topic_settings(own)
    sources = {}
    for values, source in ((node.given, Source.FILE), (cluster, Source.CLUSTER)):
        sources.update({BROKER_FORMS[name][0]: source for name in values if name in BROKER_FORMS})
    sources.update(dict.fromkeys(own, Source.TOPIC))
    return [
        Described(name, render(getattr(config, each.name)), sources.get(name, Source.DEFAULT))
        for name, each in declared(TopicConfig).items()
    ]
