"""Which of a repository's GGUF files are models."""

import pytest

from edge_tuner.models.folder import read_folder
from edge_tuner.models.gguf.profile import models_among
from edge_tuner.schema.errors import BadInputError


@pytest.mark.parametrize(
    "name",
    [
        "mmproj-F16.gguf",
        "Model-MMPROJ-f16.gguf",
        "Model-imatrix.gguf",
        "imatrix_unsloth.gguf",
        "mtp-Model.gguf",
        "MTP/mtp-Model-Q8_0.gguf",
        "eagle3-Model-Q8_0.gguf",
    ],
)
def test_what_lies_beside_a_model_is_not_offered_as_one(name):
    assert models_among({name: 1, "Model-Q4_K_M.gguf": 9}) == {"Model-Q4_K_M.gguf": 9}


@pytest.mark.parametrize(
    "name", ["Model-MTP-Q4_K_M.gguf", "Model-Q4_K_M-imatrix.gguf", "imatrix/Model-IQ2_M.gguf", "model.gguf"]
)
def test_a_model_may_mention_how_it_was_made(name):
    assert models_among({name: 9}) == {name: 9}


def test_a_folder_that_changes_while_it_is_read_gets_a_clear_error(tmp_path, monkeypatch):
    def glob(folder, _pattern):
        raise FileNotFoundError(2, "No such file or directory", str(folder / "gone"))

    monkeypatch.setattr(type(tmp_path), "glob", glob)
    with pytest.raises(BadInputError, match=r"cannot be read .*gone: No such file"):
        read_folder(tmp_path)
