"""The script with which an export's containers fetch their model, and the conversion that may follow."""

import importlib.util
import json
import sys

import pytest

from edge_tuner.models.hub.repository import HubCheckpoint
from edge_tuner.models.speech.convert_folder import convert_folder
from edge_tuner.storage.places import bundled
from tests.support.builders import write_checkpoint, write_safetensors
from tests.support.hub import COMMIT, TOKEN, SearchableHub, searchable_hub
from tests.support.speech_models import write_whisper

__all__ = ["searchable_hub"]

MODEL = "acme/tiny"
FILE = "Q4/tiny #1.gguf"


@pytest.fixture
def script(monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)  # Bytecode would count as a bundled file.
    spec = importlib.util.spec_from_file_location("fetch_model", bundled("resources/fetch_model.py"))
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.PAUSES_S = (0, 0)
    return module


@pytest.fixture
def into(tmp_path):
    return tmp_path / "volume"


@pytest.fixture
def fetch(script, searchable_hub, into):
    """Runs the script, and returns the names of the model's files that are then there."""

    def run(*options):
        script.main([f"--repository={MODEL}", f"--revision={COMMIT}", f"--into={into}", *options])
        return {str(path.relative_to(into)) for path in into.rglob("[!.]*") if path.is_file()}

    return run


def publish(hub, **facts):
    path = hub.publish(MODEL, **facts) / FILE
    path.parent.mkdir()
    path.write_bytes(bytes(range(256)) * 40)
    return path


def test_only_the_named_files_are_fetched_at_the_revision_and_only_once(searchable_hub, fetch, into):
    published = publish(searchable_hub)
    published.with_name("another.gguf").write_text("another")
    searchable_hub.files_a_page = 1
    assert fetch(f"--file={FILE}") == {FILE}
    assert (into / FILE).read_bytes() == published.read_bytes()
    assert all(f"/{COMMIT}" in asked.path for asked in searchable_hub.asked)
    searchable_hub.asked.clear()
    assert (fetch(f"--file={FILE}"), searchable_hub.asked) == ({FILE}, [])


@pytest.mark.parametrize("layout", ["single", "sharded", "two stages"])
def test_of_a_checkpoint_it_takes_what_edge_tuner_itself_would(searchable_hub, fetch, layout):
    folder = write_checkpoint(searchable_hub.publish(MODEL))
    for name in ("consolidated.safetensors", "onnx/model.safetensors"):
        write_safetensors(folder / name, weight=("BF16", [2, 2]))
    (folder / "pytorch_model.bin").write_text("the same weights")
    (folder / "empty.txt").touch()
    options = ["--folder=."]
    if layout == "sharded":
        (folder / "model.safetensors").rename(folder / "part-1.safetensors")
        (folder / "model.safetensors.index.json").write_text(
            json.dumps({"weight_map": {"w": "part-1.safetensors"}})
        )
    elif layout == "two stages":
        (folder / "config.json").write_text('{"model_type": "qwen3_tts"}')
        write_checkpoint(folder / "speech_tokenizer")
        options.append("--folder=speech_tokenizer")
    assert fetch(*options) == set(HubCheckpoint(MODEL).files_to_serve())


@pytest.mark.parametrize("honours_ranges", [True, False])
def test_a_download_that_is_cut_goes_on_where_it_stopped(searchable_hub, fetch, into, honours_ranges):
    data = publish(searchable_hub).read_bytes()
    searchable_hub.honours_ranges = honours_ranges

    def cut_once(handler):
        if "/resolve/" not in handler.path:
            return False
        searchable_hub.interference = lambda _: (into / FILE).exists()  # It has no name until it is whole.
        handler.reply(200, data[:4000], Content_Length=len(data))
        handler.close_connection = True
        return True

    searchable_hub.interference = cut_once
    assert fetch(f"--file={FILE}") == {FILE}
    assert (into / FILE).read_bytes() == data
    assert searchable_hub.asked[-1].start == (4000 if honours_ranges else 0)


def test_a_damaged_download_is_thrown_away(searchable_hub, fetch, into):
    publish(searchable_hub)
    (into / FILE).parent.mkdir(parents=True)
    (into / f"{FILE}.partial").write_text("other bytes")
    with pytest.raises(SystemExit, match="does not match its published hash"):
        fetch(f"--file={FILE}")
    assert fetch(f"--file={FILE}") == {FILE}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_gated_model_takes_a_token_from_a_file(searchable_hub, fetch, tmp_path, encoding):
    publish(searchable_hub, gated=True)
    token_file = tmp_path / "token"
    options = (f"--file={FILE}", f"--token-file={token_file}")
    with pytest.raises(SystemExit, match="give a token as the secret hf-token"):
        fetch(*options)
    token_file.write_text("hf_revoked")
    with pytest.raises(SystemExit, match="check the token"):
        fetch(*options)
    token_file.write_text(f"{TOKEN}\r\n", encoding=encoding)
    assert fetch(*options) == {FILE}


def test_the_token_does_not_follow_a_file_to_another_server(searchable_hub, fetch, tmp_path):
    publish(searchable_hub)
    (tmp_path / "token").write_text(TOKEN)
    given = []
    with SearchableHub(tmp_path / "storage") as storage:
        publish(storage)
        storage.interference = lambda handler: given.append(handler.headers.get("Authorization"))

        def redirect(handler):
            if is_file := "/resolve/" in handler.path:
                handler.reply(302, Location=storage.url + handler.path)
            return is_file

        searchable_hub.interference = redirect
        assert fetch(f"--file={FILE}", f"--token-file={tmp_path / 'token'}") == {FILE}
    assert given == [None]


def test_a_missing_file_or_a_failing_hub_is_named(searchable_hub, fetch):
    publish(searchable_hub)
    with pytest.raises(SystemExit, match=r"acme/tiny has no file gone\.gguf"):
        fetch("--file=gone.gguf")
    searchable_hub.interference = lambda handler: handler.reply(503) or True
    with pytest.raises(SystemExit, match="cannot be fetched: HTTP Error 503"):
        fetch(f"--file={FILE}")
    searchable_hub.interference = lambda handler: handler.reply(200, b"<p>Log in to this network</p>") or True
    with pytest.raises(SystemExit, match="does not answer as Hugging Face does"):
        fetch(f"--file={FILE}")


def test_whisper_is_converted_again_only_when_its_files_change(tmp_path):
    source = write_whisper(tmp_path / "whisper")
    weights = tmp_path / "converted/model.bin"
    convert_folder(source, weights.parent)
    weights.write_text("left alone")
    convert_folder(source, weights.parent)
    assert weights.read_text() == "left alone"
    write_whisper(source, dtype="F16")
    convert_folder(source, weights.parent)
    assert b"WhisperSpec" in weights.read_bytes()
