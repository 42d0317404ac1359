"""Reads a listed model's headers in ranges of bytes. Nothing goes into the Hugging Face cache."""

import io
from collections.abc import Mapping
from typing import Any, BinaryIO

from msgspec.structs import replace

from edge_tuner.models.checkpoint import generates, read_checkpoint
from edge_tuner.models.folder import read_safetensors_header
from edge_tuner.models.formats import files_of
from edge_tuner.models.gguf.header import read_header
from edge_tuner.models.gguf.profile import gguf_profile
from edge_tuner.models.gguf.vocabularies import RememberedVocabularies
from edge_tuner.models.hub.search.client import HubClient
from edge_tuner.models.hub.search.listing import ListedFile
from edge_tuner.models.hub.search.wishes import WHOLE_REPOSITORY, folder_format
from edge_tuner.models.remembered import recall, remember
from edge_tuner.models.speech import ctranslate2
from edge_tuner.models.speech.voice import VOICE_SUFFIX, settings_file, voice_profile
from edge_tuner.models.speech.whisper import TOKENIZER, require_tokenizer
from edge_tuner.models.tensors import Tensor
from edge_tuner.schema.errors import BadInputError
from edge_tuner.schema.plan.model import CTRANSLATE2, ModelProfile
from edge_tuner.schema.units import MIB

_FIRST_RANGE_BYTES = MIB // 16
_LARGEST_RANGE_BYTES = MIB  # and so the most that is fetched past a header's end
_LARGEST_TEXT_BYTES = 16 * MIB
_MOST_PARTS = 20  # Each costs requests, and a model of so many is far too large for an edge device.


class ListedRepository:
    """A repository whose files are known. It is a `Checkpoint`."""

    def __init__(self, client: HubClient, hub_id: str, listed: Mapping[str, ListedFile]) -> None:
        self._client = client
        self._listed = listed
        self._texts: dict[str, str] = {}
        self.hub_id = hub_id
        self.files = {name: file.size for name, file in listed.items()}

    def recalled_model(self, file: str) -> ModelProfile | None:
        model: ModelProfile | None = recall(self._key(file), ModelProfile)
        return model

    def read_model(self, file: str) -> ModelProfile:
        """`file` is one that `Wish.models_in` gave."""
        parts = files_of(file) if file else [name for name in self.files if name.endswith(".safetensors")]
        if len(parts) > _MOST_PARTS:
            raise BadInputError(
                f"It has {len(parts)} files of weights, which is too many to read in a search."
            )
        model = replace(
            self._read_folder() if file == WHOLE_REPOSITORY else self._read_file(file), hub_id=self.hub_id
        )
        remember(self._key(file), model)
        return model

    def sha256(self, file: str) -> str:
        is_one_file = file.endswith(VOICE_SUFFIX) or (file and files_of(file) == [file])
        return self._listed[file].sha256 if is_one_file else ""

    def describe(self, name: str) -> str:
        return f"{self.hub_id}/{name}"

    def text(self, name: str) -> str:
        if not 0 < self.files[name] <= _LARGEST_TEXT_BYTES:
            raise BadInputError(f"{self.describe(name)} is empty, or too large to be a model's settings.")
        if name not in self._texts:
            content = self._client.read_range(self.hub_id, name, 0, self.files[name])
            self._texts[name] = content.decode("utf-8-sig", errors="replace")
        return self._texts[name]

    def tensors(self, name: str) -> list[Tensor]:
        with self._open(name) as stream:
            return [
                tensor for tensor, _ in read_safetensors_header(stream, self.files[name], self.describe(name))
            ]

    def _read_file(self, file: str) -> ModelProfile:
        if file.endswith(VOICE_SUFFIX):
            return voice_profile(file, self.files[file], self.text(settings_file(file)), self.describe(file))
        headers = []
        for part in files_of(file):
            with self._open(part) as stream:
                headers.append(
                    read_header(stream, self.files[part], self.describe(part), RememberedVocabularies())
                )
        return gguf_profile(file, headers)

    def _read_folder(self) -> ModelProfile:
        name = self.hub_id.partition("/")[2]
        if folder_format(self.files) != CTRANSLATE2:
            if not generates(self):
                raise BadInputError("It is not a model that writes, speaks or transcribes.")
            return read_checkpoint(self, name)
        require_tokenizer(TOKENIZER in self.files, self.hub_id)
        weights = ctranslate2.WEIGHTS
        start = io.BytesIO(self._client.read_range(self.hub_id, weights, 0, ctranslate2.START_BYTES))
        return ctranslate2.profile_from_start(name, start, self.files[weights], self.describe(weights))

    def _open(self, name: str) -> BinaryIO:
        return io.BufferedReader(_RemoteFile(self._client, self.hub_id, name, self.files[name]))

    def _key(self, file: str) -> object:
        """The files' hashes are in it, so a model that is uploaded anew is read anew."""
        names = files_of(file) if file else sorted(self._listed)
        return (
            "on the Hub",
            self._client.endpoint,
            self.hub_id,
            file,
            [self._listed[name] for name in names],
        )


class _RemoteFile(io.RawIOBase):
    """Fetches a range when it is first read. Ranges grow while the reading goes straight on."""

    def __init__(self, client: HubClient, hub_id: str, name: str, size_bytes: int) -> None:
        self._client = client
        self._hub_id = hub_id
        self._name = name
        self._size_bytes = size_bytes
        self._position = 0
        self._range = b""
        self._range_start = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        origins = {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._size_bytes}
        self._position = origins[whence] + offset
        return self._position

    def readinto(self, buffer: Any) -> int:
        if self._position >= self._size_bytes:
            return 0
        if not 0 <= self._position - self._range_start < len(self._range):
            self._fetch()
        offset = self._position - self._range_start
        piece = self._range[offset : offset + len(buffer)]
        buffer[: len(piece)] = piece
        self._position += len(piece)
        return len(piece)

    def _fetch(self) -> None:
        goes_straight_on = self._position == self._range_start + len(self._range)
        size_bytes = max(_FIRST_RANGE_BYTES, 4 * len(self._range) if goes_straight_on else 0)
        size_bytes = min(size_bytes, _LARGEST_RANGE_BYTES, self._size_bytes - self._position)
        self._range = self._client.read_range(self._hub_id, self._name, self._position, size_bytes)
        self._range_start = self._position
