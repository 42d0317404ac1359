"""The URLs of attached engines, and the address of a gateway."""

from ipaddress import ip_address
from urllib.parse import urlsplit

from msgspec import Struct

from edge_tuner.schema.errors import BadInputError

_EXAMPLES = "http://127.0.0.1:8000, or tcp://127.0.0.1:10200 for Wyoming"
_ON = " on "


class Exposure(Struct, frozen=True, kw_only=True):
    """Where and how a gateway serves."""

    host: str = "127.0.0.1"
    port: int = 8000
    api_key: str = ""
    allowed_origins: tuple[str, ...] = ()  # of web pages, as browsers write them; or "*"
    tls_cert_file: str = ""
    tls_key_file: str = ""
    wyoming_host: str = "127.0.0.1"
    wyoming_ports: dict[str, int] = {}  # by service
    stall_s: float = 120.0
    record_text: bool = False
    forward: bool = False  # a client on another machine opens the same ports on its own loopback


def is_loopback(url: str) -> bool:
    try:
        host = urlsplit(url).hostname or ""
        return host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


def is_on_this_machine(url: str) -> bool:
    return is_loopback(url) or urlsplit(url).hostname in ("0.0.0.0", "::")


def server_name(url: str, address: str) -> str:
    """Returns the name under which a server's key and consent are kept.

    `address` is that of the machine that sends the requests, and is empty for this one. Each machine has
    its own 127.0.0.1, so such a URL on a far one is named as `http://127.0.0.1:8000 on ssh://orin`.
    """
    url = parse_endpoint(url)
    return f"{url}{_ON}{address}" if address and is_on_this_machine(url) else url


def parse_server_name(text: str) -> str:
    """Returns a `server_name` in its normal form, however the user wrote its URL."""
    url, _, address = text.partition(_ON)
    return _ON.join(filter(None, (parse_endpoint(url), address.strip())))


def parse_endpoint(text: str) -> str:
    """Returns the server's root, whether or not the URL was given with its `/v1`."""
    try:
        url = urlsplit(text.strip())
        is_http = url.scheme in ("http", "https") and url.port != 0
        is_wyoming = url.scheme == "tcp" and url.port and not url.path.strip("/")
        valid = (is_http or is_wyoming) and url.hostname and text.strip().isprintable()
    except ValueError:
        valid = False
    if not valid:
        raise BadInputError(f"{text!r} is not an engine's URL, such as {_EXAMPLES}.")
    if url.username or url.password or url.query:
        raise BadInputError(
            f"The URL of {url.hostname} holds a login or a query. Put keys under api_keys in the settings."
        )
    return f"{url.scheme}://{url.netloc}{url.path.rstrip('/').removesuffix('/v1')}"
