"""Reads the addresses of the devices to check, as people type them or list them in a file."""

import re
from pathlib import Path
from urllib.parse import urlsplit

from edge_tuner.schema.errors import BadInputError
from edge_tuner.schema.run.endpoints import Exposure, parse_endpoint
from edge_tuner.schema.worker_messages import ONLY_SERVICE
from edge_tuner.storage.files.text import read_text

MOST_DEVICES = 200

_HOST_AND_PORT = re.compile(r"(\[[\w:.%]+\]|(\w[\w-]{0,62}\.)*\w[\w-]{0,62}\.?)(?P<port>:\d+)?")
_SERVICE_NAME = re.compile(r"[\w.-]+")
# On a line that names services, spaces around these part no devices.
_PUNCTUATION_OF_SERVICES = re.compile(r"\s*([,=])\s*")


def parse_device(text: str) -> str:
    """Returns a device's address in its normal form, and raises BadInputError if it is none.

    It is a URL, HOST or HOST:PORT. Services without a gateway are named as NAME=URL,NAME=URL.
    """
    return ",".join(f"{name}={url}" if name else url for name, url in urls_by_service(text).items())


def parse_devices(text: str) -> list[str]:
    """Returns, once each, the devices of a list. Lines or spaces part them, and # begins a comment."""
    devices: dict[str, None] = {}
    for number, line in enumerate(text.splitlines(), 1):
        listed = line.partition("#")[0]
        if "=" in listed:
            listed = _PUNCTUATION_OF_SERVICES.sub(r"\1", listed)
        for word in listed.split():
            try:
                devices[parse_device(word.removesuffix(","))] = None
            except BadInputError as error:
                raise BadInputError(f"Line {number}: {error}") from None
            if len(devices) > MOST_DEVICES:
                raise BadInputError(f"At most {MOST_DEVICES} devices can be checked at once.")
    return list(devices)


def read_devices(path: Path) -> list[str]:
    text = read_text(path)
    try:
        devices = parse_devices(text)
    except BadInputError as error:
        raise BadInputError(f"{path}: {error}") from None
    if not devices:
        raise BadInputError(f"{path} names no device.")
    return devices


def urls_by_service(text: str) -> dict[str, str]:
    """Returns the URLs of one device. One that serves all services is under the empty name."""
    parts = [part.partition("=") for part in text.split(",")]
    if not all(equals and _SERVICE_NAME.fullmatch(name.strip()) for name, equals, _ in parts):
        return {ONLY_SERVICE: _parse_url(text)}
    urls = {name.strip(): _parse_url(url) for name, _, url in parts}
    if len(urls) < len(parts):
        raise BadInputError(f"{text!r} names a service twice. Name each device by itself.")
    return urls


def _parse_url(text: str) -> str:
    """The host is put in lower case, since a device that is checked twice at once would slow itself."""
    text = text.strip()
    if "," in text or len(text.split()) > 1:
        raise BadInputError(f"{text!r} is not one device's address. Name each device by itself.")
    if "://" in text:
        url = urlsplit(parse_endpoint(text))
        if _HOST_AND_PORT.fullmatch(url.netloc):
            return f"{url.scheme}://{url.netloc.lower()}{url.path}"
    elif brief := _HOST_AND_PORT.fullmatch(text.removesuffix("/").removesuffix("/v1")):
        port = "" if brief["port"] else f":{Exposure().port}"
        return parse_endpoint(f"http://{brief[0].lower()}{port}")
    raise BadInputError(
        f"{text!r} is not a device's address, such as kiosk-1, 192.168.1.21:8000, [fd00::21] or "
        "https://kiosk-1:8443."
    )
