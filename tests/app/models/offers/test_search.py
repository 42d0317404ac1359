"""Searches of a Hub on loopback."""

import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from edge_tuner.app.models.offers.search import search_hub
from edge_tuner.machine.local import LOCAL
from edge_tuner.models.hub.cache import cache_folder
from edge_tuner.models.hub.search import listing
from edge_tuner.models.speech.conversion import convert_whisper
from edge_tuner.models.speech.converted import converted_folder
from edge_tuner.schema.errors import CancelledError
from edge_tuner.schema.models.hub_search import HubQuery, Obstacle
from edge_tuner.schema.units import KIB
from tests.support.builders import CONFIG, write_checkpoint, write_gguf
from tests.support.hub import TOKEN, SearchableHub, searchable_hub, sha256_of, write_model
from tests.support.processes import wait_for
from tests.support.speech_models import write_voice, write_whisper

__all__ = ["searchable_hub"]

TINY = "acme/Tiny-GGUF:Tiny-Q4_K_M.gguf"


@pytest.fixture
def hub(searchable_hub):
    searchable_hub.publish("acme/Tiny-GGUF", "Tiny-Q4_K_M.gguf")
    return searchable_hub


def search(text, machine=LOCAL, **query):
    return search_hub(machine, HubQuery(text, **query))


def references(result):
    return [offer.reference for offer in result.offers]


def refusing(hub, part_of_path, status, **headers):
    def refuse(handler):
        if part_of_path in handler.path:
            handler.reply(status, **headers)
        return part_of_path in handler.path

    hub.interference = refuse


def test_a_result_is_what_a_project_would_read_and_nothing_is_downloaded(hub):
    write_checkpoint(hub.publish("acme/Tiny"), {**CONFIG, "architectures": ["LlamaForCausalLM"]})
    write_gguf(hub.publish("acme/Tiny-split") / "split-Q8_0.gguf", split_max_tensors=1)
    result = search("tiny")
    assert references(result) == [TINY, "acme/Tiny-split:split-Q8_0-00001-of-00002.gguf", "acme/Tiny"]
    assert (result.trouble, result.next_page, cache_folder().exists()) == (None, "", False)
    for name in ("Tiny-Q4_K_M.gguf", "model.safetensors"):
        assert [asked.sent_bytes for asked in hub.fetched(name)] == [64 * KIB]
    assert [offer.sha256 for offer in result.offers] == [
        sha256_of(hub.folder / TINY.replace(":", "/")),
        "",
        "",
    ]
    for offer in result.offers:
        assert offer.model == LOCAL.models.find(offer.reference).model


def test_a_vocabulary_is_fetched_once_for_all_quantizations(hub):
    folder = hub.publish("acme/Wordy-GGUF")
    for quantization in ("Q4_K_M", "Q8_0"):
        write_model(folder / f"Wordy-{quantization}.gguf", vocabulary=30_000)
    result = search("wordy")
    first, second = (hub.fetched(f"Wordy-{quantization}.gguf") for quantization in ("Q4_K_M", "Q8_0"))
    assert sum(asked.sent_bytes for asked in first) > 600 * KIB
    assert [asked.sent_bytes for asked in second] == [64 * KIB] * 2
    for offer in result.offers:
        assert offer.model == LOCAL.models.find(offer.reference).model


def test_a_vocabulary_that_only_begins_alike_is_read_whole(hub):
    folder = hub.publish("acme/Wordy-GGUF")
    write_model(folder / "Wordy-Q4_K_M.gguf")
    other = write_model(folder / "Wordy-Q8_0.gguf")
    token = b"\x08\0\0\0\0\0\0\0" + "▁w1500".encode()
    other.write_bytes(other.read_bytes().replace(token, b"\x28" + token[1:] + b"x" * 32))
    offers = search("wordy").offers
    assert [offer.model for offer in offers] == [LOCAL.models.find(offer.reference).model for offer in offers]
    assert len({offer.size_bytes for offer in offers}) == 2


