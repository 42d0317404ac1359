"""Converts a Whisper model from one folder into another. An export's containers run this module."""

import shutil
import sys
from pathlib import Path

from edge_tuner.models.speech.conversion import write_ctranslate2
from edge_tuner.models.speech.converted import converted_folder
from edge_tuner.models.speech.whisper import TOKENIZER, require_tokenizer
from edge_tuner.schema.errors import EdgeTunerError

_STAMP = ".converted-from"


def convert_folder(source: Path, target: Path) -> None:
    """Makes `target` appear once it is whole. It does nothing while the source's files stay as they were."""
    require_tokenizer((source / TOKENIZER).is_file(), str(source))
    state = converted_folder(source).name
    if (target / _STAMP).is_file() and (target / _STAMP).read_text(encoding="utf-8") == state:
        return
    partial = target.with_name(f"{target.name}.partial")
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir(parents=True)
    write_ctranslate2(source, partial, "Converting", lambda _: None)
    (partial / _STAMP).write_text(state, encoding="utf-8")
    shutil.rmtree(target, ignore_errors=True)
    partial.rename(target)


if __name__ == "__main__":
    try:
        convert_folder(*map(Path, sys.argv[1:]))
    except (EdgeTunerError, OSError) as error:
        sys.exit(f"The model cannot be converted: {error}")
