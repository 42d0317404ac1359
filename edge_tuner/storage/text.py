"""Text files as people really save them: any common encoding and line ending, gzipped or not."""

import codecs
import gzip
import io
import os
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from edge_tuner.schema.errors import BadInputError
from edge_tuner.schema.units import GIB, MIB, format_bytes

MAX_LINE_CHARS = 16 * MIB
MAX_DOCUMENT_CHARS = 16 * MIB
MAX_FILE_BYTES = 4 * GIB
_MOST_COMPRESSION = 500  # real traces reach about 10, and gzip at most 1,030
_BLOCK_CHARS = 256 * 1024

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def _as_windows_1252(error: UnicodeError) -> tuple[str, int]:
    """Bytes that are not UTF-8 are nearly always from an editor's "ANSI" setting."""
    if isinstance(error, UnicodeDecodeError) and error.encoding == "utf-8":
        return error.object[error.start : error.end].decode("cp1252", "replace"), error.end
    raise error


codecs.register_error("windows-1252", _as_windows_1252)


def _encoding(head: bytes) -> str:
    for mark, encoding in _MARKS:
        if head.startswith(mark):
            return encoding
    if len(head) >= 2 and (head[0] == 0) != (head[1] == 0):
        return "utf-16-be" if head[0] == 0 else "utf-16-le"
    return "utf-8-sig"


class TextFile:
    """Read once, from start to end. A failure names the file and, where it can, the line."""

    def __init__(self, path: Path, file: io.BufferedReader, stack: ExitStack) -> None:
        self.path = path
        self.line = 0  # the last that was read, counted from 1
        self._file = file
        self._size = os.fstat(file.fileno()).st_size  # 0 for a pipe
        if self._size > MAX_FILE_BYTES:
            raise self.error(f"too large; the limit is {format_bytes(MAX_FILE_BYTES)}", line=0)
        zipped = file.peek(2).startswith(b"\x1f\x8b")
        self._binary = stack.enter_context(gzip.GzipFile(fileobj=file)) if zipped else file
        self._text = stack.enter_context(
            io.TextIOWrapper(self._binary, _encoding(self._binary.peek(4)), "windows-1252")
        )
        self._chars = 0
        self._ahead = ""
        self.on_progress: Callable[[float], object] = lambda _share: None

    def error(self, problem: object, *, line: int | None = None) -> BadInputError:
        line = self.line if line is None else line
        return BadInputError(f"{self.path}{f', line {line}' if line else ''}: {problem}.")

    def peek(self) -> str:
        """The first few hundred thousand characters, which are still to be read."""
        self._ahead = self._ahead or self._read_block()
        return self._ahead

    def blocks(self) -> Iterator[str]:
        while block := self._ahead or self._read_block():
            self._ahead = ""
            yield block

    def lines(self) -> Iterator[str]:
        rest = ""
        for block in self.blocks():
            *whole, rest = (rest + block).split("\n")
            if len(whole[0] if whole else rest) > MAX_LINE_CHARS:
                raise self.error(f"longer than {format_bytes(MAX_LINE_CHARS)}", line=self.line + 1)
            for line in whole:
                self.line += 1
                yield line + "\n"
        if rest:
            self.line += 1
            yield rest

    def _read_block(self) -> str:
        block = self._text.read(_BLOCK_CHARS)
        self._chars += len(block)
        if "\0" in block:
            raise self.error(
                "this is not a text file", line=self.line + 1 + block.count("\n", 0, block.index("\0"))
            )
        position = self._file.tell() if self._size else self._chars
        if self._chars > min(MAX_FILE_BYTES, max(4 * MAX_LINE_CHARS, _MOST_COMPRESSION * position)):
            limits = f"{format_bytes(MAX_FILE_BYTES)}, or {_MOST_COMPRESSION} times its own size"
            raise self.error(f"it unpacks to more than the limit of {limits}", line=0)
        self.on_progress(position / self._size if self._size else 0)
        # Files that were joined with `cat` have byte-order marks in the middle.
        return block.replace("\ufeff", "").removesuffix("\x1a")


@contextmanager
def open_text(path: Path) -> Iterator[TextFile]:
    text = None
    try:
        with ExitStack() as stack:
            yield (text := TextFile(path, stack.enter_context(path.open("rb")), stack))
    except FileNotFoundError:
        raise BadInputError(f"{path}: there is no such file.") from None
    except (UnicodeError, EOFError, zlib.error, gzip.BadGzipFile):
        after = f" after line {text.line}" if text and text.line else ""
        raise BadInputError(f"{path}: the file is damaged or cut off{after}.") from None
    except OSError as error:
        raise BadInputError(f"{path}: cannot be read ({error.strerror}).") from None


def read_text(path: Path) -> str:
    text = io.StringIO()
    with open_text(path) as file:
        for block in file.blocks():
            text.write(block)
            if text.tell() > MAX_DOCUMENT_CHARS:
                raise file.error(f"too large; the limit is {format_bytes(MAX_DOCUMENT_CHARS)}")
    return text.getvalue()
