"""The app's logs. Each is two files of bounded size, with no key in them.

The window has one log. The processes that run engines, the worker and `edge-tuner serve`, share the other.
"""

import logging
import os
import queue
import re
import threading
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from logging.handlers import QueueHandler, RotatingFileHandler
from pathlib import Path

from edge_tuner.schema.errors import EdgeTunerError
from edge_tuner.schema.units import MIB
from edge_tuner.storage.files.text import read_text
from edge_tuner.storage.places import log_folder
from edge_tuner.storage.settings import read_settings

MOST_BYTES = MIB  # of each file
_LONGEST_ENTRY = 20_000
_MOST_WAITING_ENTRIES = 1000
_LONGEST_WAIT_S = 2
_SHORTEST_KEY = 4  # hiding every "1" would leave nothing to read
_HIDDEN = "[hidden]"
_SECRET_VARIABLE = re.compile(r"(^|_)(KEY|TOKEN|SECRET|PASSWORD)$")
_KEY_SHAPES = re.compile(
    r"""(bearer\s+|(?:api[-_]key|hf[-_]token|password)["']?\s*[=:]\s*["']?|--(?:api-key|hf-token)["',\s]+)"""
    r"""[^\s"',]+|(://)[^/\s@]+(?=@)|\b(?:hf_[a-z0-9]{20,}|sk-[\w-]{16,})""",
    re.IGNORECASE,
)


_keys_in_use: set[str] = set()


def log_path() -> Path:
    return log_folder() / "edge-tuner.log"


def session_log_path() -> Path:
    return log_folder() / "session.log"


def hide_in_log(*keys: str) -> None:
    """Names keys that this process was handed, which may be in neither the settings nor the environment."""
    _keys_in_use.update(keys)


def _stored_keys() -> list[str]:
    keys = [value for name, value in os.environ.items() if _SECRET_VARIABLE.search(name.upper())]
    with suppress(EdgeTunerError, OSError):
        settings = read_settings()
        keys += settings.api_keys.values()
        if (key_file := Path(settings.gateway_key_file).expanduser()).is_file():
            keys.append(read_text(key_file).strip())
    return keys


def without_keys(text: str, stored_keys: Collection[str] | None = None) -> str:
    """Hides the user's own keys, and whatever has the look of one."""
    if stored_keys is None:
        stored_keys = _stored_keys()
    for key in sorted([*stored_keys, *_keys_in_use], key=len, reverse=True):
        if len(key) >= _SHORTEST_KEY:
            text = text.replace(key, _HIDDEN)
    return _KEY_SHAPES.sub(lambda found: (found[1] or found[2] or "") + _HIDDEN, text)


class _LogFile(RotatingFileHandler):
    def __init__(self, path: Path, writer: str, stored_keys: Collection[str] | None = None) -> None:
        """`writer` names the process in each entry. Without `stored_keys`, each entry reads them anew."""
        with suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
        super().__init__(
            path, maxBytes=MOST_BYTES, backupCount=1, encoding="utf-8", errors="replace", delay=True
        )
        self.setFormatter(logging.Formatter(f"%(asctime)s {writer} %(levelname)s %(message)s"))
        self._stored_keys = stored_keys

    def format(self, record: logging.LogRecord) -> str:
        entry = without_keys(super().format(record), self._stored_keys)
        half = _LONGEST_ENTRY // 2
        return entry if len(entry) <= _LONGEST_ENTRY else f"{entry[:half]}\n…\n{entry[-half:]}"

    def emit(self, record: logging.LogRecord) -> None:
        super().emit(record)
        if self.stream:  # held open, the file could not be rotated by another copy of the app
            stream = self.stream
            self.stream = None
            with suppress(OSError):
                stream.close()

    def handleError(self, record: logging.LogRecord) -> None:  # noqa: N802 (logging's name)
        """A full or read-only disk costs the log, and nothing else."""


class _Backlog(QueueHandler):
    """Hands entries to the thread that writes them. A stalled disk loses entries, and delays no caller."""

    def __init__(self) -> None:
        self.entries: queue.SimpleQueue[logging.LogRecord | None] = queue.SimpleQueue()
        super().__init__(self.entries)

    def prepare(self, record: logging.LogRecord) -> logging.LogRecord:
        """Leaves the traceback to the writing thread, because formatting one reads source files."""
        record.msg = record.getMessage()
        record.args = None
        return record

    def enqueue(self, record: logging.LogRecord) -> None:
        if self.entries.qsize() < _MOST_WAITING_ENTRIES:
            self.entries.put(record)


class _SharedLogFile(_LogFile):
    """Several processes append to it. Two that rotated it at once would lose the older file."""

    def __init__(self, path: Path, writer: str, stored_keys: Collection[str]) -> None:
        super().__init__(path, writer, stored_keys)
        self.maxBytes -= self.maxBytes // 10  # room for what others append between a check and the rotation

    def doRollover(self) -> None:  # noqa: N802 (logging's name)
        from filelock import FileLock  # It takes several MiB, which most workers never need to spend.

        path = Path(self.baseFilename)
        with suppress(OSError), FileLock(path.with_suffix(".lock"), timeout=_LONGEST_WAIT_S):
            # The stream is open on the file that was found full. Another process may have rotated that since.
            if self.stream and os.path.samestat(os.fstat(self.stream.fileno()), path.stat()):
                super().doRollover()


def _write_backlog(backlog: _Backlog, program: str) -> None:
    # The keys are read once, so that an entry takes little time from the requests that are being timed.
    file = _SharedLogFile(session_log_path(), f"{program}:%(process)d", _stored_keys())
    for record in iter(backlog.entries.get, None):
        file.handle(record)


def _attach(handler: logging.Handler) -> None:
    logging.getLogger().addHandler(handler)
    logging.getLogger("edge_tuner").setLevel(logging.INFO)


def start_log() -> logging.Handler:
    """Starts the window's log. An entry is on disk when the call that logs it returns."""
    handler = _LogFile(log_path(), "%(process)d")
    _attach(handler)
    return handler


@contextmanager
def logging_to_file(program: str) -> Iterator[None]:
    """Keeps the session log from a thread of its own. An unexpected error that passes is logged too."""
    backlog = _Backlog()
    writer = threading.Thread(target=_write_backlog, args=(backlog, program), name="log", daemon=True)
    writer.start()
    _attach(backlog)
    try:
        yield
    except EdgeTunerError as error:
        logging.getLogger(__name__).error("%s", error)
        raise
    except Exception:
        logging.getLogger(__name__).exception("An unexpected error ended the process")
        raise
    finally:
        logging.getLogger().removeHandler(backlog)
        backlog.entries.put(None)
        writer.join(_LONGEST_WAIT_S)


def log_tail(lines: int, path: Path | None = None) -> str:
    """Returns the last lines of the log at `path`, or else of the window's."""
    latest = path or log_path()
    found: list[str] = []
    for file in (latest.with_suffix(".log.1"), latest):
        with suppress(OSError):
            found += file.read_text("utf-8", "replace").splitlines()
    return "\n".join(found[-lines:])
