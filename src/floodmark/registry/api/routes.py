"""Every path of the API, and the one function that answers a call."""

from collections.abc import Callable, Mapping
from urllib.parse import parse_qsl, unquote

from floodmark.client.connections import Connections
from floodmark.registry.api import deletion, schemas, settings, subjects
from floodmark.registry.api.request import Request
from floodmark.registry.errors import Code, RegistryError
from floodmark.registry.store import SchemaStore
from floodmark.schemas.schema import InvalidSchema, Json

Handler = Callable[[Request], Json]

_CONFIG = {"GET": settings.get_config, "PUT": settings.put_config, "DELETE": settings.delete_config}
_MODE = {"GET": settings.get_mode, "PUT": settings.put_mode, "DELETE": settings.delete_mode}
ROUTES: dict[str, Mapping[str, Handler]] = {
    "": {"GET": lambda _: {}, "POST": lambda _: {}},
    "contexts": {"GET": lambda _: ["."]},
    "subjects": {"GET": subjects.list_subjects},
    "subjects/:subject": {"POST": subjects.look_up, "DELETE": deletion.delete_subject},
    "subjects/:subject/versions": {"GET": subjects.list_versions, "POST": subjects.register},
    "subjects/:subject/versions/:version": {
        "GET": subjects.get_version,
        "DELETE": deletion.delete_version,
    },
    "subjects/:subject/versions/:version/schema": {"GET": subjects.get_version_text},
    "subjects/:subject/versions/:version/referencedby": {"GET": subjects.list_referrers},
    "compatibility/subjects/:subject/versions": {"POST": subjects.check_compatibility},
    "compatibility/subjects/:subject/versions/:version": {"POST": subjects.check_compatibility},
    "schemas": {"GET": schemas.list_schemas},
    "schemas/types": {"GET": schemas.list_types},
    "schemas/ids/:id": {"GET": schemas.get_schema},
    "schemas/ids/:id/schema": {"GET": schemas.get_schema_text},
    "schemas/ids/:id/subjects": {"GET": schemas.list_subjects},
    "schemas/ids/:id/versions": {"GET": schemas.list_versions},
    "schemas/guids/:guid": {"GET": schemas.get_schema},
    "schemas/guids/:guid/ids": {"GET": schemas.list_ids},
    "config": _CONFIG,
    "config/:subject": _CONFIG,
    "mode": _MODE,
    "mode/:subject": _MODE,
}


def answer(
    store: SchemaStore, connections: Connections, method: str, target: str, body: bytes
) -> Json:
    """`target` is the path and the query as they were sent, since a subject may hold a slash."""
    path, _, query = target.partition("?")
    handlers, named = _match([unquote(each) for each in path.strip("/").split("/")])
    if method not in handlers:
        raise RegistryError(Code.METHOD_NOT_ALLOWED, "HTTP 405 Method Not Allowed")
    parameters = dict(parse_qsl(query))
    try:
        return store.transact(
            connections, lambda state: handlers[method](Request(state, named, parameters, body))
        )
    except InvalidSchema as error:
        raise RegistryError(Code.INVALID_SCHEMA, f"Invalid schema: {error}") from None
    except RecursionError:
        raise RegistryError(Code.INVALID_SCHEMA, "Invalid schema: it is nested too deep") from None


def _match(parts: list[str]) -> tuple[Mapping[str, Handler], dict[str, str]]:
    for route, handlers in ROUTES.items():
        pairs = list(zip(route.split("/"), parts, strict=False))
        if len(parts) == route.count("/") + 1 and all(
            wanted == given or (wanted.startswith(":") and given) for wanted, given in pairs
        ):
            return handlers, {
                wanted[1:]: given for wanted, given in pairs if wanted.startswith(":")
            }
    raise RegistryError(Code.NO_SUCH_PATH, "HTTP 404 Not Found")
