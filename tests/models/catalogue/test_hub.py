"""The catalogue against a local Hugging Face: its downloads, and the script that refreshes it."""

import hashlib
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from msgspec.structs import replace

from edge_tuner.engines.downloader import DownloadRequest, run_downloader
from edge_tuner.models.catalogue.profiles import file_profile
from edge_tuner.models.gguf.profile import read_gguf_file
from edge_tuner.models.resolve import resolve_model
from edge_tuner.schema.errors import EdgeTunerError
from edge_tuner.storage.catalogue.files import catalogue_folder, read_catalogue_model
from tests.support.builders import write_gguf
from tests.support.gguf_models import Described, qwen3, write_sparse
from tests.support.publisher import Publisher

SCRIPT = Path(__file__).parents[3] / "scripts/refresh_catalogue.py"
HUB_ID = "Qwen/Qwen3-8B-GGUF"


@pytest.fixture
def hub(monkeypatch):
    with Publisher() as hub:
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        monkeypatch.delenv("HF_HUB_OFFLINE")
        yield hub


@pytest.fixture
def published(tmp_path):
    (tmp_path / "published").mkdir()
    return tmp_path / "published"


@pytest.fixture
def catalogue(tmp_path):
    (tmp_path / "catalogue").mkdir()
    return tmp_path / "catalogue"


def in_q8_0(described):
    tensors = {
        name: ("F32" if tensor_type == "F32" else "Q8_0", shape)
        for name, (tensor_type, shape) in described.tensors.items()
    }
    return Described(described.metadata | {"general.file_type": 7}, tensors, described.vocabulary)


def download(model):
    run_downloader(DownloadRequest(hub_id=model.hub_id, file=model.file), lambda _: None, lambda: False)


def refresh(catalogue, *arguments, status=0):
    command = [sys.executable, SCRIPT, "--folder", catalogue, *arguments]
    done = subprocess.run(command, capture_output=True, text=True)
    assert "Traceback" not in done.stderr, done.stderr
    assert done.returncode == status, done.stderr
    return done.stdout + done.stderr


def test_an_entry_asks_nothing_until_it_is_downloaded_and_then_its_real_header_wins(hub, published):
    real = write_sparse(published / "Qwen3-8B-Q4_K_M.gguf", qwen3())
    hub.model(HUB_ID, published)
    catalogued = resolve_model(f"{HUB_ID}:Q4_K_M")
    assert resolve_model(HUB_ID) == catalogued
    assert (catalogued.layer_count, hub.asked) == (36, [])

    download(catalogued)
    for name in (f"{HUB_ID}:Q4_K_M", HUB_ID, catalogued.location, "qwen3 8b"):
        model = resolve_model(name)
        assert (model.layer_count, model.file_bytes) == (4, real.stat().st_size)
        assert model.source == "Read from the file's own header."
    assert resolve_model(f"{HUB_ID}:Q8_0").layer_count == 36


def test_a_file_that_the_catalogue_lacks_is_read_from_the_hub(hub, published):
    write_sparse(published / "Qwen3-8B-Q5_0.gguf", qwen3())
    hub.model(HUB_ID, published)
    assert resolve_model(f"{HUB_ID}:Q5_0").layer_count == 4


def test_a_file_that_was_renamed_since_is_refused_with_a_name_that_works(hub, published):
    write_sparse(published / "qwen3-8b.q4_k_m.gguf", qwen3())
    hub.model(HUB_ID, published)
    with pytest.raises(EdgeTunerError, match=r"has no file Qwen3-8B-Q4_K_M\.gguf") as refusal:
        download(resolve_model("qwen3 8b"))
    assert resolve_model(str(refusal.value).split()[-1]).layer_count == 4


def test_a_refresh_gives_the_profiles_of_the_real_files_from_their_headers_alone(hub, published, catalogue):
    described = qwen3(12, experts=4)
    write_sparse(published / "Qwen3-8B-Q4_K_M.gguf", described)
    write_sparse(published / "Qwen3-8B-Q8_0.gguf", in_q8_0(described))
    write_sparse(published / "Qwen3-8B-Q6_K.gguf", qwen3(11, experts=4))
    write_sparse(published / "Qwen3-8B-Q2_K.gguf", described)
    hub.model(HUB_ID, published)
    hub.faults[".gguf"] = "cut"  # It sends only the first half of each file.
    path = Path(shutil.copy(catalogue_folder() / "qwen3-8b.json", catalogue))

    said = refresh(catalogue)
    assert "Qwen3-8B-Q6_K.gguf is left out" in said
    assert "qwen3-8b: changed (Q4_K_M, Q8_0)" in said
    model = read_catalogue_model(path)
    assert (model.title, model.original_id, model.is_derived) == ("Qwen3 8B", "Qwen/Qwen3-8B", False)
    for file in model.files:
        real = read_gguf_file(published / file.name)
        profile = file_profile(model, file)
        assert named_sizes_of(profile) == named_sizes_of(real)
        assert replace(profile, tensors=(), hub_id="", source="") == replace(
            real, tensors=(), folder="", source=""
        )
        assert file.sha256 == hashlib.sha256((published / file.name).read_bytes()).hexdigest()


def named_sizes_of(model):
    return {
        (group.name, layer, group.stored_bytes) for group in model.tensors for layer in group.layers or [-1]
    }


def test_a_model_that_cannot_be_read_stays_as_it_was_and_the_others_are_refreshed(hub, published, catalogue):
    write_sparse(published / "Qwen3-8B-Q4_K_M.gguf", qwen3())
    hub.model(HUB_ID, published)
    (published / "Qwen3-8B-Q4_K_M.gguf").write_bytes(b"GGUF\3\0\0\0")
    hub.model("Qwen/Qwen3-4B-GGUF", published)
    for name in ("qwen3-14b", "qwen3-4b", "qwen3-8b"):
        shutil.copy(catalogue_folder() / f"{name}.json", catalogue)
    (catalogue / "broken.json").write_text("{")

    said = refresh(catalogue, status=1)
    assert "Qwen/Qwen3-14B-GGUF" in said
    assert "damaged or cut off" in said
    assert "broken.json is not a model of the catalogue" in said
    assert "qwen3-8b: changed (Q4_K_M)" in said
    for name in ("qwen3-14b.json", "qwen3-4b.json"):
        assert (catalogue / name).read_bytes() == (catalogue_folder() / name).read_bytes()


def test_a_split_model_is_added_once_and_a_second_reading_changes_nothing(hub, published, catalogue):
    write_gguf(published / "tiny-Q4_K_M.gguf", split_max_tensors=1)
    hub.model("acme/tiny-GGUF", published)
    addition = ("--add", "Tiny 1.5B", "acme/tiny", "acme/tiny-GGUF")

    assert "tiny-1.5b: added (Q4_K_M)" in refresh(catalogue, *addition)
    (file,) = read_catalogue_model(catalogue / "tiny-1.5b.json").files
    assert (file.name, file.sha256) == ("tiny-Q4_K_M-00001-of-00002.gguf", "")
    assert file.size_bytes == sum(path.stat().st_size for path in published.iterdir())
    assert "already has" in refresh(catalogue, *addition, status=1)
    assert "tiny-1.5b: unchanged" in refresh(catalogue, "tiny-1.5b")
