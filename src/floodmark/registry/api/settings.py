"""`/config` and `/mode`, of a subject or of the whole registry."""

from msgspec import Struct, to_builtins

from floodmark.registry.api.request import Request
from floodmark.registry.compatibility import LEVELS
from floodmark.registry.errors import Code, RegistryError
from floodmark.registry.records import Object, highest_id_entry, subject_entry
from floodmark.registry.registration import check_writable
from floodmark.registry.store import Change
from floodmark.schemas.schema import Json

MODES = ("READWRITE", "READONLY", "READONLY_OVERRIDE", "IMPORT")
UNSUPPORTED = (
    "defaultMetadata",
    "overrideMetadata",
    "defaultRuleSet",
    "overrideRuleSet",
    "validateFields",
)


class _ConfigBody(Struct, omit_defaults=True, rename="camel"):
    compatibility: str | None = None
    normalize: bool | None = None
    alias: str | None = None
    compatibility_group: str | None = None


class _ModeBody(Struct):
    mode: str | None = None


def get_config(request: Request) -> Json:
    subject, state = request.named_subject, request.state
    if subject is None or request.flag("defaultToGlobal"):
        return state.config_of(subject)
    return _own_config(request, subject)


def put_config(request: Request) -> Change:
    subject, body = request.named_subject, request.body(_ConfigBody)
    if given := [name for name in UNSUPPORTED if request.body(Object).get(name)]:
        raise RegistryError(Code.UNPROCESSABLE, f"{given[0]} is not supported.")
    if body.compatibility is not None:
        body.compatibility = body.compatibility.upper()
        if body.compatibility not in LEVELS:
            message = f"Invalid compatibility level. Valid values are {', '.join(LEVELS)}."
            raise RegistryError(Code.INVALID_COMPATIBILITY, message)
    check_writable(request.state, subject)
    if not (reply := to_builtins(body)):
        return Change({"compatibility": request.state.config_of(subject)["compatibilityLevel"]}, [])
    changes = {
        "compatibilityLevel" if name == "compatibility" else name: reply[name] for name in reply
    }
    stored = {"subject": subject} | request.state.configs.get(subject, {}) | changes
    return Change(reply, [subject_entry("CONFIG", subject, stored)])


def delete_config(request: Request) -> Change:
    subject = request.named_subject
    reply = (
        request.state.config_of(None)
        if subject is None
        else _own_config(request, subject, Code.SUBJECT_NOT_FOUND)
    )
    check_writable(request.state, subject)
    return Change(reply, [subject_entry("CONFIG", subject, None)])


def get_mode(request: Request) -> Json:
    subject = request.named_subject
    if subject is not None and not request.flag("defaultToGlobal"):
        return _own_mode(request, subject, Code.MODE_NOT_SET)
    return {"mode": request.state.mode_of(subject)}


def put_mode(request: Request) -> Change:
    subject, state = request.named_subject, request.state
    if (mode := (request.body(_ModeBody).mode or "").upper()) not in MODES:
        raise RegistryError(
            Code.INVALID_MODE, f"Invalid mode. Valid values are {', '.join(MODES)}."
        )
    entries = [subject_entry("MODE", subject, {"subject": subject, "mode": mode})]
    if mode == "IMPORT" and state.mode_of(subject) != mode and not request.flag("force"):
        existing = [each for each in state.all_versions() if subject in (None, each.subject)]
        if not all(each.deleted for each in existing):
            raise RegistryError(Code.NOT_PERMITTED, "Cannot import since found existing subjects")
        if unused := [
            each for each in existing if all(one in existing for one in state.referrers(each))
        ]:
            entries += [highest_id_entry(state.highest_id), *(each.tombstone() for each in unused)]
    return Change({"mode": mode}, entries)


def delete_mode(request: Request) -> Change:
    subject = request.named_subject
    reply = (
        get_mode(request)
        if subject is None
        else _own_mode(request, subject, Code.SUBJECT_NOT_FOUND)
    )
    return Change(reply, [subject_entry("MODE", subject, None)])


def _own_config(request: Request, subject: str, otherwise: Code = Code.CONFIG_NOT_SET) -> Object:
    if subject not in request.state.configs:
        raise RegistryError(
            otherwise, f"Subject '{subject}' does not have subject-level compatibility configured"
        )
    return dict(request.state.configs[subject])


def _own_mode(request: Request, subject: str, otherwise: Code) -> Object:
    if subject not in request.state.modes:
        raise RegistryError(
            otherwise, f"Subject '{subject}' does not have subject-level mode configured"
        )
    return {"mode": request.state.modes[subject]}
