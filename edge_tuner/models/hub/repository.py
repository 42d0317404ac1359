"""A checkpoint on the Hugging Face Hub."""

import io
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any, BinaryIO

from msgspec.structs import replace

from edge_tuner.models.catalogue.profiles import catalogued_profile
from edge_tuner.models.checkpoint import CONFIG, Checkpoint, read_checkpoint, weight_files
from edge_tuner.models.folder import FolderCheckpoint
from edge_tuner.models.formats import files_of
from edge_tuner.models.gguf.header import MAX_HEADER_BYTES, Header, read_header
from edge_tuner.models.gguf.profile import gguf_profile, models_among, parts_of, read_gguf_file
from edge_tuner.models.gguf.quantization import find_variant, quantization_in
from edge_tuner.models.hub.cache import (
    cached_ctranslate2,
    cached_ggufs,
    cached_snapshot,
    cached_voice,
    local_path,
    snapshot_of,
)
from edge_tuner.models.speech import ctranslate2
from edge_tuner.models.speech.voice import VOICE_SUFFIX, read_voice_file, settings_file, voice_profile
from edge_tuner.models.speech.whisper import TOKENIZER, require_tokenizer
from edge_tuner.models.starters import installed_starter
from edge_tuner.models.tensors import Tensor
from edge_tuner.schema.errors import BadInputError, EdgeTunerError, suggest
from edge_tuner.schema.plan.model import ModelProfile
from edge_tuner.storage.files.text import read_text

HUB_REFERENCE = re.compile(r"(\w[\w.-]*/\w[\w.-]*)(?::(\S+))?", re.ASCII)

_USUAL_QUANTIZATION = "Q4_K_M"  # llama.cpp's own default
_SUPPORT_FILES = {".json", ".txt", ".model", ".jinja", ".tiktoken", ".py"}
_ADVICE_WHEN_WITHHELD = (
    "Copy the model from another machine and name it by its path, or if it is private, run: hf auth login"
)


def is_support_file(name: str) -> bool:
    """Says whether a file is one of the small ones beside the weights, such as a config or a tokenizer."""
    return PurePosixPath(name).suffix in _SUPPORT_FILES


@contextmanager
def hub_errors(hub_id: str, *, may_be_misspelt: bool = True) -> Iterator[None]:
    """Turns whatever the Hub's library raises into an error that tells the user what to do.

    The id of a model that has been planned is not misspelt, and the user may never have typed it.
    """
    from huggingface_hub import errors

    try:
        yield
    except EdgeTunerError:
        raise
    except errors.OfflineModeIsEnabled:
        raise EdgeTunerError(
            f"{hub_id} is not in the Hugging Face cache, and HF_HUB_OFFLINE is set."
        ) from None
    except errors.GatedRepoError:
        advice = f"Accept its licence at huggingface.co/{hub_id}, then run: hf auth login"
        raise BadInputError(f"{hub_id} is gated. {advice}") from None
    except (errors.RepositoryNotFoundError, errors.HFValidationError):
        if not may_be_misspelt:
            raise BadInputError(f"Hugging Face does not show {hub_id}. {_ADVICE_WHEN_WITHHELD}") from None
        advice = "Check its spelling; if it is private, run: hf auth login"
        raise BadInputError(f"{hub_id} is neither a folder nor a model on Hugging Face. {advice}") from None
    except errors.RevisionNotFoundError:
        raise BadInputError(
            f"{hub_id} does not have the pinned revision. Export the deployment again."
        ) from None
    except errors.SafetensorsParsingError as error:
        raise BadInputError(f"{hub_id}: {str(error).splitlines()[0]}") from None
    # The library lets through the errors of whichever HTTP client its release uses.
    except Exception as error:
        status = getattr(getattr(error, "response", None), "status_code", None)
        if status in (401, 403, 404):
            if may_be_misspelt:
                refusal = f"{hub_id} is no folder, and Hugging Face refuses it"
                advice = "Check its spelling and your access to it."
            else:
                refusal = f"Hugging Face refuses {hub_id}"
                advice = _ADVICE_WHEN_WITHHELD
            raise BadInputError(f"{refusal} (HTTP {status}). {advice}") from None
        cause = (str(error).strip() or type(error).__name__).splitlines()[0]
        raise EdgeTunerError(f"Cannot fetch {hub_id} from Hugging Face: {cause}") from error


