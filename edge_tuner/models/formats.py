"""The formats of weight files: how messages ask for them, and which files make up a model."""

import os
from fnmatch import fnmatchcase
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
# A suffix alone will not do: a speech model may keep its codec or its voices in a .pth, .onnx or .bin file.
_SAME_WEIGHTS = (
    *("*.gguf", "*.h5", "*.msgpack", "model.onnx*", "onnx/*", "openvino/*"),
    *("pytorch_model*.bin", "ggml*.bin", "consolidated*.pth", "original/consolidated*.pth"),
)
_CHECKPOINT_DEPTH = 8
_OTHER_FOLDER_DEPTH = 3  # It may be a home folder that was chosen by mistake.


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


def is_other_format(name: str) -> bool:
    """Says whether a checkpoint's file, named from its folder, only repeats what its safetensors hold."""
    return any(fnmatchcase(name, pattern) for pattern in _SAME_WEIGHTS)


def files_in_model_folder(folder: Path) -> list[Path]:
    """Returns what an engine may load. Hidden files, such as Git's, and other formats are left out."""
    if converted := ctranslate2_files_in(folder):
        return [folder / name for name in converted]
    is_checkpoint = os.path.isfile(folder / CONFIG)  # noqa: PTH113
    depths = range(1, 1 + (_CHECKPOINT_DEPTH if is_checkpoint else _OTHER_FOLDER_DEPTH))
    found = (path for depth in depths for path in folder.glob("/".join(["[!.]*"] * depth)))
    files = sorted(filter(os.path.isfile, found))
    if not is_checkpoint and any(path.suffix in _ONE_FILE_FORMATS for path in files):
        return [path for path in files if path.name.removesuffix(".json").endswith(_ONE_FILE_FORMATS)]
    return [path for path in files if not is_other_format(path.relative_to(folder).as_posix())]
