"""Downloads from a repository whose main branch has moved on since a revision was pinned or cached."""

import hashlib
import json
import logging
from types import SimpleNamespace
from urllib.parse import unquote, urlsplit

import pytest

from edge_tuner.engines.downloader import DownloadRequest, run_downloader
from edge_tuner.models.hub.cache import cached_ggufs, cached_snapshot
from edge_tuner.models.hub.download import _bar_class
from edge_tuner.schema.errors import BadInputError
from tests.support.builders import write_checkpoint, write_gguf
from tests.support.gateway import export
from tests.support.processes import cli, write_fake_vllm
from tests.support.servers import _Server

OLD = "0" * 40
NEW = "f" * 40


class Repository(_Server):
    """Serves `acme/tiny`, with a folder for each commit."""

    def __init__(self, commits):
        super().__init__()
        self.commits = commits
        self.main = OLD

    def handle(self, handler):
        path = unquote(urlsplit(handler.path).path)
        marker = "/tree/" if "/tree/" in path else "/resolve/"
        revision, _, name = path.partition(marker)[2].partition("/")
        commit = self.main if revision == "main" else revision
        if commit not in self.commits:
            return handler.reply(404, X_Error_Code="RevisionNotFound")
        files = {file.name: file.read_bytes() for file in self.commits[commit].iterdir()}
        if marker == "/tree/":
            listed = [{"type": "file", "path": name, "size": len(files[name]), "oid": "0"} for name in files]
            return handler.reply(200, listed)
        if name not in files:
            return handler.reply(404, X_Error_Code="EntryNotFound", X_Repo_Commit=commit)
        content = files[name]
        headers = {"X_Repo_Commit": commit, "ETag": f'"{hashlib.sha256(content).hexdigest()}"'}
        if wanted := handler.headers.get("Range"):
            start, end = wanted.removeprefix("bytes=").split("-")
            part = content[int(start) : int(end or len(content)) + 1]
            return handler.reply(206, part, Content_Length=len(part), **headers)
        return handler.reply(200, content, Content_Length=len(content), **headers)


@pytest.fixture
def repository(tmp_path, monkeypatch, home):
    """The new commit has renamed the weights and the GGUF file, and has one more file."""
    old = write_checkpoint(tmp_path / "old")
    write_gguf(old / "first.gguf")
    new = write_checkpoint(tmp_path / "new")
    write_gguf(new / "second.gguf")
    (new / "model.safetensors").rename(new / "model-00001-of-00001.safetensors")
    index = {"weight_map": {"weight": "model-00001-of-00001.safetensors"}}
    (new / "model.safetensors.index.json").write_text(json.dumps(index))
    with Repository({OLD: old, NEW: new}) as repository:
        monkeypatch.delenv("HF_HUB_OFFLINE")
        monkeypatch.setenv("HF_ENDPOINT", repository.url)
        yield repository


def download(**wanted):
    run_downloader(DownloadRequest(hub_id="acme/tiny", **wanted), lambda _: None, lambda: False)


def test_a_deployment_is_prepared_with_the_files_of_its_own_revision(repository, tmp_path, monkeypatch):
    monkeypatch.setenv("EDGE_TUNER_VLLM", str(write_fake_vllm(tmp_path)))
    folder = export(tmp_path / "d", "--model", "acme/tiny", "--engine", "vllm")
    repository.main = NEW
    cli("serve", folder, "--prepare")
    prepared = sorted(path.name for path in (folder / "prepared/model").iterdir())
    assert prepared == ["config.json", "copied.json", "model.safetensors", "tokenizer.json"]


def test_a_gguf_file_that_main_no_longer_has_is_fetched_from_its_revision(repository):
    repository.main = NEW
    download(file="first.gguf", revision=OLD)
    assert list(cached_ggufs("acme/tiny", OLD)) == ["first.gguf"]


def test_a_revision_that_the_repository_lacks_is_named_as_the_cause(repository):
    with pytest.raises(BadInputError, match="does not have the pinned revision"):
        download(file="first.gguf", revision="1" * 40)


def test_a_model_is_not_pinned_to_an_older_commit_that_another_file_left_in_the_cache(repository, tmp_path):
    download(file="first.gguf")
    repository.main = NEW
    folder = export(tmp_path / "d", "--model", "acme/tiny:second.gguf", "--engine", "llamacpp")
    assert f"revision: {NEW}" in (folder / "deployment.yaml").read_text()


def test_a_download_is_whole_although_the_cache_held_part_of_an_older_commit(repository):
    download()
    (cached_snapshot("acme/tiny") / "tokenizer.json").unlink()
    repository.commits[NEW] = repository.commits[OLD]
    repository.main = NEW
    download()
    assert cached_snapshot("acme/tiny").name == NEW


def test_the_two_bars_of_a_xet_transfer_give_one_progress_that_never_goes_back():
    xet = pytest.importorskip("huggingface_hub.utils._xet_progress_reporting")
    if not hasattr(xet, "XetDownloadProgressReporter"):
        pytest.skip("this release of the Hub's library makes one bar")
    reported = []
    bars = xet.XetDownloadProgressReporter(
        reconstruction_desc="", total=100, log_level=logging.INFO, tqdm_class=_bar_class(reported.append)
    )
    with bars:
        for received, written in ((50, 0), (50, 20), (100, 50), (100, 100)):
            bars.update_progress(
                SimpleNamespace(
                    total_bytes=100,
                    total_bytes_completed=written,
                    total_transfer_bytes_completed=received,
                    total_bytes_completion_rate=1.0,
                    total_transfer_bytes_completion_rate=1.0,
                )
            )
    assert reported == [50, 50, 50, 100, 100]