class HubCheckpoint:
    """A repository's files, read without its weights. Planning, downloads and starter models use it.

    Everything is listed and read at `revision`, or on the main branch if that is empty.
    """

    def __init__(self, hub_id: str, subfolder: str = "", revision: str = "") -> None:
        from huggingface_hub import HfApi

        self._api = HfApi()
        self._hub_id = hub_id
        self._revision = revision or None
        self.prefix = f"{subfolder}/" if subfolder else ""

    @cached_property
    def _entries(self) -> dict[str, Any]:
        entries = self._api.list_repo_tree(self._hub_id, recursive=True, revision=self._revision)
        return {
            entry.path.removeprefix(self.prefix): entry
            for entry in entries
            if hasattr(entry, "size") and entry.path.startswith(self.prefix)
        }

    @cached_property
    def files(self) -> dict[str, int]:
        return {name: entry.size for name, entry in self._entries.items()}

    def files_to_serve(self, file: str = "") -> list[str]:
        """Returns the files of one GGUF model or voice, or else those of the repository's only model."""
        if file:
            if missing := [name for name in (file, *files_of(file)) if name not in self.files]:
                # The publisher may have renamed the file since the catalogue was made.
                renamed = find_variant(models_among(self.files), quantization_in(file))
                advice = f" Take this one instead: {self._hub_id}:{renamed}" if renamed else ""
                raise EdgeTunerError(f"{self._hub_id} has no file {missing[0]}.{advice}")
            return files_of(file)
        if converted := ctranslate2.ctranslate2_files(self.files):
            return converted
        weights = [file for stage in weight_files(self) for file in stage]
        if not weights:
            raise EdgeTunerError(f"{self._hub_id} has no safetensors weights.")
        folders = {PurePosixPath(file).parent for file in weights}
        support = [
            file for file in self.files if is_support_file(file) and PurePosixPath(file).parent in folders
        ]
        return [*support, *weights]  # weights come last, so that a snapshot which has them is whole

    def url(self, name: str) -> str:
        from huggingface_hub import hf_hub_url

        return hf_hub_url(self._hub_id, self.prefix + name, revision=self._revision)

    def digest(self, name: str) -> str:
        entry = self._entries[name]
        return f"sha256:{entry.lfs.sha256}" if entry.lfs else f"git:{entry.blob_id}"

    def describe(self, name: str) -> str:
        return f"{self._hub_id}/{self.prefix}{name}"

    def text(self, name: str) -> str:
        from huggingface_hub import hf_hub_download
        from huggingface_hub.utils.tqdm import disable_progress_bars

        disable_progress_bars()
        return read_text(Path(hf_hub_download(self._hub_id, self.prefix + name, revision=self._revision)))

    def tensors(self, name: str) -> list[Tensor]:
        header = self._api.parse_safetensors_file_metadata(
            self._hub_id, self.prefix + name, revision=self._revision, timeout=30
        )
        return [
            Tensor(tensor.dtype, tensor.shape, tensor.data_offsets[1] - tensor.data_offsets[0], key)
            for key, tensor in header.tensors.items()
        ]

    def gguf(self, name: str) -> ModelProfile:
        return gguf_profile(name, [self.gguf_header(part) for part in parts_of(name)])

    def voice(self, file: str) -> ModelProfile:
        if not all(name in self.files for name in files_of(file)):
            name = PurePosixPath(file).stem
            voices = [PurePosixPath(other).stem for other in self.files if other.endswith(VOICE_SUFFIX)]
            raise BadInputError(f"{self._hub_id} has no voice {name}. {suggest(name, voices)}")
        return voice_profile(file, self.files[file], self.text(settings_file(file)), self.describe(file))

    def converted_whisper(self, name: str) -> ModelProfile:
        weights = ctranslate2.WEIGHTS
        with self._start_of(weights, ctranslate2.START_BYTES) as stream:
            start = io.BytesIO(stream.read(ctranslate2.START_BYTES))
        model = ctranslate2.profile_from_start(name, start, self.files[weights], self.describe(weights))
        require_tokenizer(TOKENIZER in self.files, self._hub_id)
        return model

    def gguf_header(self, name: str) -> Header:
        with self._start_of(name, MAX_HEADER_BYTES) as stream:
            return read_header(stream, self.files[name], self.describe(name))

    @contextmanager
    def _start_of(self, name: str, size_bytes: int) -> Iterator[BinaryIO]:
        from huggingface_hub import get_session
        from huggingface_hub.utils import build_hf_headers, hf_raise_for_status  # type: ignore[attr-defined]

        headers = {**build_hf_headers(), "Range": f"bytes=0-{size_bytes}"}
        with get_session().stream("GET", self.url(name), headers=headers, timeout=30) as response:
            hf_raise_for_status(response)
            yield io.BufferedReader(_DownloadStream(response.iter_bytes()))


