"""Where a job's schemas are kept, in a form that can go to the executors."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from floodmark.admin.admin_client import Admin
from floodmark.client.errors import BrokerError
from floodmark.errors import FloodmarkError
from floodmark.registry.client import RegistryClient


@dataclass(frozen=True, slots=True)
class Registry:
    servers: str
    url: str | None = field(repr=False)
    """Without one, it is the cluster's `_schemas`. It may hold a password."""

    @contextmanager
    def client(self) -> Iterator[RegistryClient]:
        try:
            with Admin(self.servers) as admin:
                yield RegistryClient(admin, self.url)
        except BrokerError as error:
            raise FloodmarkError(f"cannot use the schema registry: {error}") from error
