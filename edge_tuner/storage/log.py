"""The window's log: two files of bounded size, with no key in them."""

import logging
import os
import re
from contextlib import suppress
from logging.handlers import RotatingFileHandler
from pathlib import Path

from edge_tuner.schema.errors import EdgeTunerError
from edge_tuner.schema.units import MIB
from edge_tuner.storage.places import log_folder
from edge_tuner.storage.settings import read_settings
from edge_tuner.storage.text import read_text

MOST_BYTES = MIB  # of each file
_LONGEST_ENTRY = 20_000
_SHORTEST_KEY = 4  # hiding every "1" would leave nothing to read
_HIDDEN = "[hidden]"
_SECRET_VARIABLE = re.compile(r"(^|_)(KEY|TOKEN|SECRET|PASSWORD)$")
_KEY_SHAPES = re.compile(
    r"""(bearer\s+|(?:api[-_]key|hf[-_]token|password)["']?\s*[=:]\s*["']?|--(?:api-key|hf-token)["',\s]+)"""
    r"""[^\s"',]+|(://)[^/\s@]+(?=@)|\b(?:hf_[a-z0-9]{20,}|sk-[\w-]{16,})""",
    re.IGNORECASE,
)


def log_path() -> Path:
    return log_folder() / "edge-tuner.log"


def _known_keys() -> list[str]:
    keys = [value for name, value in os.environ.items() if _SECRET_VARIABLE.search(name.upper())]
    with suppress(EdgeTunerError, OSError):
        settings = read_settings()
        keys += settings.api_keys.values()
        if (key_file := Path(settings.gateway_key_file).expanduser()).is_file():
            keys.append(read_text(key_file).strip())
    return [key for key in keys if len(key) >= _SHORTEST_KEY]


def without_keys(text: str) -> str:
    """Hides the user's own keys, and whatever has the look of one."""
    for key in sorted(_known_keys(), key=len, reverse=True):
        text = text.replace(key, _HIDDEN)
    return _KEY_SHAPES.sub(lambda found: (found[1] or found[2] or "") + _HIDDEN, text)


class _LogFile(RotatingFileHandler):
    def format(self, record: logging.LogRecord) -> str:
        entry, half = without_keys(super().format(record)), _LONGEST_ENTRY // 2
        return entry if len(entry) <= _LONGEST_ENTRY else f"{entry[:half]}\n…\n{entry[-half:]}"

    def emit(self, record: logging.LogRecord) -> None:
        super().emit(record)
        if self.stream:  # held open, the file could not be rotated by another copy of the app
            stream, self.stream = self.stream, None
            with suppress(OSError):
                stream.close()

    def handleError(self, record: logging.LogRecord) -> None:  # noqa: N802 (logging's name)
        """A full or read-only disk costs the log, and nothing else."""


def start_log() -> logging.Handler:
    with suppress(OSError):
        log_folder().mkdir(parents=True, exist_ok=True)
    handler = _LogFile(
        log_path(), maxBytes=MOST_BYTES, backupCount=1, encoding="utf-8", errors="replace", delay=True
    )
    handler.setFormatter(logging.Formatter("%(asctime)s %(process)d %(levelname)s %(message)s"))
    logging.getLogger().addHandler(handler)
    logging.getLogger("edge_tuner").setLevel(logging.INFO)
    return handler


def log_tail(lines: int) -> str:
    found: list[str] = []
    for path in (log_path().with_suffix(".log.1"), log_path()):
        with suppress(OSError):
            found += path.read_text("utf-8", "replace").splitlines()
    return "\n".join(found[-lines:])
