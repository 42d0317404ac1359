"""A POSIX shell on the device, which reads its commands from the link."""

import secrets
import shlex
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from edge_tuner.machine.ssh.address import Address
from edge_tuner.machine.ssh.failures import LinkDownError, last_words
from edge_tuner.machine.ssh.process import SshProcess

_MOST_OUTPUT_BYTES = 4 * 2**20


class Finished(NamedTuple):
    status: int
    output: str  # standard output and standard error together


class Shell:
    """`log_in` makes one. One thread uses it, and any may close it. A broken link raises `LinkDownError`."""

    def __init__(self, address: Address, process: SshProcess) -> None:
        self.address = address
        self.login_text = ""  # what the login scripts printed
        self._process = process
        self._unread = b""

    @property
    def unread_text(self) -> str:
        return self._unread.decode(errors="replace")

    def run(self, script: str) -> Finished:
        """Runs a script in a shell of its own, with no input. It takes one round trip."""
        marker = secrets.token_hex(8)
        self.write(f'sh -c {shlex.quote(script)} </dev/null 2>&1; echo "{marker} $?"\n'.encode())
        output = self.read_until(f"{marker} ".encode())
        return Finished(int(self.read_line()), output.decode(errors="replace"))

    def write(self, data: bytes) -> None:
        """The shell reads ahead. Send a program its input only after it has shown that it is running."""
        try:
            self._process.write(data)
        except OSError:
            raise self._broken() from None

    def read_line(self) -> bytes:
        """Returns the next line, with its end."""
        return self.read_until(b"\n") + b"\n"

    def read_until(self, marker: bytes) -> bytes:
        """Returns what comes before the marker, or the end of that if it is long, and passes the marker."""
        while marker not in self._unread:
            piece = self._process.read()
            if not piece:
                raise self._broken()
            self._unread = self._unread[-_MOST_OUTPUT_BYTES:] + piece
        before, _, self._unread = self._unread.partition(marker)
        return before

    def read(self) -> bytes:
        """Returns whatever comes next, or nothing at the end."""
        unread = self._unread
        self._unread = b""
        return unread or self._process.read()

    def last_words(self) -> str:
        """Returns the end of what ssh and the device wrote to standard error. Call it once ssh has ended."""
        self._process.wait_for_last_words()
        return last_words(self._process.printed)

    @contextmanager
    def closing_after(self, limit_s: float) -> Iterator[None]:
        """Breaks the link if the block takes longer."""
        timer = threading.Timer(limit_s, self.close)
        timer.daemon = True
        timer.start()
        try:
            yield
        finally:
            timer.cancel()

    def close(self) -> None:
        self._process.close()

    def __enter__(self) -> "Shell":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _broken(self) -> LinkDownError:
        return LinkDownError(f"The link to {self.address.host} broke. {self.last_words()}".strip())
