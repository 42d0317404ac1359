"""The formats of weight files: how messages ask for them, and which files make up a model."""

import os
from pathlib import Path

from edge_tuner.models.checkpoint import CONFIG
from edge_tuner.models.gguf.profile import parts_of
from edge_tuner.models.speech.ctranslate2 import WEIGHTS, ctranslate2_files_in
from edge_tuner.models.speech.voice import VOICE_SUFFIX, settings_file
from edge_tuner.schema.plan.model import CTRANSLATE2, GGUF, PIPER_VOICE, SAFETENSORS

FORMAT_NAMES = {
    SAFETENSORS: "a folder with a model's config.json and safetensors",
    GGUF: "a GGUF file",
    PIPER_VOICE: "a Piper voice's .onnx file",
    CTRANSLATE2: "a CTranslate2 folder",
}

_ONE_FILE_FORMATS = (".gguf", VOICE_SUFFIX)
_OTHER_FORMATS = (*_ONE_FILE_FORMATS, ".bin", ".pth", ".h5", ".msgpack")  # published beside safetensors


def files_of(file: str) -> list[str]:
    """Returns all the files of a model that is named by one: a voice's settings, or a GGUF file's parts."""
    return [settings_file(file), file] if file.endswith(VOICE_SUFFIX) else parts_of(file)


def main_path(path: Path) -> Path:
    """Returns the one path for a model that any of its files may name. The path need not exist."""
    if os.path.isdir(path):  # noqa: PTH112 (pathlib raises where it may not look)
        return path
    if path.name.endswith(settings_file(VOICE_SUFFIX)):
        return path.with_suffix("")
    if path.suffix in (".json", ".safetensors") or path.name == WEIGHTS:
        return path.parent
    return path.parent / parts_of(path.name)[0]


def files_in_model_folder(folder: Path) -> list[Path]:
    """Returns what an engine may load. Hidden files, such as Git's, and other formats are left out."""
    if converted := ctranslate2_files_in(folder):
        return [folder / name for name in converted]
    # Checkpoints are shallow, and a wrongly chosen home folder is not.
    found = (path for depth in (1, 2, 3) for path in folder.glob("/".join(["[!.]*"] * depth)))
    files = sorted(filter(os.path.isfile, found))
    if folder / CONFIG not in files and any(path.suffix in _ONE_FILE_FORMATS for path in files):
        return [path for path in files if path.name.removesuffix(".json").endswith(_ONE_FILE_FORMATS)]
    return [path for path in files if path.suffix not in _OTHER_FORMATS]
