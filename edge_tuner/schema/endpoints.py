"""The URLs of attached engines."""

from ipaddress import ip_address
from urllib.parse import urlsplit

from edge_tuner.schema.errors import BadInputError


def is_on_this_machine(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ip_address(host).is_loopback or ip_address(host).is_unspecified
    except ValueError:
        return host == "localhost"


def parse_endpoint(text: str) -> str:
    """The server's root, whether or not the URL was given with its `/v1`."""
    try:
        url = urlsplit(text.strip())
        valid = (
            url.scheme in ("http", "https") and url.hostname and url.port != 0 and text.strip().isprintable()
        )
    except ValueError:
        valid = False
    if not valid:
        raise BadInputError(f"{text!r} is not an engine's URL, such as http://127.0.0.1:8000")
    if url.username or url.password or url.query:
        raise BadInputError(
            f"The URL of {url.hostname} holds a login or a query. Put keys under api_keys in the settings."
        )
    return f"{url.scheme}://{url.netloc}{url.path.rstrip('/').removesuffix('/v1')}"
