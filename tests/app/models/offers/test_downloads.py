"""Downloads to a device, and deleting them."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from filelock import FileLock

from edge_tuner.app.models.offers.downloads import delete_named, delete_offer, download_offer, why_not_delete
from edge_tuner.app.models.offers.offline import named_offers, offline_offers
from edge_tuner.machine.local import LOCAL
from edge_tuner.machine.sending.parcels import model_parcel
from edge_tuner.machine.sending.sender import send
from edge_tuner.models.hub.cache import cache_folder, library_lock, repository_folder
from edge_tuner.models.speech.conversion import convert_whisper
from edge_tuner.models.speech.converted import converted_folder
from edge_tuner.schema.errors import BadInputError, CancelledError, EdgeTunerError
from edge_tuner.schema.models.offer import HUB_CACHE, SENT
from edge_tuner.schema.project.project import Project
from edge_tuner.schema.run.jobs import OpenJob
from edge_tuner.schema.units import MIB
from edge_tuner.worker.resident.model_reader import OffersApart
from tests.support.builders import CONFIG, write_checkpoint, write_gguf
from tests.support.hub import hub_cache_of, put_in_cache, searchable_hub, sha256_of, write_model
from tests.support.ollama_store import state_of, store_model
from tests.support.processes import cli, cli_json, wait_for
from tests.support.speech_models import write_voice, write_whisper

__all__ = ["searchable_hub"]

REPOSITORY = "acme/Tiny-GGUF"
FILE = "Tiny-Q4_K_M.gguf"
TINY = f"{REPOSITORY}:{FILE}"
CHUNK = 10 * MIB  # what the Hub's library writes at a time
CHAT_CONFIG = {**CONFIG, "architectures": ["LlamaForCausalLM"]}


@pytest.fixture
def hub(searchable_hub):
    searchable_hub.publish(REPOSITORY, FILE)
    return searchable_hub


@pytest.fixture
def online(request, hub, place):
    """A machine that can reach the Hub by itself."""
    if place.device.startswith("ssh:"):
        request.getfixturevalue("fake_ssh").environment.update(hub.variables())
    return place


def listed(machine, reference=TINY):
    return next((offer for offer in offline_offers(machine).offers if offer.reference == reference), None)


def download(machine, offer, on_progress=lambda _: None, cancelled=lambda: False):
    return download_offer(machine, offer, on_progress=on_progress, cancelled=cancelled)


def files_in(folder):
    return sorted(path.name for path in folder.rglob("*") if not path.is_dir() and ".locks" not in path.parts)


def stop_midway(hub, machine, cache):
    os.truncate(hub.siblings[REPOSITORY] / FILE, CHUNK + 2 * MIB)
    hub.stalls_after_bytes = CHUNK + MIB
    (offer,) = named_offers(machine, [TINY]).offers
    cancel = threading.Event()
    with ThreadPoolExecutor() as pool:
        downloading = pool.submit(download, machine, offer, cancelled=cancel.is_set)
        try:
            wait_for(lambda: [path.stat().st_size for path in cache.rglob("*.incomplete")] == [CHUNK])
            with pytest.raises(EdgeTunerError, match="is being downloaded"):
                delete_named(machine, TINY)
        finally:
            cancel.set()
    assert isinstance(downloading.exception(), CancelledError)
    hub.stalls_after_bytes = None
    hub.asked.clear()


def test_a_stopped_download_is_listed_goes_on_and_can_be_deleted(hub, online):
    machine = online.machine
    stop_midway(hub, machine, hub_cache_of(online))
    partial = listed(machine)
    assert (partial.on_device, partial.arrived_bytes, partial.is_named) == (False, CHUNK, False)
    reports = []

    whole = download(machine, partial, reports.append)

    assert [asked.start for asked in hub.fetched(FILE) if asked.sent_bytes > 1] == [CHUNK]
    done = [report.done_bytes for report in reports if report.total_bytes]
    assert (done[0], done[-1]) == (CHUNK, whole.size_bytes)
    assert whole == listed(machine)
    assert (whole.place, whole.arrived_bytes) == (HUB_CACHE, 0)
    assert whole.sha256 == sha256_of(hub.siblings[REPOSITORY] / FILE)
    assert delete_offer(machine, whole) == whole.size_bytes
    assert (listed(machine), list(hub_cache_of(online).glob("models--*"))) == (None, [])


def test_a_partial_download_can_be_deleted(hub):
    stop_midway(hub, LOCAL, cache_folder())
    assert {"reference": TINY, "label": "partly downloaded", "size_bytes": CHUNK} in cli_json("models")[
        "models"
    ]
    assert delete_offer(LOCAL, listed(LOCAL)) == CHUNK
    assert (listed(LOCAL), list(cache_folder().glob("models--*"))) == (None, [])


def test_a_device_with_no_internet_is_sent_the_model(hub, fake_ssh):
    fake_ssh.environment["HF_HUB_OFFLINE"] = "1"
    machine = fake_ssh.connect()
    reports = []
    whole = download(machine, named_offers(machine, [TINY]).offers[0], reports.append)
    assert any(report.step.startswith("Sending") for report in reports)
    assert (whole.place, machine.models.find(TINY).weights_here) == (HUB_CACHE, True)
    assert delete_offer(machine, whole) == whole.size_bytes
    assert (machine.files.sent(), files_in(fake_ssh.folder / "hub-cache")) == ([], [])
    assert listed(LOCAL).on_device


def test_when_neither_can_download_both_reasons_are_given(hub, fake_ssh):
    fake_ssh.environment["HF_HUB_OFFLINE"] = "1"
    (offer,) = named_offers(LOCAL, [TINY]).offers
    hub.facts[REPOSITORY]["gated"] = "auto"
    with pytest.raises(BadInputError, match=r"On .*board: .*HF_HUB_OFFLINE.*\nOn this computer: .* is gated"):
        download(fake_ssh.connect(), offer)


def test_a_file_of_this_computer_is_sent(fake_ssh, tmp_path):
    machine = fake_ssh.connect()
    # The two share a disk, so the device counts the file as this computer's only once it has been sent one.
    send(machine, model_parcel(write_model(tmp_path / FILE)))
    (offer,) = named_offers(machine, [str(write_model(tmp_path / FILE, vocabulary=3000))]).offers
    assert (offer.place, download(machine, offer).place) == ("", SENT)


def test_a_download_gives_way_to_a_job_that_measures(hub):
    job = OpenJob(id="1", kind="run", project=Project(), started="2026-01-01T00:00:00", runs=1)
    part = OffersApart(lambda: True, lambda: job)
    with pytest.raises(EdgeTunerError, match="busy with a run"):
        part.download(
            named_offers(LOCAL, [TINY]).offers[0], on_progress=lambda _: None, cancelled=lambda: False
        )
    assert part.on_device().offers == ()


def test_deleting_takes_only_that_models_blobs(tmp_path):
    folder = write_checkpoint(tmp_path / "published", CHAT_CONFIG)
    twin = write_model(folder / FILE)
    (folder / "twin.gguf").write_bytes(twin.read_bytes())
    write_gguf(folder / "Split-Q8_0.gguf", split_max_tensors=1)
    voice = write_voice(folder / "voices/ann.onnx")
    put_in_cache(cache_folder(), REPOSITORY, folder, "b" * 40)
    snapshot = put_in_cache(cache_folder(), REPOSITORY, folder)
    blobs = repository_folder(REPOSITORY) / "blobs"
    (blobs / f"{'0' * 64}.incomplete").write_bytes(b"of another file")
    before = set(files_in(blobs))

    assert delete_named(LOCAL, TINY) == 0
    assert (snapshot / "twin.gguf").read_bytes() == twin.read_bytes()
    parts = list(folder.glob("Split-*"))
    assert delete_named(LOCAL, f"{REPOSITORY}:{min(parts).name}") == sum(
        part.stat().st_size for part in parts
    )
    delete_named(LOCAL, f"{REPOSITORY}:voices/ann.onnx")

    gone = [*parts, voice, voice.with_name("ann.onnx.json")]
    assert before - set(files_in(blobs)) == set(map(sha256_of, gone))
    assert files_in(snapshot) == files_in(snapshot.with_name("b" * 40))
    assert files_in(snapshot) == ["config.json", "model.safetensors", "tokenizer.json", "twin.gguf"]
    delete_named(LOCAL, REPOSITORY)
    assert files_in(snapshot) == ["twin.gguf"]


def test_other_weights_keep_the_config_that_they_share(tmp_path):
    older = write_checkpoint(tmp_path / "older", CHAT_CONFIG)
    os.truncate(older / "model.safetensors", MIB)
    newer = write_checkpoint(tmp_path / "newer", CHAT_CONFIG)
    (newer / "pytorch_model.bin").write_bytes(b"another program's")
    older_snapshot = put_in_cache(cache_folder(), "acme/Tiny", older, "b" * 40)
    snapshot = put_in_cache(cache_folder(), "acme/Tiny", newer)
    delete_named(LOCAL, "acme/Tiny")
    assert files_in(snapshot) == ["config.json", "pytorch_model.bin", "tokenizer.json"]
    assert listed(LOCAL, str(older_snapshot)).on_device
    assert delete_named(LOCAL, str(older_snapshot)) == MIB
    assert (snapshot / "config.json").is_file()


def test_deleting_whisper_takes_its_conversion_too(tmp_path):
    write_whisper(tmp_path / "ears")
    snapshot = put_in_cache(cache_folder(), "openai/whisper-tiny", tmp_path / "ears")
    convert_whisper(snapshot, "ears", lambda _: None)
    converted = converted_folder(snapshot)
    assert "converted from openai/whisper-tiny" in why_not_delete(listed(LOCAL, "whisper-tiny"))
    delete_named(LOCAL, "openai/whisper-tiny")
    assert (converted.exists(), listed(LOCAL, "whisper-tiny").on_device) == (False, False)


def test_a_blob_in_the_shared_store_goes_with_its_last_user(tmp_path):
    shared_blobs = pytest.importorskip("huggingface_hub.utils._shared_blobs")
    model = write_model(tmp_path / "published" / FILE)
    for hub_id in (REPOSITORY, "acme/mirror"):
        put_in_cache(cache_folder(), hub_id, model.parent)
        shared_blobs.publish_blob_to_shared_store(
            blob_path=str(repository_folder(hub_id) / "blobs" / sha256_of(model)),
            xet_hash="c" * 64,
            cache_dir=cache_folder(),
            expected_size=model.stat().st_size,
        )
    assert listed(LOCAL).sha256 == sha256_of(model)
    assert delete_named(LOCAL, TINY) == 0
    assert delete_named(LOCAL, f"acme/mirror:{FILE}") == model.stat().st_size


def test_a_damaged_download_can_be_deleted_by_name(tmp_path):
    os.truncate(write_model(tmp_path / "published" / FILE), 100_000)
    put_in_cache(cache_folder(), REPOSITORY, tmp_path / "published")
    assert delete_named(LOCAL, TINY) == 100_000


def test_a_download_replaces_a_damaged_file(hub):
    (offer,) = named_offers(LOCAL, [TINY]).offers
    os.truncate(put_in_cache(cache_folder(), REPOSITORY, hub.siblings[REPOSITORY]) / FILE, 100_000)
    assert download(LOCAL, offer).size_bytes == listed(LOCAL).size_bytes == offer.size_bytes


def test_a_blob_that_another_program_is_fetching_is_left(tmp_path):
    model = write_model(tmp_path / "published" / FILE)
    put_in_cache(cache_folder(), REPOSITORY, model.parent)
    with (
        FileLock(library_lock(REPOSITORY, sha256_of(model))),
        pytest.raises(EdgeTunerError, match="Stop that"),
    ):
        delete_named(LOCAL, TINY)
    assert listed(LOCAL).on_device


def test_what_is_not_in_the_cache_is_never_deleted(tmp_path, monkeypatch):
    kept = tmp_path / "kept"
    monkeypatch.setenv("HOME", str(kept))
    monkeypatch.setenv("OLLAMA_MODELS", str(kept / "ollama"))
    own = write_model(kept / "own" / FILE)
    studio = write_model(kept / ".lmstudio/models/acme/Tiny" / FILE)
    store_model(kept / "ollama", "registry.ollama.ai/library/tiny/1b", own)
    linked = put_in_cache(cache_folder(), "acme/linked", tmp_path / "nothing")
    linked.parent.mkdir()
    linked.symlink_to(own.parent)
    before = state_of(kept)
    reasons = {
        str(own): "your own files",
        str(studio): "belongs to LM Studio",
        "ollama:tiny:1b": "belongs to Ollama",
        f"acme/linked:{FILE}": "outside the Hugging Face cache",
        "qwen3-0.6b": "None of it is on the device",
    }
    for reference, reason in reasons.items():
        with pytest.raises(BadInputError, match=reason):
            delete_named(LOCAL, reference)
    for location in (str(own), f"acme/linked:../../../../kept/own/{FILE}"):
        with pytest.raises(BadInputError, match="leaves it alone"):
            LOCAL.offers.delete(location)
    assert state_of(kept) == before


def test_a_link_to_the_users_own_file_goes_and_the_file_stays(tmp_path):
    own = write_model(tmp_path / "own" / FILE)
    snapshot = put_in_cache(cache_folder(), REPOSITORY, tmp_path / "nothing")
    snapshot.mkdir(parents=True)
    (snapshot / FILE).symlink_to(own)
    assert (delete_named(LOCAL, TINY), own.is_file(), listed(LOCAL)) == (0, True, None)


def test_the_command_downloads_lists_and_deletes(hub):
    size_bytes = (hub.siblings[REPOSITORY] / FILE).stat().st_size
    typed = f"{REPOSITORY}:Q4_K_M"
    assert f"Use it with: --model {typed}" in cli("models", "--download", typed).stdout
    assert cli_json("models", "--download", typed) == {"model": typed, "size_bytes": size_bytes}
    assert {"reference": TINY, "label": "in the cache", "size_bytes": size_bytes} in cli_json("models")[
        "models"
    ]
    assert cli_json("models", "--delete", typed) == {"model": typed, "freed_bytes": size_bytes}
    assert "None of it is on the device" in cli("models", "--delete", typed, status=2).stderr
    assert "only one of" in cli("models", "--delete", typed, "--download", typed, status=2).stderr
