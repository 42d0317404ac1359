"""Reads a GGUF file's header: its metadata, and the list of its tensors.

The `gguf` package takes seconds to decode a vocabulary, and needs the whole file. This reads a stream,
skips what it does not need, and stops before the tensors' values.
"""

import math
import struct
from collections.abc import Mapping, Sequence
from typing import IO, Any, NamedTuple

from edge_tuner.models.gguf.tensor_types import TENSOR_TYPES
from edge_tuner.models.gguf.vocabularies import RememberedVocabularies, Vocabulary
from edge_tuner.schema.errors import BadInputError
from edge_tuner.schema.units import MIB
from edge_tuner.storage.files.signatures import HEAD_BYTES, refuse_known_kind

MAX_HEADER_BYTES = 64 * MIB
VOCABULARY = "tokenizer.ggml.tokens"
USUAL_ALIGNMENT = 32

_SCALARS = {0: "B", 1: "b", 2: "H", 3: "h", 4: "I", 5: "i", 6: "f", 7: "?", 10: "Q", 11: "q", 12: "d"}
_UINT32 = 4
_STRING = 8
_ARRAY = 9
_UINT64 = 10
_LONGEST_KEPT_ARRAY = 1024  # one value for each layer; anything longer is a vocabulary
_MOST_DIMENSIONS = 8
_MOST_ENTRIES = 200_000  # of metadata or of tensors; the largest models have a few thousand
_MOST_VALUES_PER_BYTE = 16  # no type packs values more tightly
_OPENING_BYTES = 2048  # of a vocabulary, by which it is recognised


class Tensor(NamedTuple):
    name: str
    shape: tuple[int, ...]  # as ggml has it, with the length of a row first
    type: str  # empty for one that is unknown here
    stored_bytes: int  # with the padding that follows it


class Header(NamedTuple):
    """What a GGUF file says about itself. A long array, such as the vocabulary, is kept as a `range`."""

    metadata: Mapping[str, Any]
    tensors: Sequence[Tensor]
    file_bytes: int

    @property
    def architecture(self) -> str:
        return str(self.metadata.get("general.architecture", ""))

    def size(self, key: str) -> int:
        """Returns one of the architecture's sizes, or 0. Where each layer has its own, it is the largest."""
        found = self.metadata.get(f"{self.architecture}.{key}")
        values = found if isinstance(found, list) else [found]
        return max((value for value in values if type(value) is int and value > 0), default=0)


class _TensorEntry(NamedTuple):
    offset: int  # from the first tensor's first byte
    name: str
    shape: tuple[int, ...]
    type_number: int


