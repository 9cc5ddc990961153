"""`/subjects` and `/compatibility`: a subject's versions, and schemas that might join them."""

from floodmark.registry import registration
from floodmark.registry.api.request import DEFAULT_CONTEXT, Request, SchemaBody, Text
from floodmark.registry.compatibility import conflicts
from floodmark.registry.errors import Code, RegistryError
from floodmark.registry.records import SchemaVersion
from floodmark.registry.state import LATEST
from floodmark.registry.store import Change
from floodmark.schemas.parsing import parse
from floodmark.schemas.schema import Json

EVERY_CONTEXT = ":*:"


def subject_prefix(request: Request) -> str:
    return (
        request.query.get("subjectPrefix", "")
        .removeprefix(EVERY_CONTEXT)
        .removeprefix(DEFAULT_CONTEXT)
    )


def list_subjects(request: Request) -> Json:
    state, prefix = request.state, subject_prefix(request)
    names = [each for each in sorted(state.subjects) if each.startswith(prefix)]
    return request.page([each for each in names if request.is_listed(not state.versions(each))])


def list_versions(request: Request) -> Json:
    deleted = request.flag("deleted") or request.flag("deletedOnly")
    versions = request.state.existing_versions(request.subject, deleted=deleted)
    return request.page([each.version for each in versions if request.is_listed(each.deleted)])


def get_version(request: Request) -> Json:
    return request.version_reply(_named_version(request))


def get_version_text(request: Request) -> Text:
    return Text(request.text_of(_named_version(request)))


def list_referrers(request: Request) -> Json:
    target = request.state.version(request.subject, request.version, deleted=True)
    return request.page(
        sorted({each.id for each in request.state.referrers(target) if not each.deleted})
    )


def register(request: Request) -> Change:
    body = request.body(SchemaBody)
    new, entries = registration.register(
        request.state,
        request.subject,
        body.content(),
        body.id if body.id is not None and body.id >= 0 else None,
        body.version if body.version is not None and body.version > 0 else None,
        normalize=request.normalize,
    )
    return Change(request.version_reply(new), entries)


def look_up(request: Request) -> Json:
    state, normalize, body = request.state, request.normalize, request.body(SchemaBody)
    versions = state.existing_versions(request.subject, deleted=request.flag("deleted"))
    if not body.schema:
        raise RegistryError(Code.SCHEMA_NOT_FOUND, "Schema not found")
    wanted = registration.canonical(state, body.content(), normalize=normalize)
    if found := registration.find(state, wanted, versions, normalize=normalize):
        return request.version_reply(found)
    raise RegistryError(Code.SCHEMA_NOT_FOUND, "Schema not found")


def check_compatibility(request: Request) -> Json:
    """Against one version, or else as a registration would be."""
    state, subject = request.state, request.subject
    earlier = state.versions(subject)
    if "version" in request.path and (number := request.version) != LATEST:
        if not (earlier := [each for each in earlier if each.version == number]):
            raise RegistryError(Code.VERSION_NOT_FOUND, f"Version {number} not found.")
    elif "version" in request.path:
        earlier = earlier[-1:]
    new = registration.canonical(
        state, request.body(SchemaBody).content(), normalize=request.normalize
    )
    parse(state.source(new)).check_new()
    found = conflicts(state, state.config_of(subject), new, earlier)
    return {"is_compatible": not found} | ({"messages": found} if request.flag("verbose") else {})


def _named_version(request: Request) -> SchemaVersion:
    return request.state.version(request.subject, request.version, deleted=request.flag("deleted"))
