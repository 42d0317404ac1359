"""A model of the bundled catalogue, as its file under `profiles/catalogue` has it."""

from typing import Any, NamedTuple

from msgspec import Struct


class CatalogueFile(Struct, frozen=True, kw_only=True, omit_defaults=True):
    quantization: str
    name: str  # in the repository; the first part of a split model
    size_bytes: int  # of all its parts
    header_bytes: int  # the share of that size which is not tensors
    sha256: str = ""


class CatalogueTensor(NamedTuple):
    """Stands for one tensor, or for the same one in several layers."""

    name: str  # without the `blk.N.` of its layer
    shape: tuple[int, ...]  # with the length of a row first
    types: tuple[str, ...]  # in each of the model's files, in their order
    layers: tuple[int, ...]  # empty for a tensor outside the layers


class CatalogueModel(Struct, frozen=True, kw_only=True):
    """The GGUF files of one repository, with what their headers have in common.

    `scripts/refresh-catalogue` writes these, and `models/catalogue` turns each file into a profile.
    """

    title: str
    original_id: str  # the maker's own repository, with the safetensors
    hub_id: str
    source: str  # where the figures come from
    is_derived: bool  # the tensors were worked out from the config, and not read from the headers
    vocabulary_size: int
    metadata: dict[str, Any]  # the architecture's name, and the header's keys under it
    files: tuple[CatalogueFile, ...]  # smallest first
    tensors: tuple[CatalogueTensor, ...]

    @property
    def usual_file(self) -> CatalogueFile:
        """The file to take where no quantization is named: llama.cpp's own default, or else the smallest."""
        return next((file for file in self.files if file.quantization == "Q4_K_M"), self.files[0])

    def reference(self, file: CatalogueFile) -> str:
        """Returns the name that `--model` takes for one of its files."""
        return f"{self.hub_id}:{file.quantization}"