def test_a_server_that_ignores_ranges_gives_the_same_models(hub):
    write_model(hub.publish("acme/Wordy-GGUF") / "Wordy-Q4_K_M.gguf", vocabulary=10_000)
    hub.honours_ranges = False
    (offer,) = search("wordy").offers
    assert offer.model == LOCAL.models.find(offer.reference).model


@pytest.mark.parametrize(
    ("text", "quantizations"),
    [
        ("many", "Q3_K_M Q4_K_M Q6_K Q8_0"),
        ("  MANY   q2 ", "Q2_K"),
        ("Many-Q5_K_M.gguf", "Q5_K_M"),
        ("acme/Many-GGUF:q8_0", "Q8_0"),
        ("acme/Many-GGUF", "Q2_K Q3_K_M Q4_K_M Q5_K_M Q6_K Q8_0"),
        ("https://huggingface.co/acme/Many-GGUF/tree/main", "Q2_K Q3_K_M Q4_K_M Q5_K_M Q6_K Q8_0"),
        ("acme/Man", "Q3_K_M Q4_K_M Q6_K Q8_0"),
    ],
)
def test_the_text_picks_the_quantizations(hub, text, quantizations):
    names = ("Q2_K", "Q3_K_M", "Q4_K_M", "Q5_K_M", "Q6_K", "Q8_0")
    hub.publish("acme/Many-GGUF", "mmproj-Q8_0.gguf", *(f"Many-{name}.gguf" for name in names))
    hub.files_a_page = 3
    assert sorted(offer.quantization for offer in search(text).offers) == quantizations.split()


def test_pages_follow_the_link_header_to_the_end(hub):
    for number in range(8):
        hub.publish(f"acme/Tiny{number}-GGUF", "Tiny-Q4_K_M.gguf")
    first = search("tiny")
    second = search("tiny", page=first.next_page)
    assert [offer.model.hub_id for offer in (*first.offers, *second.offers)] == list(hub.facts)
    assert (len(first.offers), second.next_page) == (6, "")


def test_a_page_that_could_not_be_listed_is_still_the_next(hub):
    hub.extra_headers = {"Link": f'<{hub.url}/api/models?search=more&limit=6>; rel="next"'}
    page = search("tiny").next_page
    refusing(hub, "search=more", 503)
    assert search("tiny", page=page).next_page == page != ""


def test_a_page_of_nothing_useful_is_passed_over_without_listing_its_files(hub):
    for number in range(6):
        hub.publish(f"acme/Other-embed{number}", "e.gguf", pipeline_tag="feature-extraction")
    hub.publish("acme/Other-chat", "chat.gguf", pipeline_tag="text-generation")
    assert references(search("other")) == ["acme/Other-chat:chat.gguf"]
    assert not any("embed" in asked.path for asked in hub.asked)


def test_a_link_to_another_server_is_followed_only_on_the_hub(hub, tmp_path):
    with SearchableHub(tmp_path) as other:
        hub.extra_headers = {"Link": f'<{other.url}/api/models?search=tiny&limit=6>; rel="next"'}
        assert references(search("tiny", page=search("tiny").next_page)) == [TINY]
    assert other.asked == []


def test_a_search_that_is_repeated_asks_nothing(hub):
    first = search("tiny")
    hub.asked.clear()
    assert (search("tiny"), hub.asked) == (first, [])
    assert search("tiny gguf") == first
    assert {asked.path for asked in hub.asked} == {"/api/models"}


def test_a_file_that_was_uploaded_anew_is_read_anew(hub, monkeypatch):
    search("tiny")
    write_model(hub.folder / TINY.replace(":", "/"), vocabulary=3000)
    monkeypatch.setattr(listing, "_FRESH_FOR_S", 0)
    assert search("tiny").offers[0].model.vocabulary_size == 3000


