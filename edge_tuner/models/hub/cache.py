"""Finds models in the Hugging Face cache, without the third of a second that its library takes to load."""

import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from edge_tuner.models.checkpoint import CONFIG, generates, weight_files
from edge_tuner.models.folder import FolderCheckpoint
from edge_tuner.models.formats import files_of
from edge_tuner.models.gguf.profile import models_among
from edge_tuner.models.speech.converted import converted_folder
from edge_tuner.models.speech.ctranslate2 import WEIGHTS, ctranslate2_files_in
from edge_tuner.models.speech.voice import VOICE_SUFFIX
from edge_tuner.models.starters import installed_starter
from edge_tuner.schema.errors import BadInputError
from edge_tuner.schema.plan.model import CTRANSLATE2, PIPER_VOICE, ModelProfile

_TOKENIZER_FILES = ("tokenizer.json", "tokenizer.model", "vocab.json")


class CachedFile(NamedTuple):
    hub_id: str
    commit: str
    name: str  # from the snapshot; empty for the snapshot itself


def cache_folder() -> Path:
    home = os.environ.get("HF_HOME") or f"{os.environ.get('XDG_CACHE_HOME') or '~/.cache'}/huggingface"
    cache = os.environ.get("HF_HUB_CACHE") or os.environ.get("HUGGINGFACE_HUB_CACHE") or f"{home}/hub"
    return Path(os.path.expandvars(cache)).expanduser().absolute()


def repository_folder(hub_id: str) -> Path:
    return cache_folder() / f"models--{hub_id.replace('/', '--')}"


def snapshot_of(hub_id: str, revision: str = "") -> Path | None:
    """Of that commit, or else of the main branch."""
    repository = repository_folder(hub_id)
    try:
        return repository / "snapshots" / (revision or (repository / "refs/main").read_text().strip())
    except (OSError, ValueError):
        return None


def snapshots_of(hub_id: str) -> list[Path]:
    """Returns the snapshot of every commit in the cache, that of the main branch first."""
    latest = snapshot_of(hub_id)
    try:
        snapshots = list((repository_folder(hub_id) / "snapshots").iterdir())
    except OSError:
        return []
    return sorted(snapshots, key=lambda snapshot: (snapshot != latest, snapshot.name))


def cached_file_at(path: str) -> CachedFile | None:
    """Says what a path stands for, if it is in a snapshot. The path need not exist."""
    whole = Path(os.path.normpath(path))
    parts = whole.relative_to(cache_folder()).parts if whole.is_relative_to(cache_folder()) else ()
    if len(parts) < 3 or not parts[0].startswith("models--") or parts[1] != "snapshots":
        return None
    return CachedFile(_hub_id_of(parts[0]), parts[2], "/".join(parts[3:]))


def blob_of(link: Path) -> Path | None:
    """Returns the blob that a snapshot's file is a link to. A plain file, or a link elsewhere, has none."""
    if not link.is_symlink():
        return None
    target = Path(os.path.normpath(link.parent / link.readlink()))
    return target if target.parent.name == "blobs" and link.is_relative_to(target.parent.parent) else None


def library_lock(hub_id: str, blob: str) -> Path:
    """Returns the file that the Hub's library locks while it downloads a blob."""
    return cache_folder() / ".locks" / repository_folder(hub_id).name / f"{blob}.lock"


def cached_snapshot(hub_id: str, subfolder: str = "", revision: str = "") -> Path | None:
    """The folder of a safetensors model, if it holds all that an engine needs."""
    if (snapshot := snapshot_of(hub_id, revision)) is None:
        return None
    folder = snapshot / subfolder
    checkpoint = FolderCheckpoint(folder)
    try:
        has_weights = CONFIG in checkpoint.files and all(weight_files(checkpoint))
    except (OSError, BadInputError):
        return None
    has_index = not any("-of-" in file for file in checkpoint.files) or any(folder.glob("*.index.json"))
    return (
        folder
        if has_weights and has_index and any((folder / name).exists() for name in _TOKENIZER_FILES)
        else None
    )


def cached_ggufs(hub_id: str, revision: str = "") -> dict[str, tuple[Path, int]]:
    """The path and the size of each whole GGUF model, by its name in the repository."""
    if (snapshot := snapshot_of(hub_id, revision)) is None:
        return {}
    return {
        name: (snapshot / name, size) for name, size in models_among(FolderCheckpoint(snapshot).files).items()
    }


