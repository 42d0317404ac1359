"""A checkpoint in a local folder."""

import os
from functools import cached_property
from pathlib import Path
from typing import Annotated, BinaryIO

import msgspec

from edge_tuner.models.checkpoint import read_checkpoint
from edge_tuner.models.tensors import Tensor
from edge_tuner.schema.errors import BadInputError
from edge_tuner.schema.plan.model import ModelProfile
from edge_tuner.storage.files.signatures import HEAD_BYTES, refuse_known_kind
from edge_tuner.storage.files.text import read_text

_MAX_HEADER_BYTES = 100_000_000  # the safetensors format's own limit
_Count = Annotated[int, msgspec.Meta(ge=0)]


class _Entry(msgspec.Struct):
    dtype: str
    shape: list[_Count]
    data_offsets: tuple[_Count, _Count]


class FolderCheckpoint:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    @cached_property
    def files(self) -> dict[str, int]:
        # Checkpoints are shallow, and a wrongly chosen home folder is not.
        paths = (path for depth in ("*", "*/*", "*/*/*") for path in self._folder.glob(depth))
        try:
            return {
                path.relative_to(self._folder).as_posix(): path.stat().st_size
                for path in paths
                if path.suffix in (".json", ".safetensors", ".gguf")
                and not path.name.startswith("._")
                and os.path.isfile(path)  # noqa: PTH113
            }
        except OSError as error:
            where = error.filename or self._folder
            raise BadInputError(f"{self._folder}: cannot be read ({where}: {error.strerror}).") from None

    def describe(self, name: str) -> str:
        return str(self._folder / name)

    def text(self, name: str) -> str:
        return read_text(self._folder / name)

    def tensors(self, name: str) -> list[Tensor]:
        return [tensor for tensor, _ in self.tensors_with_offsets(name)]

    def tensors_with_offsets(self, name: str) -> list[tuple[Tensor, int]]:
        """Returns each tensor of a file, and where in the file its values begin."""
        path = self._folder / name
        try:
            with path.open("rb") as file:
                return read_safetensors_header(file, self.files[name], str(path))
        except OSError as error:
            raise BadInputError(f"{path}: cannot be read ({error.strerror}).") from None


def read_safetensors_header(stream: BinaryIO, file_bytes: int, described: str) -> list[tuple[Tensor, int]]:
    """Returns each tensor, and where its values begin. `described` is how an error names the file."""
    try:
        length = int.from_bytes(stream.read(8), "little")
        header = stream.read(length) if length <= _MAX_HEADER_BYTES else b""
        raw = msgspec.json.decode(header, type=dict[str, msgspec.Raw])
        entries = {key: msgspec.json.decode(raw[key], type=_Entry) for key in raw if key != "__metadata__"}
    except (ValueError, msgspec.DecodeError, RecursionError):
        stream.seek(0)
        refuse_known_kind(stream.read(HEAD_BYTES), described)
        raise BadInputError(f"{described} is not a safetensors file: its header is damaged.") from None
    if 8 + length + max((entry.data_offsets[1] for entry in entries.values()), default=0) > file_bytes:
        raise BadInputError(f"{described} is shorter than its header says. Download it again.")
    return [
        (
            Tensor(entry.dtype, entry.shape, entry.data_offsets[1] - entry.data_offsets[0], key),
            8 + length + entry.data_offsets[0],
        )
        for key, entry in entries.items()
    ]


def read_folder(folder: Path) -> ModelProfile:
    return msgspec.structs.replace(read_checkpoint(FolderCheckpoint(folder), folder.name), folder=str(folder))