def test_offers_arrive_while_others_are_awaited_and_cancelling_waits_for_none(hub):
    hub.publish("acme/Tiny-slow", "slow.gguf")
    hub.interference = lambda handler: handler.path.endswith("slow.gguf") and hub.stall()
    arrived = []
    cancel = threading.Event()
    with ThreadPoolExecutor() as pool:
        searching = pool.submit(
            search_hub, LOCAL, HubQuery("tiny"), on_offers=arrived.extend, cancelled=cancel.is_set
        )
        try:
            wait_for(lambda: arrived and hub.stalling.is_set())
        finally:
            cancel.set()
    assert isinstance(searching.exception(), CancelledError)
    assert [offer.reference for offer in arrived] == [TINY]


def test_bad_files_and_repositories_spoil_no_others(hub):
    folder = hub.publish("acme/Tiny-bad", "cut-Q4_K_M.gguf", "fine-Q8_0.gguf", "a space-Q6_K.gguf")
    (folder / "cut-Q4_K_M.gguf").write_bytes((folder / "cut-Q4_K_M.gguf").read_bytes()[:100_000])
    write_model(folder / "embedder.gguf", **{"qwen3.pooling_type": 3})
    hub.publish("acme/Tiny-gone", "gone.gguf")
    write_checkpoint(hub.publish("acme/Tiny-json")).joinpath("config.json").write_text("{")
    refusing(hub, "Tiny-gone", 500)
    result = search("tiny")
    assert (references(result), result.trouble) == ([TINY, "acme/Tiny-bad:fine-Q8_0.gguf"], None)
    reasons = [skipped.reason for skipped in result.skipped]
    for reason, expected in zip(
        reasons, ("a space", "cut off", "not a model", "HTTP 500", "line 1"), strict=True
    ):
        assert expected in reason


@pytest.mark.parametrize(("token", "file_requests"), [("", 0), ("hf_other", 1)])
def test_a_gated_model_says_how_to_get_it(hub, monkeypatch, token, file_requests):
    monkeypatch.setenv("HF_TOKEN", token)
    hub.publish("acme/Tiny-gated", "g-Q4_K_M.gguf", "g-Q8_0.gguf", gated="manual")
    result = search("tiny")
    (skipped,) = result.skipped
    assert (references(result), skipped.reference, skipped.gated) == ([TINY], "acme/Tiny-gated", True)
    assert "Accept its licence at huggingface.co/acme/Tiny-gated" in skipped.reason
    assert sum("gated/resolve" in asked.path for asked in hub.asked) == file_requests


