"""What a machine adds to the report of a fault."""

import platform
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from edge_tuner import __version__
from edge_tuner.storage.log import log_tail, session_log_path, without_keys

_LIBRARIES = ("PySide6-Essentials", "pyqtgraph", "numpy", "msgspec", "psutil")


class LogEnds(Struct, frozen=True):
    """The last lines of a machine's logs, with no key in them."""

    system: str  # the release of Edge Tuner, and what it runs on
    own_log: str
    session_log: str
    home: str  # the user's folder, which a report leaves out


class Logs:
    def versions(self) -> str:
        from importlib import metadata  # which is slow to load

        found = [f"Python {platform.python_version()}"]
        for name in _LIBRARIES:
            with suppress(metadata.PackageNotFoundError):
                found.append(f"{name} {metadata.version(name)}")
        return ", ".join(found)

    def ends(self, lines: int) -> LogEnds:
        return LogEnds(
            system=f"Edge Tuner {__version__} on {platform.platform()}\n{self.versions()}",
            own_log=without_keys(log_tail(lines)),
            session_log=without_keys(log_tail(lines, session_log_path())),
            home=str(Path.home()) if Path.home().name else "",
        )
