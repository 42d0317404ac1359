"""Which files of a checkpoint go into a deployment's copy, and to a device."""

import pytest

from edge_tuner.models.copies import copy_model
from edge_tuner.models.formats import files_in_model_folder
from edge_tuner.storage.profiles import bundled_models
from tests.support.builders import TEXT, write_tree

NEEDED = {
    *("config.json", "model.safetensors", "tokenizer.model", "modeling_own.py"),
    *("codec.pth", "speaker.onnx", "voices/anna.bin", "vocoder/pytorch_model.bin", "a/b/c/d/lexicon.txt"),
}
SAME_WEIGHTS = {
    *("pytorch_model-00001-of-00002.bin", "tf_model.h5", "flax_model.msgpack", "model.onnx"),
    *("onnx/decoder.onnx_data", "original/consolidated.00.pth", "q4/model.gguf"),
}
HIDDEN = {".gitattributes"}


@pytest.fixture
def checkpoint(tmp_path):
    write_tree(tmp_path / "source", dict.fromkeys(NEEDED | SAME_WEIGHTS | HIDDEN, "{}"))
    return tmp_path / "source"


def names(paths, folder):
    return {path.relative_to(folder).as_posix() for path in paths if path.is_file()}


def test_a_deployments_copy_lacks_only_the_same_weights_in_other_formats(checkpoint, tmp_path):
    copy_model(bundled_models()[TEXT], checkpoint, "", copy := tmp_path / "copy")
    assert names(copy.rglob("*"), copy) == NEEDED | HIDDEN | {"copied.json"}


def test_a_device_is_not_sent_hidden_files_either(checkpoint):
    assert names(files_in_model_folder(checkpoint), checkpoint) == NEEDED
