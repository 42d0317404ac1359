"""Text files as people really save them: any common encoding and line ending, gzipped or not."""

import codecs
import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from edge_tuner.schema.errors import BadInputError
from edge_tuner.schema.units import MIB, format_bytes

MAX_LINE_CHARS = 16 * MIB
MAX_DOCUMENT_CHARS = 16 * MIB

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


def read_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Each line with its number, counted from 1."""
    number = 0
    try:
        with ExitStack() as stack:
            file = stack.enter_context(path.open("rb"))
            zipped = file.peek(2).startswith(b"\x1f\x8b")
            binary = stack.enter_context(gzip.GzipFile(fileobj=file)) if zipped else file
            text = stack.enter_context(io.TextIOWrapper(binary, _encoding(binary.peek(4)), "windows-1252"))
            while line := text.readline(MAX_LINE_CHARS + 1):
                number += 1
                if len(line) > MAX_LINE_CHARS:
                    raise BadInputError(f"{path}, line {number}: longer than {format_bytes(MAX_LINE_CHARS)}.")
                if "\0" in line:
                    raise BadInputError(f"{path}, line {number}: this is not a text file.")
                # Files that were joined with `cat` have byte-order marks in the middle.
                yield number, line.lstrip("\ufeff").rstrip("\x1a")
    except FileNotFoundError:
        raise BadInputError(f"{path}: there is no such file.") from None
    except (UnicodeError, EOFError, zlib.error, gzip.BadGzipFile):
        raise BadInputError(f"{path}: the file is damaged or cut off after line {number}.") from None
    except OSError as error:
        raise BadInputError(f"{path}: cannot be read ({error.strerror}).") from None


def read_text(path: Path) -> str:
    text = io.StringIO()
    for _, line in read_lines(path):
        text.write(line)
        if text.tell() > MAX_DOCUMENT_CHARS:
            raise BadInputError(f"{path}: too large; the limit is {format_bytes(MAX_DOCUMENT_CHARS)}.")
    return text.getvalue()
