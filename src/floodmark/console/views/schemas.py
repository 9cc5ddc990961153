"""Subjects, their versions, and what each version changed."""

import asyncio
from difflib import unified_diff
from functools import partial

from msgspec import Struct

from floodmark.client.errors import unknown
from floodmark.console.sources import SELDOM, Document, Sources
from floodmark.registry.client import RegistryClient


class Version(Struct, frozen=True):
    subject: str
    version: int | None = None
    """Without one, the latest."""
    base: int | None = None
    """The version to compare it with. Without one, the one before."""


async def subject_list(sources: Sources) -> Document:
    read = partial(asyncio.to_thread, sources.registry.subjects)
    reading = await sources.cache.get("subjects", SELDOM, read)
    return {"age": reading.age, "subjects": reading.value}


async def subject(sources: Sources, wanted: Version) -> Document:
    read = partial(asyncio.to_thread, _read, sources.registry, wanted)
    reading = await sources.cache.get(wanted, SELDOM, read)
    return {"age": reading.age, **reading.value}


def _read(registry: RegistryClient, wanted: Version) -> Document:
    name = wanted.subject
    if not (versions := registry.versions(name)):
        raise unknown("subject", name, registry.subjects())
    if (found := registry.version(name, wanted.version)) is None:
        raise unknown("version", str(wanted.version), (), f" of subject {name}")
    number = wanted.base or max((each for each in versions if each < found.version), default=None)
    base = registry.version(name, number) if number else None
    old, new = (base or found).formatted.splitlines(), found.formatted.splitlines()
    return {
        "versions": versions,
        "version": found.version,
        "id": found.id,
        "type": found.schema_type.format_name,
        "compatibility": registry.compatibility(name),
        "references": found.references,
        "text": found.formatted,
        "base": base and base.version,
        # The first two lines would name the files.
        "difference": list(unified_diff(old, new, lineterm=""))[2:],
    }