def test_a_gated_model_is_offered_to_one_who_has_access(hub, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    hub.publish("acme/Tiny-gated", "g-Q4_K_M.gguf", gated="auto")
    assert [offer.gated for offer in search("tiny").offers] == [False, True]


@pytest.mark.parametrize(
    ("headers", "seconds"), [({"RateLimit": '"api";r=0;t=200'}, 200), ({"Retry_After": 100}, 100), ({}, 60)]
)
def test_after_a_429_nothing_is_asked_until_the_limit_ends(hub, monkeypatch, headers, seconds):
    refusing(hub, "/api/", 429, **headers)
    for text in ("tiny", "tiny g"):
        trouble = search(text).trouble
        assert trouble.obstacle is Obstacle.RATE_LIMIT
        assert seconds - 30 < trouble.retry_after_s <= seconds
    assert (len(hub.asked), "hf auth login" in trouble.message) == (1, True)
    refusing(hub, "no such path", 429)
    later = time.time() + seconds
    monkeypatch.setattr(time, "time", lambda: later)
    assert references(search("tiny")) == [TINY]


def test_a_count_of_zero_stops_the_search_before_a_429(hub):
    hub.extra_headers = {"RateLimit": '"api";r=0;t=120'}
    assert (search("tiny").trouble.obstacle, len(hub.asked)) == (Obstacle.RATE_LIMIT, 1)


def test_a_limit_that_is_about_to_end_is_waited_out(hub):
    def refuse_once(handler):
        hub.interference = lambda _: False
        handler.reply(429, RateLimit='"api";r=0;t=1')
        return True

    hub.interference = refuse_once
    result = search("tiny")
    assert (references(result), result.trouble) == ([TINY], None)


def test_a_limit_on_files_keeps_what_is_known(hub):
    search("tiny")
    hub.publish("acme/Tiny-new-GGUF", "new.gguf")
    refusing(hub, "/resolve/", 429, RateLimit='"resolvers";r=0;t=90')
    result = search("tiny gguf")
    assert (references(result), result.trouble.obstacle) == ([TINY], Obstacle.RATE_LIMIT)


def test_without_a_network_an_earlier_search_stands_in(hub, monkeypatch):
    search("tiny")
    monkeypatch.setattr(listing, "_FRESH_FOR_S", 0)
    hub.interference = lambda handler: handler.connection.shutdown(socket.SHUT_RDWR) or True
    known = search("tiny")
    unknown = search("other")
    assert (references(known), references(unknown)) == ([TINY], [])
    assert known.trouble.obstacle is unknown.trouble.obstacle is Obstacle.NO_NETWORK


def test_offline_mode_is_named():
    assert "HF_HUB_OFFLINE" in search("tiny").trouble.message


@pytest.mark.parametrize(
    ("status", "body", "message"),
    [
        (200, b"<html>Sign in</html>", "login page"),
        (200, {"a": 1}, "login page"),
        (401, b"", "hf auth login"),
        (503, b"", "HTTP 503"),
    ],
)
def test_an_answer_that_is_no_list_is_explained(hub, status, body, message):
    hub.interference = lambda handler: handler.reply(status, body) or True
    trouble = search("tiny").trouble
    assert (trouble.obstacle, message in trouble.message) == (Obstacle.REFUSED, True)


@pytest.mark.parametrize("text", ["", " t ", "q4", "x" * 5000])
def test_a_text_that_is_too_short_or_too_long_asks_nothing(hub, text):
    assert (search(text).offers, hub.asked) == ((), [])


@pytest.mark.parametrize("text", ["a&b=c#d", "a/..", "../../x", "模型 \udce9", "acme/a--b:%00"])
def test_odd_text_is_only_searched_for(hub, text):
    result = search(text)
    assert (result.offers, result.trouble) == ((), None)
    assert {asked.path for asked in hub.asked} == {"/api/models"}


def test_speech_models_are_found_for_their_task(hub, tmp_path):
    for name in ("ann", "bob"):
        write_voice(hub.publish("rhasspy/piper-voices") / f"en/en_US/{name}/low/en_US-{name}-low.onnx")
    original = hub.publish("acme/ears", pipeline_tag="automatic-speech-recognition")
    write_whisper(original)
    convert_whisper(original, "ears", lambda _: None)
    converted = hub.publish("acme/faster-ears", pipeline_tag="automatic-speech-recognition")
    for file in Path(converted_folder(original)).iterdir():
        file.rename(converted / file.name)
    offers = (*search("piper ann", task="speak").offers, *search("ears", task="transcribe").offers)
    assert [offer.model.weights_format for offer in offers] == ["piper-voice", "safetensors", "ctranslate2"]
    for offer in offers:
        assert offer.model == LOCAL.models.find(offer.reference).model
    assert search("ears").offers == ()


def test_this_computer_searches_for_a_device_with_no_internet(hub, fake_ssh):
    assert references(search("tiny", fake_ssh.machine())) == [TINY]
    assert fake_ssh.logins == []


def test_the_device_searches_for_a_computer_with_no_internet(hub, fake_ssh, monkeypatch):
    fake_ssh.environment.update(hub.variables())
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    arrived = []
    result = search_hub(fake_ssh.connect(), HubQuery("tiny"), on_offers=arrived.extend)
    assert (references(result), result.trouble, arrived) == ([TINY], None, list(result.offers))