def cached_voice(hub_id: str, file: str, revision: str = "") -> Path | None:
    snapshot = snapshot_of(hub_id, revision)
    is_whole = snapshot and all((snapshot / name).is_file() for name in files_of(file))
    return snapshot / file if snapshot and is_whole else None


def cached_ctranslate2(hub_id: str, revision: str = "") -> Path | None:
    snapshot = snapshot_of(hub_id, revision)
    return snapshot if snapshot and ctranslate2_files_in(snapshot) else None


def _cached_voices(hub_id: str) -> list[str]:
    if (snapshot := snapshot_of(hub_id)) is None:
        return []
    voices = (path.relative_to(snapshot).as_posix() for path in snapshot.rglob(f"*{VOICE_SUFFIX}"))
    return sorted(voices)


def cached_hub_ids() -> list[str]:
    repositories = sorted(cache_folder().glob("models--*--*"))
    return [_hub_id_of(repository.name) for repository in repositories]


def _hub_id_of(folder_name: str) -> str:
    return folder_name.removeprefix("models--").replace("--", "/", 1)


def cached_gguf_files() -> list[Path]:
    found: list[Path] = []
    for hub_id in cached_hub_ids():
        with suppress(OSError, BadInputError):
            found += (path for path, _ in cached_ggufs(hub_id).values())
    return found


def cached_models() -> dict[str, int]:
    """The size of every model here that an engine could serve, by the name that `--model` takes."""
    found: dict[str, int] = {}
    for hub_id in cached_hub_ids():
        with suppress(OSError, BadInputError):
            found |= {f"{hub_id}:{name}": size for name, (_, size) in cached_ggufs(hub_id).items()}
            for name in _cached_voices(hub_id):
                if voice := cached_voice(hub_id, name):
                    found[f"{hub_id}:{name}"] = voice.stat().st_size
            if "whisper" in hub_id.lower() and (folder := cached_ctranslate2(hub_id)):
                found[hub_id] = (folder / WEIGHTS).stat().st_size
            elif (folder := cached_snapshot(hub_id)) and generates(checkpoint := FolderCheckpoint(folder)):
                found[hub_id] = sum(
                    checkpoint.files[file] for stage in weight_files(checkpoint) for file in stage
                )
    return found


def local_path(model: ModelProfile, revision: str = "") -> Path | None:
    """The folder or file that an engine can load now. None means that it must be downloaded or converted."""
    if model.weights_format == CTRANSLATE2:
        return _ctranslate2_path(model, revision)
    if model.folder:
        return Path(model.folder, model.file)
    return path_in_cache(model, revision) or _starter_path(model, revision)


def _starter_path(model: ModelProfile, revision: str) -> Path | None:
    """A starter's commit is not known, so it cannot stand in where one is asked for."""
    return None if revision or model.subfolder else installed_starter(model.hub_id, model.file)


def path_in_cache(model: ModelProfile, revision: str = "") -> Path | None:
    """Returns the model as it was downloaded, which for one that is converted here is its safetensors."""
    if model.weights_format == CTRANSLATE2 and not model.is_converted:
        return cached_ctranslate2(model.hub_id, revision)
    if model.weights_format == PIPER_VOICE:
        return cached_voice(model.hub_id, model.file, revision)
    if model.file:
        return cached_ggufs(model.hub_id, revision).get(model.file, (None,))[0]
    return cached_snapshot(model.hub_id, model.subfolder, revision)


def path_to_convert(model: ModelProfile, revision: str = "") -> Path | None:
    """Returns the safetensors on this machine from which a CTranslate2 model can be made, if any are."""
    if not model.is_converted:
        if not model.original_id:
            return None
        return cached_snapshot(model.original_id) or installed_starter(model.original_id)
    if model.folder:
        return Path(model.folder)
    return cached_snapshot(model.hub_id, revision=revision) or _starter_path(model, revision)


def needs_only_converting(model: ModelProfile, revision: str = "") -> bool:
    """A published conversion is preferred to one of ours, unless `setup` has installed the original."""
    if model.is_converted:
        return path_to_convert(model, revision) is not None
    return bool(model.original_id and not revision and installed_starter(model.original_id))


def _ctranslate2_path(model: ModelProfile, revision: str) -> Path | None:
    if model.folder:
        # A deployment names its converted copy as the model's folder.
        if not model.is_converted or ctranslate2_files_in(Path(model.folder)):
            return Path(model.folder)
    elif published := cached_ctranslate2(model.hub_id, revision):
        return published
    source = path_to_convert(model, revision)
    return converted_folder(source) if source and converted_folder(source).is_dir() else None
