"""Where a gateway listens, the key that it asks for, the web pages that it lets in, and its Wyoming ports."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from msgspec.structs import replace

from edge_tuner.app.machines.hosts import with_machine_settings
from edge_tuner.app.project.sources import Host
from edge_tuner.machine.local import LOCAL
from edge_tuner.machine.machine import Machine
from edge_tuner.schema.errors import BadInputError
from edge_tuner.schema.plan.model import SPEAK, TRANSCRIBE
from edge_tuner.schema.run.endpoints import Exposure, is_loopback
from edge_tuner.storage.files.text import read_text
from edge_tuner.storage.settings import change_settings

_ORIGIN = re.compile(
    r"(?P<scheme>[a-z][a-z0-9+.-]*)://(?P<host>[\w.-]+|\[[0-9a-f:.]+\])(:(?P<port>\d{1,5}))?/?"
)
_LAST_PORT = 65_535
_DEFAULT_PORTS = {"http": "80", "https": "443"}


def exposure_of(
    host: str,
    port: int,
    key_file: str,
    stall_s: float,
    *,
    origins: Sequence[str] = (),
    tls_cert_file: str = "",
    tls_key_file: str = "",
    record_text: bool = False,
    machine: Machine = LOCAL,
    forward: bool | None = None,
) -> Exposure:
    """Returns how a gateway is exposed. An address that other machines can reach is refused without a key.

    The key's file is on this machine, like the user's other keys. The TLS files are on the `machine` that
    serves, which is asked about them, so that a private key never travels.
    """
    host = host.strip().strip("[]")
    key = read_key(key_file) if key_file else ""
    if not key and not _is_loopback_host(host):
        raise BadInputError(
            f"{host or 'Every address'} can be reached from other machines, so it needs an API key file."
        )
    if tls_cert_file or tls_key_file:  # It raises now, and not after the engines have started.
        tls_cert_file, tls_key_file = _checked_tls_files(machine, tls_cert_file, tls_key_file)
    return Exposure(
        host=host,
        port=port,
        api_key=key,
        allowed_origins=tuple(map(_parse_origin, origins)),
        tls_cert_file=tls_cert_file,
        tls_key_file=tls_key_file,
        stall_s=stall_s,
        record_text=record_text,
        forward=not machine.is_local and (is_usually_forwarded(host) if forward is None else forward),
    )


def remember_exposure(host: Host, exposure: Exposure, key_file: str) -> Host:
    """Keeps the window's choices for the next time. The TLS files are noted on the machine that has them."""
    tls_files = {
        "gateway_tls_cert_file": exposure.tls_cert_file,
        "gateway_tls_key_file": exposure.tls_key_file,
    }
    if any(getattr(host.settings, name) != file for name, file in tls_files.items()):
        host = with_machine_settings(host, **tls_files)
    settings = change_settings(
        gateway_host=exposure.host,
        gateway_port=exposure.port,
        gateway_key_file=key_file,
        gateway_origins=exposure.allowed_origins,
    )
    return host.with_user_settings(settings)


def is_usually_forwarded(host: str) -> bool:
    """A far gateway on its machine's loopback can be reached from here in no other way."""
    return _is_loopback_host(host.strip().strip("[]"))


def wyoming_ports(tasks: Mapping[str, str], first_port: int) -> dict[str, int]:
    """Returns a port for each speech service, given each one's task. From port 0, all take free ones."""
    services = [service for service, task in tasks.items() if task in (TRANSCRIBE, SPEAK)]
    return {service: first_port + place if first_port else 0 for place, service in enumerate(services)}


def with_wyoming(exposure: Exposure, tasks: Mapping[str, str], first_port: int, host: str = "") -> Exposure:
    """Wyoming has no keys, so it never follows the gateway's address. Without `host`, it is on loopback."""
    ports = wyoming_ports(tasks, first_port)
    if not ports:
        raise BadInputError("Wyoming is for speech and transcription, and no model here does either.")
    if max(ports.values()) > _LAST_PORT:
        raise BadInputError(f"Wyoming needs {len(ports)} ports in a row, and the last port is {_LAST_PORT}.")
    if exposure.port and exposure.port in ports.values():
        raise BadInputError(f"Port {exposure.port} cannot serve both HTTP and Wyoming.")
    host = host.strip().strip("[]") or exposure.wyoming_host
    return replace(exposure, wyoming_host=host, wyoming_ports=ports)


def wyoming_warning(host: str) -> str:
    """Returns what to tell a user who opens Wyoming ports at this address, or nothing for loopback."""
    if not host.strip() or _is_loopback_host(host.strip().strip("[]")):
        return ""
    return "Wyoming has no keys and no encryption. Anyone who can reach its ports can use the speech engines."


def _checked_tls_files(machine: Machine, cert_file: str, key_file: str) -> tuple[str, str]:
    try:
        return machine.servers.check_tls(cert_file, key_file)
    except BadInputError as error:
        where = "" if machine.is_local else f"On {machine.label}: "
        raise BadInputError(f"{where}{error}") from None


def _is_loopback_host(host: str) -> bool:
    return is_loopback(f"//[{host}]" if ":" in host else f"//{host}")


def _parse_origin(text: str) -> str:
    """Returns an origin as a browser sends it: in lower case, with no default port and no last slash."""
    origin = text.strip().lower()
    if origin == "*":
        return origin
    parts = _ORIGIN.fullmatch(origin)
    if not (parts and origin.isascii()):
        raise BadInputError(
            f"{text!r} is not an origin. Give a scheme and a host with no path, "
            "such as https://app.example or http://localhost:3000, or * for every page."
        )
    has_own_port = parts["port"] not in (None, _DEFAULT_PORTS.get(parts["scheme"]))
    return f"{parts['scheme']}://{parts['host']}" + (f":{parts['port']}" if has_own_port else "")


def read_key(key_file: str) -> str:
    key = read_text(Path(key_file)).strip()
    if not (key and key.isascii() and key.isprintable() and " " not in key):
        raise BadInputError(f"{key_file} must hold the key alone: one word of ASCII characters.")
    return key
