"""Lists settings with their values and where each value comes from."""

from collections.abc import Mapping
from dataclasses import Field
from enum import IntEnum
from typing import Any, NamedTuple

from floodmark.config.group import GroupConfig
from floodmark.config.node import DYNAMIC_SETTINGS, NodeConfig
from floodmark.config.settings import LONG_MAX, declared, render
from floodmark.config.topic import BROKER_FORMS, TopicConfig


class ResourceType(IntEnum):
    TOPIC = 2
    BROKER = 4
    GROUP = 32


class Source(IntEnum):
    TOPIC = 1
    BROKER = 2
    CLUSTER = 3
    FILE = 4
    DEFAULT = 5
    GROUP = 8


class Kind(IntEnum):
    BOOLEAN = 1
    STRING = 2
    INT = 3
    LONG = 5
    DOUBLE = 6
    LIST = 7


class Synonym(NamedTuple):
    name: str
    value: str | None
    source: Source


class Described(NamedTuple):
    name: str
    value: str | None
    kind: Kind
    synonyms: list[Synonym]
    """Every place that gives it a value, beginning with the one that counts."""
    read_only: bool = False

    @property
    def source(self) -> Source:
        return self.synonyms[0].source


class Layers:
    """A broker's settings, as the places that they come from."""

    def __init__(
        self, node: NodeConfig, cluster: Mapping[str, str], broker: Mapping[str, str]
    ) -> None:
        self._cluster = cluster
        self._effective = node.with_dynamic_settings({**cluster, **broker})
        self._layers = {Source.BROKER: broker, Source.CLUSTER: cluster, Source.FILE: node.given}

    def describe_topic(self, own: Mapping[str, str]) -> list[Described]:
        config = self._effective.topic_defaults.with_topic_settings(own)
        described = []
        for name, field in declared(TopicConfig).items():
            forms = [form for form in reversed(BROKER_FORMS) if BROKER_FORMS[form][0] == name]
            synonyms = [Synonym(name, own[name], Source.TOPIC)] if name in own else []
            synonyms += self._synonyms(forms or [name], field)
            value = render(getattr(config, field.name))
            described.append(Described(name, value, _kind(field), synonyms))
        return described

    def describe_group(self, own: Mapping[str, str]) -> list[Described]:
        config, described = GroupConfig.of(self._effective, own), []
        for name, field in declared(GroupConfig).items():
            synonyms = [Synonym(name, own[name], Source.GROUP)] if name in own else []
            synonyms += self._synonyms(
                [f"group.{name}" if "bounded" in field.metadata else name], field
            )
            described.append(
                Described(name, render(getattr(config, field.name)), _kind(field), synonyms)
            )
        return described

    def describe_broker(self) -> list[Described]:
        described = [
            self._describe(name, field, getattr(self._effective, field.name))
            for name, field in declared(NodeConfig).items()
        ]
        for name, (topic_name, unit) in BROKER_FORMS.items():
            field = declared(TopicConfig)[topic_name]
            value = getattr(self._effective.topic_defaults, field.name)
            if unit == 1:
                described.append(self._describe(name, field, value))
            elif name in self._effective.given:
                described.append(self._describe(name, field, self._effective.given[name]))
        return sorted(described)

    def describe_cluster(self) -> list[Described]:
        kinds = {each.name: each.kind for each in self.describe_broker()}
        return [
            Described(name, value, kinds[name], [Synonym(name, value, Source.CLUSTER)])
            for name, value in sorted(self._cluster.items())
        ]

    def _describe(self, name: str, field: Field[Any], value: object) -> Described:
        synonyms = self._synonyms([name], field)
        return Described(name, render(value), _kind(field), synonyms, name not in DYNAMIC_SETTINGS)

    def _synonyms(self, names: list[str], field: Field[Any]) -> list[Synonym]:
        stated = [
            Synonym(name, values[name], source)
            for source, values in self._layers.items()
            for name in names
            if name in values
        ]
        return [*stated, Synonym(names[0], render(field.default), Source.DEFAULT)]


def _kind(field: Field[Any]) -> Kind:
    if isinstance(field.default, bool):
        return Kind.BOOLEAN
    if isinstance(field.default, float):
        return Kind.DOUBLE
    if not isinstance(field.default, int):
        return Kind.LIST if isinstance(field.default, tuple) else Kind.STRING
    try:
        field.metadata.get("kind_from", field.metadata["parse"])(str(LONG_MAX))
    except ValueError:
        return Kind.INT
    return Kind.LONG
