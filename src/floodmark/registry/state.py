"""What the records of `_schemas` add up to."""

from collections.abc import Iterator
from uuid import UUID

from msgspec import json
from msgspec.structs import replace

from floodmark.registry.errors import Code, RegistryError
from floodmark.registry.records import Content, Key, Object, Reference, SchemaVersion
from floodmark.schemas.schema import MAX_DEPTH, InvalidSchema, Source

LATEST = -1
CONTEXT_PREFIX = ":."
"""Each of Confluent's contexts has ids of its own. Only the default one is served."""
DEFAULT_CONFIG = {"compatibilityLevel": "BACKWARD"}
DEFAULT_MODE = "READWRITE"


class State:
    def __init__(self) -> None:
        self.subjects: dict[str, dict[int, SchemaVersion]] = {}
        self.configs: dict[str | None, Object] = {}
        self.modes: dict[str | None, str] = {}
        self.highest_id = 0
        self._by_id: dict[int, dict[tuple[str, int], SchemaVersion]] = {}
        self._ids: dict[UUID, set[int]] = {}

    def apply(self, key_bytes: bytes, value: bytes | None) -> None:
        key = json.decode(key_bytes, type=Key)
        subject, stored = key.subject, json.decode(value or b"{}", type=Object)
        if subject is not None and subject.startswith(CONTEXT_PREFIX):
            return
        match key.keytype:
            case "SCHEMA" if value:
                # The id stays taken even if the rest cannot be read.
                self.highest_id = max(self.highest_id, stored["id"])
                present = {name: each for name, each in stored.items() if each is not None}
                self._put(
                    json.decode(json.encode({"deleted": False} | present), type=SchemaVersion)
                )
            case "SCHEMA":
                self._remove(subject or "", key.version)
            case "DELETE_SUBJECT" if value:
                for each in self.versions(subject or ""):
                    if each.version <= stored["version"]:
                        self._put(replace(each, deleted=True))
            case "CLEAR_SUBJECT" if value:
                for each in list(self.all_versions()):
                    if each.deleted and subject in (None, each.subject):
                        self._remove(each.subject, each.version)
            case "CONFIG" if value:
                stored.pop("subject", None)
                self.configs[subject] = {
                    name: each for name, each in stored.items() if each is not None
                }
            case "CONFIG":
                self.configs.pop(subject, None)
            case "MODE" if value:
                self.modes[subject] = stored["mode"]
            case "MODE":
                self.modes.pop(subject, None)
            case "NOOP":
                self.highest_id = max(self.highest_id, stored.get("id", 0))

    def versions(self, subject: str, *, deleted: bool = False) -> list[SchemaVersion]:
        """Oldest first. With `deleted`, those that are soft-deleted too."""
        listed = sorted(self.subjects.get(subject, {}).items())
        return [each for _, each in listed if deleted or not each.deleted]

    def all_versions(self) -> Iterator[SchemaVersion]:
        for subject in sorted(self.subjects):
            yield from self.versions(subject, deleted=True)

    def existing_versions(self, subject: str, *, deleted: bool = False) -> list[SchemaVersion]:
        if not (found := self.versions(subject, deleted=deleted)):
            raise RegistryError(Code.SUBJECT_NOT_FOUND, f"Subject '{subject}' not found.")
        return found

    def version(self, subject: str, number: int, *, deleted: bool = False) -> SchemaVersion:
        if number == LATEST:
            return (self.versions(subject) or self.existing_versions(subject, deleted=deleted))[-1]
        for each in self.existing_versions(subject, deleted=deleted):
            if each.version == number:
                return each
        raise RegistryError(Code.VERSION_NOT_FOUND, f"Version {number} not found.")

    def uses_of(self, schema_id: int) -> list[SchemaVersion]:
        return [each for _, each in sorted(self._by_id.get(schema_id, {}).items())]

    def with_guid(self, guid: UUID) -> list[SchemaVersion]:
        uses = (each for one in sorted(self._ids.get(guid, ())) for each in self.uses_of(one))
        return [each for each in uses if guid in (each.guid, each.stored_guid)]

    def referrers(self, target: SchemaVersion) -> list[SchemaVersion]:
        return [
            each
            for each in self.all_versions()
            if any(
                (one.subject, one.version) == (target.subject, target.version)
                for one in each.references
            )
        ]

    def config_of(self, subject: str | None) -> Object:
        """Each setting is the subject's own, or else the registry's."""
        return DEFAULT_CONFIG | self.configs.get(None, {}) | self.configs.get(subject, {})

    def mode_of(self, subject: str | None) -> str:
        everywhere = self.modes.get(None, DEFAULT_MODE)
        return (
            everywhere if everywhere == "READONLY_OVERRIDE" else self.modes.get(subject, everywhere)
        )

    def source(self, content: Content) -> Source:
        known: dict[Reference, Source] = {}

        def resolve(each: Content, depth: int) -> Source:
            if depth > MAX_DEPTH:
                raise InvalidSchema(f"its references lead more than {MAX_DEPTH} deep")
            for one in each.references:
                if one not in known:
                    known[one] = resolve(self.referenced(one, deleted=True), depth + 1)
            return Source(
                each.schema_type,
                each.schema,
                tuple((one.name, known[one]) for one in each.references),
            )

        return resolve(content, 0)

    def referenced(self, reference: Reference, *, deleted: bool) -> SchemaVersion:
        try:
            return self.version(reference.subject, reference.version, deleted=deleted)
        except RegistryError:
            raise InvalidSchema(
                f"reference {reference.name} names version {reference.version} of subject "
                f"{reference.subject}, which does not exist"
            ) from None

    def _put(self, new: SchemaVersion) -> None:
        self._remove(new.subject, new.version)
        self.subjects.setdefault(new.subject, {})[new.version] = new
        self._by_id.setdefault(new.id, {})[new.subject, new.version] = new
        for guid in filter(None, (new.guid, new.stored_guid)):
            self._ids.setdefault(guid, set()).add(new.id)
        self.highest_id = max(self.highest_id, new.id)

    def _remove(self, subject: str, version: int) -> None:
        if old := self.subjects.get(subject, {}).pop(version, None):
            del self._by_id[old.id][subject, version]
            if not self.subjects[subject]:
                del self.subjects[subject]
