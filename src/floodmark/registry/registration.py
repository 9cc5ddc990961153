"""Finds a schema among a subject's versions, or makes it the next one."""

from collections.abc import Sequence

from msgspec.structs import asdict, replace

from floodmark.registry.compatibility import conflicts
from floodmark.registry.errors import Code, RegistryError
from floodmark.registry.records import MAX_NUMBER, Content, Entry, SchemaVersion
from floodmark.registry.state import State
from floodmark.schemas.parsing import parse
from floodmark.schemas.schema import InvalidSchema


def canonical(state: State, content: Content, *, normalize: bool) -> Content:
    """Return it as it would be stored, with a number in place of each `latest` reference."""
    references = [
        replace(each, version=state.referenced(each, deleted=False).version)
        for each in content.references
    ]
    if len({each.name for each in references}) < len(references):
        raise InvalidSchema("two of its references have the same name")
    content = replace(content, references=tuple(references))
    text = parse(state.source(content)).canonical(normalize=normalize)
    return replace(
        content, schema=text, references=tuple(sorted(references) if normalize else references)
    )


def find(
    state: State, wanted: Content, versions: Sequence[SchemaVersion], *, normalize: bool
) -> SchemaVersion | None:
    """Return the newest that is the same as a canonical schema."""

    def is_alike(each: SchemaVersion) -> bool:
        # A client that sends no metadata or rules means whichever the version has.
        return (
            each.schema_type is wanted.schema_type
            and sorted(each.references) == sorted(wanted.references)
            and wanted.metadata in (None, each.metadata)
            and wanted.rule_set in (None, each.rule_set)
        )

    def has_the_same_meaning(each: SchemaVersion) -> bool:
        # It was stored in another order, or by a registry that prints it in another way.
        try:
            return parse(state.source(each)).canonical(normalize=normalize) == wanted.schema
        except InvalidSchema:
            return False

    alike = list(filter(is_alike, reversed(versions)))
    exact = (each for each in alike if each.schema == wanted.schema)
    return next(exact, None) or next(filter(has_the_same_meaning, alike), None)


def register(
    state: State,
    subject: str,
    content: Content,
    schema_id: int | None,
    version: int | None,
    *,
    normalize: bool,
) -> tuple[SchemaVersion, list[Entry]]:
    """Return the version, and the records that make it unless it is there already."""
    content, live = canonical(state, content, normalize=normalize), state.versions(subject)
    candidates = [
        each for each in live if schema_id in (None, each.id) and version in (None, each.version)
    ]
    if found := find(state, content, candidates, normalize=normalize):
        return found, []
    everything = state.versions(subject, deleted=True)
    following = everything[-1].version + 1 if everything else 1
    check_writable(state, subject)
    if (is_import := state.mode_of(subject) == "IMPORT") != (schema_id is not None):
        mode = "read-write" if is_import else "import"
        raise RegistryError(Code.NOT_PERMITTED, f"Subject {subject} is not in {mode} mode")
    if not is_import:
        if version not in (None, following):
            raise InvalidSchema("Version is not one more than previous version")
        if live:
            content = _with_contract_of(live[-1], content)
        _check_allowed(state, subject, content, live)
    same = state.with_guid(content.guid)
    if schema_id is None:
        schema_id = next(
            (each.id for each in same if each.content == content), state.highest_id + 1
        )
    new = SchemaVersion(
        **asdict(content),
        subject=subject,
        version=version or following,
        id=schema_id,
        deleted=False,
    )
    _check_free(state, new)
    replaced = [
        each
        for each in everything
        if each.deleted and each.id == new.id and each.version < new.version
    ]
    return new, [new.entry(), *(each.tombstone() for each in replaced if not state.referrers(each))]


def check_writable(state: State, subject: str | None) -> None:
    if state.mode_of(subject).startswith("READONLY"):
        name = "The registry" if subject is None else f"Subject {subject}"
        raise RegistryError(Code.NOT_PERMITTED, f"{name} is in read-only mode")


def _with_contract_of(previous: SchemaVersion, content: Content) -> Content:
    """A client that knows of no rules must not take them away, for one may encrypt a field."""
    return replace(
        content,
        metadata=previous.metadata if content.metadata is None else content.metadata,
        rule_set=previous.rule_set if content.rule_set is None else content.rule_set,
    )


def _check_allowed(
    state: State, subject: str, content: Content, live: Sequence[SchemaVersion]
) -> None:
    config = state.config_of(subject)
    if config.get("defaultRuleSet") or config.get("overrideRuleSet"):
        raise RegistryError(
            Code.NOT_PERMITTED,
            f"The config of subject {subject} has a rule set, which this registry cannot apply: "
            "delete that config, and send the rules with the schema",
        )
    parse(state.source(content)).check_new()
    if found := conflicts(state, config, content, live):
        raise RegistryError(
            Code.INCOMPATIBLE_SCHEMA,
            "Schema being registered is incompatible with an earlier schema for subject "
            f'"{subject}" under {config["compatibilityLevel"]}, details: {"; ".join(found)}',
        )


def _check_free(state: State, new: SchemaVersion) -> None:
    if max(new.id, new.version) > MAX_NUMBER:
        raise RegistryError(Code.NOT_PERMITTED, "No id or version is left.")
    if any(each.content != new.content for each in state.uses_of(new.id)):
        raise RegistryError(
            Code.NOT_PERMITTED, f"Overwrite new schema with id {new.id} is not permitted."
        )
    if (old := state.subjects.get(new.subject, {}).get(new.version)) and old.id != new.id:
        raise RegistryError(
            Code.NOT_PERMITTED, f"Version {new.version} of {new.subject} has id {old.id} already."
        )
