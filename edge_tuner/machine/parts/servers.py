"""Servers as a machine sees them: those that it can attach to, and the files of its own gateway."""

import os
from contextlib import closing
from pathlib import Path

from msgspec import Struct

from edge_tuner.kinds.table import protocol_of
from edge_tuner.protocols.protocol import EngineClient, NoModelListError
from edge_tuner.schema.run.endpoints import Exposure
from edge_tuner.schema.worker_messages import Endpoint


class ServerListing(Struct, frozen=True):
    models: list[str]  # none for a server that has no list, as many speech servers have not
    tasks: list[str]  # none for one that does not say


class Servers:
    def listing(self, endpoint: Endpoint) -> ServerListing:
        """Asks a running server what it serves, and raises EdgeTunerError if it does not answer."""
        import asyncio  # which the window does not otherwise load

        async def ask(client: EngineClient) -> ServerListing:
            try:
                models = [model.name for model in await client.list_models()]
            except NoModelListError:
                models = []
            return ServerListing(models, list(await client.tasks()))

        with closing(protocol_of(endpoint.url).connect(endpoint)) as client:
            return asyncio.run(ask(client))

    def tasks(self, endpoint: Endpoint) -> list[str]:
        """Returns the tasks that a server shows. One that cannot be asked shows none."""
        import asyncio

        with closing(protocol_of(endpoint.url).connect(endpoint)) as client:
            return list(asyncio.run(client.tasks()))

    def check_tls(self, cert_file: str, key_file: str) -> tuple[str, str]:
        """Returns both paths in full. It raises BadInputError unless a gateway can speak TLS with them."""
        from edge_tuner.gateway.http.tls import server_context  # here, since it loads OpenSSL

        cert_file, key_file = map(os.path.expanduser, (cert_file, key_file))
        server_context(Exposure(tls_cert_file=cert_file, tls_key_file=key_file))
        return str(Path(cert_file).absolute()), str(Path(key_file).absolute())
