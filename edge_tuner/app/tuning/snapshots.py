"""Carries a set-up to the worker, which plans a search's candidates against the same facts as the client.

A fresh reading on the machine would count warm engines against every plan, and would lack the consents and
keys, which are the client's.
"""

import dataclasses

import msgspec
from msgspec.structs import replace

from edge_tuner.app.project.consent import endpoint_consents
from edge_tuner.app.project.services.setup import AnySetup, set_up_services
from edge_tuner.app.project.setup import set_up
from edge_tuner.app.project.sources import Host, ResolvedProject
from edge_tuner.kinds.kind import Kind
from edge_tuner.kinds.table import KINDS
from edge_tuner.machine.local import LOCAL
from edge_tuner.machine.machine import Machine
from edge_tuner.schema.project.project import Project
from edge_tuner.schema.worker_messages import ONLY_SERVICE
from edge_tuner.storage.settings import keys_by_server


class _Snapshot(msgspec.Struct, frozen=True):
    project: Project
    host: Host
    resolved: dict[str, ResolvedProject]  # by service


def snapshot_of(setup: AnySetup) -> bytes:
    """Of the user's keys, it holds only those of the servers that the set-up attaches to."""
    services = setup.services
    urls = [url for service in services.values() if service.attached for url in service.project.endpoints]
    servers = {consent.value for consent in endpoint_consents(urls, setup.project.device)}
    keys = {name: key for name, key in keys_by_server(setup.host.settings).items() if name in servers}
    host = dataclasses.replace(setup.host, settings=replace(setup.host.settings, api_keys=keys))
    resolved = {name: service.resolved for name, service in services.items()}
    return msgspec.msgpack.encode(_Snapshot(setup.project, host, resolved), enc_hook=_encoded)


def set_up_from(snapshot: bytes, *, power_mode: str | None) -> AnySetup:
    """Returns the client's set-up again, as one of this machine in its present power mode."""
    facts = msgspec.msgpack.decode(snapshot, type=_Snapshot, dec_hook=_decoded)
    host = dataclasses.replace(facts.host, power_mode=power_mode)
    if facts.project.services:
        return set_up_services(facts.project, host, facts.resolved)
    return set_up(facts.project, host, facts.resolved[ONLY_SERVICE])


def _encoded(value: Kind | Machine) -> str:
    return value.name if isinstance(value, Kind) else value.address


def _decoded(wanted: type, name: str) -> Kind | Machine:
    return KINDS[name] if wanted is Kind else LOCAL