class _DownloadStream(io.RawIOBase):
    """A download as a stream, so that it can be dropped as soon as enough has been read."""

    def __init__(self, pieces: Iterator[bytes]) -> None:
        self._pieces = pieces
        self._rest = b""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        piece = self._rest or next(self._pieces, b"")
        size = min(len(buffer), len(piece))
        buffer[:size] = piece[:size]
        self._rest = piece[size:]
        return size


def read_hub_model(hub_id: str, variant: str = "") -> ModelProfile:
    """`variant` is a file's name or a GGUF quantization.

    The cache comes first, and then the bundled catalogue, so both work offline.
    """
    model_name = hub_id.partition("/")[2]

    def read(checkpoint: Checkpoint) -> ModelProfile:
        return replace(read_checkpoint(checkpoint, model_name), hub_id=hub_id)

    if variant.endswith(VOICE_SUFFIX):
        return _read_hub_voice(hub_id, variant)
    if not variant and (snapshot := cached_ctranslate2(hub_id)):
        model = ctranslate2.read_ctranslate2_folder(snapshot)
        return replace(model, name=model_name, folder="", hub_id=hub_id)
    if not variant and (snapshot := cached_snapshot(hub_id)):
        return read(FolderCheckpoint(snapshot))
    cached = cached_ggufs(hub_id)
    offline = os.environ.get("HF_HUB_OFFLINE", "").lower() in ("1", "on", "yes", "true")
    any_cached = min(cached, default=None) if offline and not variant else None
    if name := find_variant(cached, variant or _USUAL_QUANTIZATION) or any_cached:
        return _read_hub_gguf(cached[name][0], hub_id, name)
    if catalogued := catalogued_profile(hub_id, variant):
        here = local_path(catalogued)  # A starter model is here without being in the cache.
        return _read_hub_gguf(here, hub_id, catalogued.file) if here else catalogued
    with hub_errors(hub_id):
        repository = HubCheckpoint(hub_id)
        if not variant and ctranslate2.ctranslate2_files(repository.files):
            return replace(repository.converted_whisper(model_name), hub_id=hub_id)
        ggufs = models_among(repository.files)
        has_safetensors = CONFIG in repository.files and any(
            file.endswith(".safetensors") for file in repository.files
        )
        if not variant and (has_safetensors or not ggufs):
            return read(repository)
        only = next(iter(ggufs)) if len(ggufs) == 1 and not variant else None
        if name := only or find_variant(ggufs, variant or _USUAL_QUANTIZATION):
            return replace(repository.gguf(name), hub_id=hub_id)
    offered = ", ".join(f"{hub_id}:{quantization_in(name) or name}" for name in ggufs)
    hint = f" Choose from: {offered}" if offered else ""
    raise BadInputError(f"{hub_id} has no GGUF file {variant or _USUAL_QUANTIZATION}.{hint}")


def _read_hub_gguf(path: Path, hub_id: str, file: str) -> ModelProfile:
    return replace(read_gguf_file(path), folder="", hub_id=hub_id, file=file)


def _read_hub_voice(hub_id: str, file: str) -> ModelProfile:
    if cached := cached_voice(hub_id, file):
        return replace(read_voice_file(cached), folder="", hub_id=hub_id, file=file)
    with hub_errors(hub_id):
        return replace(HubCheckpoint(hub_id).voice(file), hub_id=hub_id)


def current_revision(model: ModelProfile, *, ask_hub: bool) -> str:
    """Returns the commit in the cache, which a run here uses, or else the Hub's. It may be empty.

    The cache may know an older commit from another file of the repository. That commit need not have this
    model's files, so the Hub is asked unless the model itself is in the cache.
    """
    if model.folder or not model.hub_id:
        return ""
    snapshot = snapshot_of(model.hub_id)
    found = snapshot.name if snapshot else None
    if ask_hub and local_path(model) in (None, installed_starter(model.hub_id, model.file)):
        from huggingface_hub import get_hf_file_metadata, hf_hub_url

        with suppress(EdgeTunerError), hub_errors(model.hub_id):
            url = hf_hub_url(model.hub_id, model.file or CONFIG, subfolder=model.subfolder or None)
            found = get_hf_file_metadata(url, timeout=5).commit_hash
    return found if found and re.fullmatch(r"[0-9a-f]{40}", found) else ""
