"""`/schemas`: schemas by their ids and GUIDs."""

import re
from contextlib import suppress
from uuid import UUID

from floodmark.registry.api.request import Request, Text
from floodmark.registry.api.subjects import subject_prefix
from floodmark.registry.errors import Code, RegistryError
from floodmark.registry.records import SchemaVersion
from floodmark.schemas.schema import Json, SchemaType


def list_types(_: Request) -> Json:
    return list(SchemaType)


def list_schemas(request: Request) -> Json:
    prefix, state = subject_prefix(request), request.state
    found = [
        each
        for each in state.all_versions()
        if each.subject.startswith(prefix) and request.is_listed(each.deleted)
    ]
    if request.flag("latestOnly"):
        found = list({each.subject: each for each in found}.values())
    return [request.version_reply(each) for each in request.page(found)]


def get_schema(request: Request) -> Json:
    highest = {"maxId": request.state.highest_id} if request.flag("fetchMaxId") else {}
    return request.schema_reply(_uses(request)[0]) | highest


def get_schema_text(request: Request) -> Text:
    return Text(request.text_of(_uses(request)[0]))


def list_subjects(request: Request) -> Json:
    return request.page(
        sorted({each.subject for each in _uses(request) if request.is_listed(each.deleted)})
    )


def list_versions(request: Request) -> Json:
    listed = [each for each in _uses(request) if request.is_listed(each.deleted)]
    return request.page([{"subject": each.subject, "version": each.version} for each in listed])


def list_ids(request: Request) -> Json:
    return [{"context": ".", "id": each} for each in sorted({one.id for one in _uses(request)})]


def _uses(request: Request) -> list[SchemaVersion]:
    found, name = [], request.path.get("id") or request.path["guid"]
    if "guid" in request.path:
        with suppress(ValueError):
            found = request.state.with_guid(UUID(name))
    elif re.fullmatch(r"-?[0-9]{1,10}", name):
        found = request.state.uses_of(int(name))
    else:
        raise RegistryError(Code.NO_SUCH_PATH, f"{name[:80]!r} is no schema id.")
    if not found:
        raise RegistryError(Code.SCHEMA_NOT_FOUND, f"Schema {name[:80]} not found")
    return found
