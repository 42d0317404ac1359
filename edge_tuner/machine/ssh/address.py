"""Where a device is, as the user typed it."""

import ipaddress
import re
from dataclasses import dataclass

from edge_tuner.schema.errors import BadInputError

SCHEME = "ssh://"

_LONGEST = 400
# ssh puts both names into a ProxyCommand, which a shell reads. These characters mean nothing to any shell.
_HOST = re.compile(r"\w[\w.+-]*")
_USER = re.compile(r"\w[\w.+@-]*")
_IPV6_CHARACTERS = re.compile(r"[0-9A-Fa-f:.]+(%[\w.-]+)?")
_HOST_AND_PORT = re.compile(r"(?:\[(?P<ipv6>.*)\]|(?P<name>[^:]*))(?::(?P<port>[^:]*))?", re.DOTALL)
_FORM = "Write it as HOST, USER@HOST or USER@HOST:PORT."


@dataclass(frozen=True)
class Address:
    """A host that ssh can be given safely. `str` gives the normal form, ssh://[USER@]HOST[:PORT]."""

    host: str  # a name, an alias of the user's SSH config, or an IP address without brackets
    user: str = ""  # empty to leave it to the SSH config
    port: int | None = None

    def __post_init__(self) -> None:
        if not (_HOST.fullmatch(self.host) or _is_ipv6(self.host)):
            raise BadInputError(
                f"{self.host!r} cannot be a host's name. A name starts with a letter or a digit, "
                "and may also hold . _ + and -."
            )
        if self.user and not _USER.fullmatch(self.user):
            raise BadInputError(
                f"{self.user!r} cannot be given as a user's name. A name starts with a letter or a digit, "
                "and may also hold . _ + @ and -. Put any other name in your SSH config, as the host's User."
            )
        if self.port is not None and not 0 < self.port < 2**16:
            raise BadInputError(f"The port must be from 1 to 65535, not {self.port}.")

    @classmethod
    def parse(cls, text: str) -> "Address":
        """Reads [ssh://][USER@]HOST[:PORT]. An IPv6 address needs brackets only before a port."""
        if len(text) > _LONGEST:
            raise BadInputError(f"A device's address has at most {_LONGEST} characters.")
        rest = re.sub(f"^{SCHEME}", "", text.strip(), flags=re.IGNORECASE).removesuffix("/")
        if "://" in rest:
            raise BadInputError(f"A device is reached over SSH only. {_FORM}")
        user, at_sign, place = rest.rpartition("@")
        if ":" in user:  # The message must not repeat it.
            raise BadInputError("Leave the password out of the address. It is asked for when it is needed.")
        if _is_ipv6(place):
            place = f"[{place}]"
        found = _HOST_AND_PORT.fullmatch(place)
        if not found or not (found["ipv6"] or found["name"]) or (at_sign and not user):
            raise BadInputError(f"{text!r} is not a device's address. {_FORM}")
        port = found["port"]
        if port is not None and not re.fullmatch("[0-9]+", port):
            raise BadInputError(f"The port must be a number, not {port!r}.")
        return cls(found["ipv6"] or found["name"], user, None if port is None else int(port))

    def __str__(self) -> str:
        user = f"{self.user}@" if self.user else ""
        host = f"[{self.host}]" if ":" in self.host else self.host
        port = f":{self.port}" if self.port else ""
        return f"{SCHEME}{user}{host}{port}"

    @property
    def ssh_words(self) -> list[str]:
        """The arguments that name this device to ssh, as a user would type them."""
        port = ["-p", str(self.port)] if self.port else []
        user = ["-l", self.user] if self.user else []
        return [*port, *user, self.host]


def _is_ipv6(text: str) -> bool:
    try:
        ipaddress.IPv6Address(text)
    except ValueError:
        return False
    return bool(_IPV6_CHARACTERS.fullmatch(text))  # Python takes any text for the zone.
