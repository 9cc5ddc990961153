"""Deleting versions and subjects. After a soft deletion, records can still be read by their ids."""

from collections.abc import Sequence

from msgspec.structs import replace

from floodmark.registry.api.request import Request
from floodmark.registry.errors import Code, RegistryError
from floodmark.registry.records import Entry, SchemaVersion, highest_id_entry, subject_entry
from floodmark.registry.registration import check_writable
from floodmark.registry.state import LATEST, State
from floodmark.registry.store import Change


def delete_subject(request: Request) -> Change:
    state, subject = request.state, request.subject
    versions, live = state.existing_versions(subject, deleted=True), state.versions(subject)
    if (permanent := request.flag("permanent")) and live:
        message = f"Subject '{subject}' was not deleted first before being permanently deleted"
        raise RegistryError(Code.SUBJECT_NOT_SOFT_DELETED, message)
    if not permanent and not live:
        message = f"Subject '{subject}' was soft deleted. Set permanent=true to delete permanently"
        raise RegistryError(Code.SUBJECT_SOFT_DELETED, message)
    doomed = live or versions
    entries = _remove(state, doomed) + (_forget_settings(state, subject) if permanent else [])
    return Change([each.version for each in doomed], entries)


def delete_version(request: Request) -> Change:
    state, subject, number = request.state, request.subject, request.version
    permanent = request.flag("permanent")
    doomed = state.version(subject, number, deleted=permanent or number != LATEST)
    name = f"Subject '{subject}' Version {doomed.version}"
    if permanent and not doomed.deleted:
        message = f"{name} was not deleted first before being permanently deleted"
        raise RegistryError(Code.VERSION_NOT_SOFT_DELETED, message)
    if doomed.deleted and not permanent:
        message = f"{name} was soft deleted. Set permanent=true to delete permanently"
        raise RegistryError(Code.VERSION_SOFT_DELETED, message)
    return Change(doomed.version, _remove(state, [doomed]))


def _remove(state: State, doomed: Sequence[SchemaVersion]) -> list[Entry]:
    """Live versions become soft-deleted, and soft-deleted ones go for good."""
    check_writable(state, doomed[0].subject)
    for each in doomed:
        # A soft-deleted referrer still reads records, and would misread them by a version made
        # anew.
        referrers = [
            one
            for one in state.referrers(each)
            if one not in doomed and (each.deleted or not one.deleted)
        ]
        if referrers:
            raise RegistryError(
                Code.REFERENCE_EXISTS,
                f"One or more references exist to version {each.version} of subject "
                f"{each.subject}, "
                f"such as from version {referrers[0].version} of {referrers[0].subject}.",
            )
    if doomed[0].deleted:
        return [highest_id_entry(state.highest_id), *(each.tombstone() for each in doomed)]
    return [replace(each, deleted=True).entry() for each in doomed]


def _forget_settings(state: State, subject: str) -> list[Entry]:
    is_set = {"CONFIG": subject in state.configs, "MODE": subject in state.modes}
    return [subject_entry(keytype, subject, None) for keytype in is_set if is_set[keytype]]