class _Reader:
    """Decodes the values of a header. It raises ValueError or KeyError where they make no sense."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self.position = 0

    def take(self, size: int) -> bytes:
        self.position += size
        if self.position > MAX_HEADER_BYTES or len(data := self._stream.read(size)) < size:
            raise ValueError
        return data

    def peek(self, size: int, distance: int = 0) -> bytes:
        """Returns the bytes that lie this far ahead, and stays where it is."""
        self._stream.seek(self.position + distance)
        data = self._stream.read(size)
        self._stream.seek(self.position)
        return data

    def skip(self, size: int) -> None:
        self.position += size
        self._stream.seek(self.position)

    def number(self, kind: int) -> Any:
        layout = f"<{_SCALARS[kind]}"
        return struct.unpack(layout, self.take(struct.calcsize(layout)))[0]

    def count(self, kind: int, most: int) -> int:
        count = int(self.number(kind))
        if count > most:
            raise ValueError
        return count

    def text(self) -> str:
        return self.take(self.number(_UINT64)).decode(errors="replace")

    def value(self, kind: int, *, whole: bool = False) -> Any:
        if kind == _STRING:
            return self.text()
        if kind != _ARRAY:
            return self.number(kind)
        item_kind = self.number(_UINT32)
        length = self.count(_UINT64, MAX_HEADER_BYTES // 8)
        if length <= _LONGEST_KEPT_ARRAY or whole:
            return [self.value(item_kind) for _ in range(length)]
        if item_kind == _STRING:
            for _ in range(length):
                self.take(int.from_bytes(self.take(8), "little"))
        else:
            self.take(length * struct.calcsize(_SCALARS[item_kind]))
        return range(length)

    def tensor_entry(self) -> _TensorEntry:
        name = self.text()
        shape = tuple(self.number(_UINT64) for _ in range(self.count(_UINT32, _MOST_DIMENSIONS)))
        type_number = self.number(_UINT32)
        return _TensorEntry(self.number(_UINT64), name, shape, type_number)


def read_header(
    stream: IO[bytes],
    file_bytes: int,
    described: str,
    vocabularies: RememberedVocabularies | None = None,
    *,
    with_vocabulary: bool = False,
) -> Header:
    """Reads the header of a file of this size. `described` is how an error names the file.

    `with_vocabulary` keeps the tokens themselves. Otherwise, given `vocabularies` and a stream that can seek,
    a known vocabulary is stepped over unread.
    """
    reader = _Reader(stream)
    try:
        magic = reader.take(4)
        if magic != b"GGUF":
            refuse_known_kind(magic + stream.read(HEAD_BYTES), described)
        if magic != b"GGUF" or reader.number(_UINT32) not in (2, 3):
            raise BadInputError(f"{described} is not a GGUF file of version 2 or 3.")
        tensor_count = reader.count(_UINT64, _MOST_ENTRIES)
        entry_count = reader.count(_UINT64, _MOST_ENTRIES)
        metadata = _metadata(reader, entry_count, vocabularies, keeps_tokens=with_vocabulary)
        entries = [reader.tensor_entry() for _ in range(tensor_count)]
        alignment = metadata.get("general.alignment", USUAL_ALIGNMENT)
        if type(alignment) is not int or alignment <= 0:
            raise ValueError
        header_bytes = reader.position + -reader.position % alignment
        return Header(metadata, _tensors(entries, file_bytes - header_bytes), file_bytes)
    except (ValueError, KeyError, RecursionError):
        raise BadInputError(f"{described} is damaged or cut off. Download it again.") from None


def _metadata(
    reader: _Reader, count: int, vocabularies: RememberedVocabularies | None, *, keeps_tokens: bool
) -> dict[str, Any]:
    entries: list[tuple[str, Any]] = []
    while len(entries) < count:
        key = reader.text()
        if key == VOCABULARY and keeps_tokens:
            entries.append((key, reader.value(reader.number(_UINT32), whole=True)))
        elif key == VOCABULARY and vocabularies:
            entries += _vocabulary_entries(reader, count - len(entries), vocabularies)
        else:
            entries.append((key, reader.value(reader.number(_UINT32))))
    return dict(entries)


def _vocabulary_entries(
    reader: _Reader, entries_left: int, vocabularies: RememberedVocabularies
) -> list[tuple[str, Any]]:
    """Reads the tokens, the long lists that follow them, and the one entry after those."""
    start = reader.position
    opening = reader.peek(_OPENING_BYTES)
    for known in vocabularies.with_opening(opening):
        next_key = known.next_key.encode()
        landmark = len(next_key).to_bytes(8, "little") + next_key
        if len(known.lengths) < entries_left and reader.peek(len(landmark), known.size_bytes) == landmark:
            reader.skip(known.size_bytes)
            return [(key, range(length)) for key, length in known.lengths.items()]
    entries = [(VOCABULARY, reader.value(reader.number(_UINT32)))]
    size_bytes = 0
    while isinstance(entries[-1][1], range) and len(entries) < entries_left:
        size_bytes = reader.position - start
        entries.append((reader.text(), reader.value(reader.number(_UINT32))))
    if size_bytes:
        *long_lists, (key_after, _) = entries
        lengths = {key: len(values) for key, values in long_lists}
        vocabularies.add(opening, Vocabulary(size_bytes, lengths, key_after))
    return entries


def _tensors(entries: list[_TensorEntry], data_bytes: int) -> list[Tensor]:
    """Each tensor's size is the distance to the next one, which holds for unknown types too."""
    in_order = sorted(entries)
    ends = [*(entry.offset for entry in in_order[1:]), data_bytes]
    tensors = []
    for entry, end in zip(in_order, ends, strict=False):
        values = math.prod(entry.shape)
        known = TENSOR_TYPES.get(entry.type_number)
        if known:
            least_bytes = values // known.block_values * known.block_bytes
        else:
            least_bytes = values // _MOST_VALUES_PER_BYTE
        if entry.offset + least_bytes > data_bytes:
            raise ValueError
        tensors.append(Tensor(entry.name, entry.shape, known.name if known else "", end - entry.offset))
    return tensors
