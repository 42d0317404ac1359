"""Text files as people really save them: any common encoding and line ending, gzipped or not."""

import codecs
import gzip
import io
import os
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from edge_tuner.schema.errors import BadInputError
from edge_tuner.schema.units import GIB, MIB, format_bytes
from edge_tuner.storage.files.signatures import HEAD_BYTES, refuse_known_kind

MAX_LINE_CHARS = 16 * MIB
MAX_DOCUMENT_CHARS = 16 * MIB
MAX_FILE_BYTES = 4 * GIB
_MOST_COMPRESSION = 500  # real traces reach about 10, and gzip at most 1,030
_BLOCK_BYTES = 256 * 1024

# What editors and spreadsheets save in. With every codec to choose from, short texts are misread more often.
DOCUMENT_ENCODINGS = """
    utf-8 utf-8-sig utf-16 utf-16-le utf-16-be utf-32 utf-32-le utf-32-be
    cp1251 cp1252 cp1253 cp1255 cp1256 cp874 cp866 koi8-r gb18030 big5 cp932 euc-jp iso2022_jp cp949
"""
# It takes sentences to tell these from cp1252. A project may have only one accent, in a path.
PROSE_ENCODINGS = f"{DOCUMENT_ENCODINGS} iso8859-1 cp1250 cp1254 cp1257"
# chardet scores no more than this. Given more, it would give up UTF-8 for one damaged letter far below.
_SAMPLE_BYTES = 16 * 1024
# UTF-16 may hold only ASCII bytes, but has zeros among them. So may ISO-2022-JP, which has an escape.
_NOT_PLAIN_BYTE = re.compile(rb"[\0\x80-\xff]|\x1b\$")


def _is_plain(data: bytes) -> bool:
    """Says whether these bytes are ASCII text, which tells nothing about the encoding of the rest."""
    return data.isascii() and b"\0" not in data and b"\x1b$" not in data


def _detect_encoding(data: bytes, candidates: str) -> str:
    import chardet  # Its models take 26 MiB, which a process that reads only ASCII never loads.

    # chardet weighs the start of its sample, so the sample starts, on a whole character, where ASCII ends.
    first = _NOT_PLAIN_BYTE.search(data)
    sample = data[first.start() // 32 * 32 if first else 0 :]
    found = chardet.detect(
        sample,
        max_bytes=_SAMPLE_BYTES,
        include_encodings=candidates.split(),
        prefer_superset=True,
        compat_names=False,
    )
    return found["encoding"] or "utf-8"


class TextFile:
    """Read once, from start to end. A failure names the file and, where it can, the line."""

    def __init__(
        self, path: Path, file: io.BufferedReader, stack: ExitStack, encoding: str, candidates: str
    ) -> None:
        self.path = path
        self.line = 0  # the last that was read, counted from 1
        self.encoding = encoding  # empty while none is named and all that was read is ASCII
        self.unreadable_chars = 0  # how many were read as U+FFFD
        self.on_progress: Callable[[float], object] = lambda _share: None
        self._candidates = candidates
        self._file = file
        self._size = os.fstat(file.fileno()).st_size  # 0 for a pipe
        zipped = file.peek(2).startswith(b"\x1f\x8b")
        self._binary = stack.enter_context(gzip.GzipFile(fileobj=file)) if zipped else file
        refuse_known_kind(self._binary.peek(HEAD_BYTES), path)
        if self._size > MAX_FILE_BYTES:
            raise self.error(f"too large; the limit is {format_bytes(MAX_FILE_BYTES)}", line=0)
        self._decoder = self._decoder_for(encoding or "ascii")
        self._newlines = io.IncrementalNewlineDecoder(None, translate=True)
        self._chars = 0
        self._ahead = ""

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

    def _decoder_for(self, encoding: str) -> codecs.IncrementalDecoder:
        try:
            b"text".decode(encoding, "replace")  # which refuses codecs that are not for text, such as hex
        except (LookupError, ValueError):
            examples = "utf-8, utf-16, cp1252, cp1251, gbk, big5, shift_jis or euc-kr"
            raise self.error(f"there is no encoding {encoding!r}. Name one such as {examples}") from None
        return codecs.getincrementaldecoder(encoding)("replace")

    def _read_block(self) -> str:
        data = self._binary.read(_BLOCK_BYTES)
        is_last = len(data) < _BLOCK_BYTES
        if not (self.encoding or _is_plain(data)):
            data += self._binary.readline(_BLOCK_BYTES)  # The first such byte may be the block's last.
            self.encoding = _detect_encoding(data, self._candidates)
            self._decoder = self._decoder_for(self.encoding)
        block = self._newlines.decode(self._decoder.decode(data, is_last), is_last)
        self._chars += len(block)
        self.unreadable_chars += block.count("\ufffd")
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
def open_text(path: Path, encoding: str = "", candidates: str = PROSE_ENCODINGS) -> Iterator[TextFile]:
    """Opens a file in the given encoding, or else in the one of the candidates that its content shows."""
    text = None
    try:
        with ExitStack() as stack:
            yield (text := TextFile(path, stack.enter_context(path.open("rb")), stack, encoding, candidates))
    except FileNotFoundError:
        raise BadInputError(f"{path}: there is no such file.") from None
    except UnicodeError as error:
        raise BadInputError(f"{path}: cannot be read as {encoding or 'text'} ({error}).") from None
    except (EOFError, zlib.error, gzip.BadGzipFile):
        after = f" after line {text.line}" if text and text.line else ""
        raise BadInputError(f"{path}: the file is damaged or cut off{after}.") from None
    except OSError as error:
        raise BadInputError(f"{path}: cannot be read ({error.strerror}).") from None


def read_text(path: Path, encoding: str = "", candidates: str = PROSE_ENCODINGS) -> str:
    text = io.StringIO()
    with open_text(path, encoding, candidates) as file:
        for block in file.blocks():
            text.write(block)
            if text.tell() > MAX_DOCUMENT_CHARS:
                raise file.error(f"too large; the limit is {format_bytes(MAX_DOCUMENT_CHARS)}")
    return text.getvalue()


def encoding_of(path: Path) -> str:
    """Returns the encoding that `open_text` finds in a file. It is empty if the file is all ASCII."""
    with open_text(path) as file:
        return next((file.encoding for _ in file.blocks() if file.encoding), "")
