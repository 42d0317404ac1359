"""A download that was stopped goes on where it stopped, into the cache and into the private folder alike."""

import asyncio
import random
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest

from edge_tuner.engines.downloader import DownloadRequest, run_downloader
from edge_tuner.engines.installing.client import install_source, survey_source
from edge_tuner.engines.installing.table import STARTERS
from edge_tuner.hardware.probe import probe
from edge_tuner.installers import store
from edge_tuner.models.hub.cache import cached_ggufs
from edge_tuner.schema.errors import BadInputError, CancelledError, EdgeTunerError
from edge_tuner.schema.plan.model import ModelProfile
from edge_tuner.schema.units import MIB
from edge_tuner.session.engines.weights import fetch_weights
from tests.support.processes import wait_for
from tests.support.publisher import GGUF, Publisher, publisher

__all__ = ["publisher"]

STARTER = STARTERS["llamacpp"]
CHUNK = 10 * MIB  # what the Hub's library writes at a time
WEIGHTS = random.Random(0).randbytes(2 * CHUNK + MIB)


@pytest.fixture(autouse=True)
def hub_home(publisher, tmp_path, monkeypatch):
    (folder := tmp_path / "large").mkdir()
    (folder / GGUF).write_bytes(WEIGHTS)
    publisher.model(STARTER.hub_id, folder)
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hub-home"))
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub-home/hub"))
    return tmp_path / "hub-home"


def into_cache(cancel, on_progress=lambda _: None):
    run_downloader(DownloadRequest(hub_id=STARTER.hub_id, file=GGUF), on_progress, cancel.is_set)
    return cached_ggufs(STARTER.hub_id)[GGUF][0]


def as_starter(cancel, on_progress=lambda _: None):
    device = probe()
    order = survey_source(STARTER, device, cancel.is_set)
    with store.changing():
        path = install_source(STARTER, device, order, store.new_folder("model"), on_progress, cancel.is_set)
        store.write_receipt("model", store.Receipt(title="", place=str(path), installed_at=0))
    return path


@pytest.fixture(params=[into_cache, as_starter])
def download(request):
    return request.param


def partial_sizes(tmp_path):
    partials = [*tmp_path.rglob("*.incomplete"), *store.private_folder().glob("*.partial/*")]
    return [path.stat().st_size for path in partials]


def cancel_midway(download, publisher, tmp_path):
    publisher.faults[GGUF] = "stalled"
    cancel = Event()
    with ThreadPoolExecutor() as pool:
        downloading = pool.submit(download, cancel)
        try:
            wait_for(lambda: partial_sizes(tmp_path) == [CHUNK])
        finally:
            cancel.set()
    assert isinstance(downloading.exception(), CancelledError)
    publisher.faults.clear()
    publisher.offsets.clear()


def test_a_cancelled_download_goes_on_where_it_stopped(download, publisher, tmp_path):
    cancel_midway(download, publisher, tmp_path)
    progress = []
    assert download(Event(), progress.append).read_bytes() == WEIGHTS
    assert publisher.offsets == [(GGUF, CHUNK)]
    assert [progress[0].done_bytes, progress[-1].done_bytes] == [CHUNK, len(WEIGHTS)]
    assert partial_sizes(tmp_path) == []


def test_a_download_that_broke_off_goes_on_where_it_stopped(download, publisher):
    publisher.faults[GGUF] = "cut"
    with pytest.raises(EdgeTunerError, match=f"Cannot fetch {STARTER.hub_id} from Hugging Face"):
        download(Event())
    publisher.faults.clear()
    publisher.offsets.clear()
    assert download(Event()).read_bytes() == WEIGHTS
    assert publisher.offsets == [(GGUF, CHUNK)]


def test_a_download_resumes_through_a_redirect_which_gets_no_token(
    download, publisher, tmp_path, monkeypatch
):
    monkeypatch.setenv("HF_TOKEN", "s3cret")
    monkeypatch.delenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", raising=False)
    cancel_midway(download, publisher, tmp_path)
    with Publisher() as cdn:
        cdn.files = publisher.files
        publisher.redirects_to = cdn.url
        assert download(Event()).read_bytes() == WEIGHTS
    assert cdn.offsets == [(GGUF, CHUNK)]
    assert (publisher.keys, cdn.keys) == ({"Bearer s3cret"}, {None})


def test_a_server_that_ignores_ranges_still_gives_the_right_file(publisher, tmp_path):
    cancel_midway(into_cache, publisher, tmp_path)
    publisher.honours_ranges = False
    assert into_cache(Event()).read_bytes() == WEIGHTS


def test_a_file_that_does_not_match_its_hash_is_not_kept(download, publisher, tmp_path):
    publisher.faults[GGUF] = "altered"
    with pytest.raises(EdgeTunerError, match="does not match its published hash"):
        download(Event())
    assert partial_sizes(tmp_path) == []
    assert cached_ggufs(STARTER.hub_id) == {}


def test_a_starter_model_leaves_the_hugging_face_cache_alone(hub_home):
    assert as_starter(Event()).is_relative_to(store.private_folder())
    assert not hub_home.exists()


def test_offline_a_download_names_the_variable_that_forbids_it(download, publisher, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    with pytest.raises(EdgeTunerError, match="HF_HUB_OFFLINE is set"):
        download(Event())
    assert publisher.asked == []


def test_a_refused_download_is_still_bad_input_when_it_reaches_the_parent(publisher):
    publisher.faults[GGUF] = 403
    with pytest.raises(BadInputError, match="HTTP 403"):
        into_cache(Event())


def test_a_refused_download_fails_the_start_and_is_not_bad_input(publisher):
    publisher.faults[GGUF] = 403
    with pytest.raises(EdgeTunerError) as refusal:
        asyncio.run(
            fetch_weights(ModelProfile(name="gated", hub_id=STARTER.hub_id, file=GGUF), lambda _: None)
        )
    assert refusal.value.exit_status == 1
