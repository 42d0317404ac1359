"""Tells from their content whether two GGUF files of one shape hold the same model.

A fine-tune has its base model's shape, and publishers name files as they like. But quantizing leaves the
vocabulary and the norms' weights as they are, and training a whole model changes those weights.
"""

import math
from array import array
from pathlib import Path
from typing import NamedTuple

from edge_tuner.models.gguf.header import VOCABULARY, read_header
from edge_tuner.models.gguf.profile import parts_of
from edge_tuner.schema.errors import BadInputError

_F32_BYTES = 4
_MOST_NORM_VALUES = 65_536
_HALF_PRECISION = 1e-3  # A converter may have passed a value through 16 bits.
_NEAR_ZERO = 1e-6


class _Unquantized(NamedTuple):
    """What quantizing leaves as it is."""

    vocabulary: list[object]
    norms: dict[str, bytes]


def why_not_same_model(path: Path, other: Path) -> str:
    """Returns words that follow "since", or nothing if the two files hold the same model."""
    ours = _read_unquantized(path)
    theirs = _read_unquantized(other)
    for number, (token, other_token) in enumerate(zip(ours.vocabulary, theirs.vocabulary, strict=False)):
        if token != other_token:
            difference = f"token {number:,} is {token!r:.40} in one and {other_token!r:.40} in the other"
            return f"their vocabularies differ: {difference}"
    for name in ours.norms:
        if name in theirs.norms and not _are_close(ours.norms[name], theirs.norms[name]):
            return (
                f"they were trained differently, as a fine-tune and its base model are: {name} differs, "
                "which quantizing does not change"
            )
    return ""


def _read_unquantized(path: Path) -> _Unquantized:
    vocabulary: list[object] = []
    norms = {}
    for part in map(path.with_name, parts_of(path.name)):
        try:
            with part.open("rb") as file:
                header = read_header(file, part.stat().st_size, str(part), with_vocabulary=True)
                tokens = header.metadata.get(VOCABULARY)
                vocabulary += tokens if isinstance(tokens, list) else []
                offset = header.file_bytes - sum(tensor.stored_bytes for tensor in header.tensors)
                for tensor in header.tensors:
                    values = math.prod(tensor.shape)
                    is_norm = tensor.name.endswith("norm.weight") and values <= _MOST_NORM_VALUES
                    if is_norm and tensor.type == "F32":
                        file.seek(offset)
                        norms[tensor.name] = file.read(values * _F32_BYTES)
                    offset += tensor.stored_bytes
        except OSError as error:
            raise BadInputError(f"{part}: cannot be read ({error.strerror}).") from None
    return _Unquantized(vocabulary, norms)


def _are_close(ours: bytes, theirs: bytes) -> bool:
    if ours == theirs or len(ours) != len(theirs):
        return ours == theirs
    pairs = zip(array("f", ours), array("f", theirs), strict=True)
    return all(math.isclose(one, other, rel_tol=_HALF_PRECISION, abs_tol=_NEAR_ZERO) for one, other in pairs)
