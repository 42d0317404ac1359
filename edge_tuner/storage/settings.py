"""The user's own settings. Programs, keys and consent live here, so that no shared file can carry them."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from edge_tuner.schema.run.endpoints import Exposure, parse_endpoint, parse_server_name, server_name
from edge_tuner.schema.units import MIB
from edge_tuner.schema.worker_messages import Endpoint
from edge_tuner.storage.files.atomic import checking_targets
from edge_tuner.storage.files.document import parse_document, read_document, read_document_text, to_yaml
from edge_tuner.storage.files.locks import updating
from edge_tuner.storage.files.saving import save_in_place, without_defaults
from edge_tuner.storage.places import config_folder


class Settings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    format: int = 1
    theme: Literal["system", "light", "dark"] = "system"
    programs: dict[str, str] = {}  # the path of each program, by its name
    images: dict[str, str] = {}  # the container image of each engine kind that runs in one
    api_keys: dict[str, str] = {}  # by `server_name`
    trusted_endpoints: tuple[str, ...] = ()
    trusted_models: tuple[str, ...] = ()  # whose remote code may run
    trusted_images: tuple[str, ...] = ()
    trusted_flags: tuple[str, ...] = ()
    trusted_hosts: tuple[str, ...] = ()  # that a project may connect to, as ssh://[USER@]HOST[:PORT]
    gateway_host: str = Exposure().host  # where the window last served
    gateway_port: Annotated[int, msgspec.Meta(ge=0, le=65535)] = Exposure().port
    gateway_key_file: str = ""
    gateway_origins: tuple[str, ...] = ()
    gateway_tls_cert_file: str = ""
    gateway_tls_key_file: str = ""
    memory_floor_bytes: Annotated[int, msgspec.Meta(ge=0)] = 128 * MIB


class MachineSettings(msgspec.Struct, frozen=True, kw_only=True):
    """The settings that each machine has for itself. Keys and consent are not among them, and stay here."""

    programs: dict[str, str] = {}
    images: dict[str, str] = {}
    gateway_tls_cert_file: str = ""
    gateway_tls_key_file: str = ""
    memory_floor_bytes: int = Settings().memory_floor_bytes

    @classmethod
    def of(cls, settings: Settings) -> "MachineSettings":
        return msgspec.convert(settings, cls, from_attributes=True)

    def applied_to(self, settings: Settings) -> Settings:
        return msgspec.structs.replace(settings, **msgspec.structs.asdict(self))


def keys_by_server(settings: Settings) -> dict[str, str]:
    return {parse_server_name(name): key for name, key in settings.api_keys.items()}


def endpoints_of(urls: Iterable[str], settings: Settings, address: str = "") -> tuple[Endpoint, ...]:
    """Returns each URL in its normal form, with its key. `address` is that of the machine that asks it."""
    keys = keys_by_server(settings)
    return tuple(Endpoint(parse_endpoint(url), keys.get(server_name(url, address), "")) for url in urls)


def settings_path() -> Path:
    return config_folder() / "settings.yaml"


def read_settings() -> Settings:
    return read_document(settings_path()).convert(Settings) if settings_path().exists() else Settings()


def change_settings(**changes: object) -> Settings:
    """Changes the stored settings, keeping what another copy of the app has written since."""
    # An export may note a consent, and its guard would take that for an attempt to replace the settings.
    with updating(settings_path()), checking_targets(lambda _path: None):
        settings = msgspec.structs.replace(read_settings(), **changes)
        _save(settings)
    return settings


def _save(settings: Settings) -> None:
    path = settings_path()
    in_full = msgspec.to_builtins(settings)

    def read(text: str) -> Any:
        return without_defaults(parse_document(path, text).convert(Settings))

    # A new file lists every key, for whoever comes to edit it.
    text = read_document_text(path) if path.exists() else to_yaml(in_full)
    save_in_place(path, text, read, without_defaults(settings), in_full, mode=0o600)
