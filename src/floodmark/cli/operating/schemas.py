"""`floodmark schemas`."""

import enum
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from floodmark.cli.operating.shared import Yes, confirm, connected, print_json, say
from floodmark.cli.options import AsJson, SchemaRegistry
from floodmark.cli.tables import print_table, printable
from floodmark.errors import UsageError
from floodmark.schemas.schema import ValueFormatName

if TYPE_CHECKING:
    from floodmark.admin.admin_client import Admin
    from floodmark.registry.client import RegistryClient
    from floodmark.registry.records import Content, SchemaVersion


class FileType(enum.StrEnum):
    AVRO = "avro"
    PROTOBUF = "protobuf"
    JSON_SCHEMA = "json-schema"


Subject = Annotated[
    str, typer.Argument(metavar="SUBJECT", help="Such as orders-value.", show_default=False)
]
File = Annotated[
    Path, typer.Argument(metavar="FILE", help="Ends in .avsc, .proto or .json.", show_default=False)
]
Type = Annotated[FileType | None, typer.Option("--type", help="Instead of the name's ending.")]
References = Annotated[
    list[str] | None,
    typer.Option(
        "--reference", metavar="NAME=SUBJECT[:VERSION]", help="A type or a file that it refers to."
    ),
]
Version = Annotated[int | None, typer.Option(min=1, max=2**31 - 1, help="Only this version.")]

schemas = typer.Typer(help="List, show, register, check and delete schemas.", no_args_is_help=True)


@schemas.command("list")
@connected
def list_subjects(
    admin: "Admin", schema_registry: SchemaRegistry = None, as_json: AsJson = False
) -> None:
    """List the subjects, each with its latest version."""
    client = _client(admin, schema_registry)
    rows = [
        (name, found.schema_type, found.version, found.id, client.compatibility(name))
        for name in client.subjects()
        if (found := client.version(name))
    ]
    names = ("subject", "type", "version", "id", "compatibility")
    if as_json:
        print_json([dict(zip(names, each, strict=True)) for each in rows])
    else:
        print_table([each.upper() for each in names], rows)


@schemas.command()
@connected
def show(
    admin: "Admin",
    subject: Subject,
    version: Version = None,
    schema_registry: SchemaRegistry = None,
    as_json: AsJson = False,
) -> None:
    """Print a subject's latest schema, or one of its versions."""
    from msgspec import to_builtins

    found = _existing(_client(admin, schema_registry), subject, version)
    if as_json:
        print_json(to_builtins(found) | {"schemaType": found.schema_type})
    else:
        text = found.formatted
        print("\n".join(map(printable, text.rstrip().split("\n"))))


@schemas.command()
@connected
def register(
    admin: "Admin",
    subject: Subject,
    file: File,
    kind: Type = None,
    references: References = None,
    schema_registry: SchemaRegistry = None,
    as_json: AsJson = False,
) -> None:
    """Make a file's schema the subject's next version, unless it is one already."""
    from floodmark.registry.writers import registered

    client = _client(admin, schema_registry)
    content = _read(client, file, kind, references)
    schema_id = registered(client, subject, content).id
    version = (found := client.look_up(subject, content)) and found.version
    if as_json:
        print_json({"subject": subject, "version": version, "id": schema_id})
    else:
        say(f"It is version {version} of {subject}, with id {schema_id}.")


@schemas.command()
@connected
def check(
    admin: "Admin",
    subject: Subject,
    file: File,
    kind: Type = None,
    references: References = None,
    schema_registry: SchemaRegistry = None,
    as_json: AsJson = False,
) -> None:
    """Say whether a file's schema is compatible with the subject. Exits with 1 if not."""
    client = _client(admin, schema_registry)
    content = _read(client, file, kind, references)
    found = [] if client.look_up(subject, content) else client.conflicts(subject, content)
    if as_json:
        print_json({"subject": subject, "compatible": not found, "reasons": found})
    elif not client.versions(subject):
        say(f"It is valid. There is no subject {subject} yet to compare it with.")
    else:
        verdict = "not compatible" if found else "compatible"
        say(f"It is {verdict} with {subject}, under {client.compatibility(subject)}.")
        for reason in found:
            say(f"  {reason}")
    raise typer.Exit(1 if found else 0)


@schemas.command()
@connected
def delete(
    admin: "Admin",
    subject: Subject,
    version: Version = None,
    permanent: Annotated[
        bool,
        typer.Option("--permanent", help="For good: records with these schemas become unreadable."),
    ] = False,
    yes: Yes = False,
    schema_registry: SchemaRegistry = None,
    as_json: AsJson = False,
) -> None:
    """Delete a subject, or one version. Records that were written with it can still be read."""
    client = _client(admin, schema_registry)
    is_live = client.version(subject, version) is not None
    if not is_live:
        _existing(client, subject, version, deleted=permanent)
    name = f"subject {subject}" if version is None else f"version {version} of {subject}"
    confirm(f"Delete {name}{', so that its records cannot be read' if permanent else ''}?", yes)
    deleted = client.delete(subject, version, permanent=False) if is_live else []
    if permanent:
        deleted = client.delete(subject, version, permanent=True)
    if as_json:
        print_json({"subject": subject, "versions": deleted})
    else:
        say(f"Deleted {name}.")


def _client(admin: "Admin", url: str | None) -> "RegistryClient":
    from floodmark.registry.client import RegistryClient

    return RegistryClient(admin, url)


def _existing(
    client: "RegistryClient", subject: str, version: int | None, *, deleted: bool = False
) -> "SchemaVersion":
    from floodmark.client.errors import unknown

    if found := client.version(subject, version, deleted=deleted):
        return found
    if client.versions(subject):
        raise unknown("version", str(version), (), f" of subject {subject}")
    raise unknown("subject", subject, client.subjects())


def _read(
    client: "RegistryClient", file: Path, kind: FileType | None, references: list[str] | None
) -> "Content":
    from floodmark.registry.files import read_schema
    from floodmark.registry.records import Reference

    listed = []
    for text in references or ():
        if not (parts := re.fullmatch(r"([^=]+)=(.+?)(?::([1-9][0-9]{0,8}))?", text)):
            raise UsageError(f"--reference takes NAME=SUBJECT[:VERSION], not {text!r}")
        found = _existing(client, parts[2], int(parts[3]) if parts[3] else None)
        listed.append(Reference(parts[1], parts[2], found.version))
    return read_schema(file, ValueFormatName(kind).schema_type if kind else None, listed)
