"""The offers that need no search."""

import json
import os

import pytest
from msgspec.structs import replace

from edge_tuner.app.models.offers.merging import merged
from edge_tuner.app.models.offers.offline import family_offers, named_offers, offline_offers
from edge_tuner.app.models.offers.words import matches
from edge_tuner.machine.local import LOCAL
from edge_tuner.machine.sending.parcels import model_parcel
from edge_tuner.machine.sending.sender import send
from edge_tuner.models import remembered
from edge_tuner.models.catalogue.entries import catalogue_entries
from edge_tuner.models.gguf import profile
from edge_tuner.models.hub.cache import cache_folder
from edge_tuner.models.offers.families import family_of, offer_of, title_of
from edge_tuner.models.starters import note_starter
from edge_tuner.schema.errors import BadInputError
from edge_tuner.schema.models.offer import CONVERTED, HUB_CACHE, LM_STUDIO, OWN_FILES, SENT, STARTERS
from edge_tuner.storage.profiles import bundled_model
from tests.support.builders import CONFIG, write_checkpoint, write_gguf
from tests.support.gguf_models import gemma3_projector, lora_for, profile_of, qwen3, write_sparse
from tests.support.hub import hub_cache_of, put_in_cache, sha256_of, write_model
from tests.support.ollama_store import store_model
from tests.support.speech_models import write_voice, write_whisper

CHAT_CONFIG = {**CONFIG, "architectures": ["LlamaForCausalLM"]}
BUNDLED_GGUF = "qwen2.5-0.5b-instruct-q4_k_m"


@pytest.fixture
def lm_studio(user_home):
    return user_home / ".lmstudio/models"


@pytest.fixture
def user_home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    (tmp_path / "user").mkdir(exist_ok=True)
    return tmp_path / "user"


def on_device(machine=LOCAL):
    return {offer.reference: offer for offer in offline_offers(machine).offers if offer.on_device}


def test_every_store_is_listed_as_a_project_would_read_it(place, tmp_path):
    cache = hub_cache_of(place)
    cached = write_model(tmp_path / "gguf/Tiny-Q8_0.gguf")
    put_in_cache(cache, "acme/Tiny-GGUF", cached.parent)
    put_in_cache(cache, "acme/Tiny", write_checkpoint(tmp_path / "chat", CHAT_CONFIG))
    write_whisper(tmp_path / "ears")
    put_in_cache(cache, "acme/ears", tmp_path / "ears")
    write_voice(tmp_path / "voices/en/en_US/ann/low/en_US-ann-low.onnx")
    put_in_cache(cache, "acme/voices", tmp_path / "voices")
    stored = write_model(tmp_path / "stored.gguf")
    store_model(place.ollama_models, "registry.ollama.ai/library/tiny/1b", stored, template="{{ .Prompt }}")
    studio = write_model(place.user_home / ".lmstudio/models/acme/Tiny-GGUF/Tiny-Q4_K_M.gguf")

    offers = on_device(place.machine)

    assert {reference: (offer.place, offer.model.task) for reference, offer in offers.items()} == {
        "acme/Tiny-GGUF:Tiny-Q8_0.gguf": (HUB_CACHE, "chat"),
        "acme/Tiny": (HUB_CACHE, "chat"),
        "acme/ears": (HUB_CACHE, "transcribe"),
        "acme/voices:en/en_US/ann/low/en_US-ann-low.onnx": (HUB_CACHE, "speak"),
        "ollama:tiny:1b": ("Ollama", "chat"),
        str(studio): (LM_STUDIO, "chat"),
    }
    for reference, offer in offers.items():
        assert offer.model == place.machine.models.find(reference).model
    assert offers["acme/Tiny-GGUF:Tiny-Q8_0.gguf"].sha256 == sha256_of(cached)
    assert offers["ollama:tiny:1b"].sha256 == sha256_of(stored)
    assert offers[str(studio)].family == offers["acme/Tiny-GGUF:Tiny-Q8_0.gguf"].family


def test_what_is_not_a_whole_model_is_not_offered_and_spoils_nothing(lm_studio):
    folder = lm_studio / "acme/Tiny-GGUF"
    good = write_model(folder / "Tiny-Q4_K_M.gguf")
    write_gguf(folder / "Split-Q8_0.gguf", split_max_tensors=1)
    write_gguf(folder / "Half-Q8_0.gguf", split_max_tensors=1)
    (folder / "Half-Q8_0-00002-of-00002.gguf").unlink()
    for name in ("mmproj-F16.gguf", "vision.gguf"):
        write_sparse(folder / name, gemma3_projector(256, layers=1))
    write_sparse(folder / "style.gguf", lora_for(qwen3(layers=1)))
    write_model(folder / "mtp-Tiny-Q8_0.gguf")
    write_model(folder / "Tiny-helper.gguf", **{"general.architecture": "gemma4-assistant"})
    write_model(folder / "picture.gguf", vocabulary=0, **{"general.architecture": "flux"})
    write_model(folder / "embedder.gguf", **{"qwen3.pooling_type": 3})
    write_checkpoint(lm_studio / "mlx-community/Tiny-4bit", CHAT_CONFIG)
    (folder / "cut.gguf").write_bytes(good.read_bytes()[:-1000])
    (folder / "downloading_Tiny-Q8_0.gguf.part").write_bytes(good.read_bytes())
    (folder / "page.gguf").write_text("<!DOCTYPE html><html>Sign in</html>")
    (folder / "empty.gguf").touch()
    (folder / "._Tiny-Q4_K_M.gguf").write_bytes(b"\0\5\26\7")
    (folder / os.fsdecode(b"caf\xe9.gguf")).write_bytes(good.read_bytes())
    (folder / "gone.gguf").symlink_to("nowhere")
    (folder / "loop").symlink_to(lm_studio)
    os.mkfifo(folder / "pipe.gguf")

    assert on_device().keys() == {str(good), str(folder / "Split-Q8_0-00001-of-00002.gguf")}
    reasons = {skipped.reference: skipped.reason for skipped in offline_offers(LOCAL).skipped}
    assert "cut off" in reasons[str(folder / "cut.gguf")]


def test_a_cached_model_that_lacks_files_is_not_offered(tmp_path):
    folder = write_checkpoint(tmp_path / "chat", CHAT_CONFIG)
    (put_in_cache(cache_folder(), "acme/no-tokenizer", folder) / "tokenizer.json").unlink()
    (put_in_cache(cache_folder(), "acme/no-blob", folder) / "model.safetensors").resolve().unlink()
    (cache_folder() / "models--acme--empty").mkdir()
    assert on_device() == {}


def test_a_stored_model_without_its_weights_is_not_offered(tmp_path):
    store = tmp_path.joinpath(os.environ["OLLAMA_MODELS"])
    blob = store_model(store, "registry.ollama.ai/library/tiny/1b", write_model(tmp_path / "stored.gguf"))
    assert list(on_device()) == ["ollama:tiny:1b"]
    blob.unlink()
    assert on_device() == {}


def test_a_file_that_only_an_older_commit_has_is_named_by_its_path(tmp_path):
    write_model(tmp_path / "new/Tiny-Q4_K_M.gguf")
    write_model(tmp_path / "old/Tiny-Q4_K_M.gguf")
    write_model(tmp_path / "old/Tiny-Q8_0.gguf")
    older = put_in_cache(cache_folder(), "acme/Tiny-GGUF", tmp_path / "old", "b" * 40)
    put_in_cache(cache_folder(), "acme/Tiny-GGUF", tmp_path / "new")
    offers = on_device()
    assert offers.keys() == {"acme/Tiny-GGUF:Tiny-Q4_K_M.gguf", str(older / "Tiny-Q8_0.gguf")}
    assert {(offer.place, offer.title) for offer in offers.values()} == {(HUB_CACHE, "Tiny")}


def test_a_link_to_a_listed_model_is_not_a_second_model(lm_studio, tmp_path):
    snapshot = put_in_cache(cache_folder(), "acme/Tiny", write_model(tmp_path / "a/Tiny-Q8_0.gguf").parent)
    (lm_studio / "acme").mkdir(parents=True)
    (lm_studio / "acme/Tiny").symlink_to(snapshot)
    assert list(on_device()) == ["acme/Tiny:Tiny-Q8_0.gguf"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "settings_folder", [".lmstudio", ".cache/lm-studio", ".config/LM Studio", "pointed at"]
)
def test_lm_studios_moved_folder_is_found(user_home, tmp_path, settings_folder, encoding):
    model = write_model(tmp_path / "große Platte/acme/Tiny/Tiny-Q8_0.gguf")
    (user_home / settings_folder).mkdir(parents=True)
    settings = json.dumps({"language": "de", "downloadsFolder": str(tmp_path / "große Platte")})
    (user_home / settings_folder / "settings.json").write_text(settings, encoding=encoding)
    (user_home / ".lmstudio-home-pointer").write_text(f"{user_home / 'pointed at'}\r\n", encoding=encoding)
    assert list(on_device()) == [str(model)]


@pytest.mark.parametrize(
    "settings",
    ["", "{", "[]", '{"downloadsFolder": 5}', '{"downloadsFolder": "."}', r'{"downloadsFolder": "/\u0000"}'],
)
def test_unusable_settings_leave_lm_studios_usual_folder(lm_studio, settings):
    model = write_model(lm_studio / "acme/Tiny/Tiny-Q8_0.gguf")
    (lm_studio.parent / "settings.json").write_text(settings)
    assert list(on_device()) == [str(model)]


def test_a_header_is_read_again_only_when_its_file_has_changed(lm_studio, tmp_path, monkeypatch):
    changed = write_model(lm_studio / "acme/Tiny/a.gguf")
    (lm_studio / "acme/Tiny/broken.gguf").write_bytes(b"GGUF")
    store = tmp_path.joinpath(os.environ["OLLAMA_MODELS"])
    store_model(store, "registry.ollama.ai/library/tiny/1b", changed)
    first = on_device()
    read = []
    read_header = profile.read_header
    monkeypatch.setattr(profile, "read_header", lambda *given: read.append(given[2]) or read_header(*given))
    assert (on_device(), read) == (first, [])
    write_model(changed, vocabulary=3000)
    assert (on_device()[str(changed)].model.vocabulary_size, read) == (3000, [str(changed)])


def test_a_damaged_memory_costs_only_a_second_reading(lm_studio, home):
    write_model(lm_studio / "acme/Tiny/a.gguf")
    first = on_device()
    for kept in (home / "cache/models").iterdir():
        kept.write_text('{"model": [')
    assert on_device() == first != {}


def test_the_memory_forgets_its_oldest_entries(home, monkeypatch):
    monkeypatch.setattr(remembered, "_MOST_ENTRIES", 8)
    for number in range(30):
        remembered.remember(number, number)
    assert 0 < len(list((home / "cache/models").iterdir())) <= 8


def test_a_catalogue_entry_that_is_downloaded_shows_once_with_the_files_own_figures(tmp_path):
    entry = next(offer for offer in LOCAL.offers.catalogue() if ":" in offer.reference)
    before = offline_offers(LOCAL).offers
    put_in_cache(cache_folder(), entry.model.hub_id, write_model(tmp_path / "a" / entry.model.file).parent)
    after = offline_offers(LOCAL).offers
    assert [offer.reference for offer in after] == [offer.reference for offer in before]
    (offer,) = on_device().values()
    assert (offer.reference, offer.title, offer.is_derived) == (entry.reference, entry.title, False)
    assert offer.model == LOCAL.models.find(entry.reference).model != entry.model


def test_a_catalogue_entry_gives_way_to_its_like_in_another_programs_folder(lm_studio):
    bundled = bundled_model(BUNDLED_GGUF)
    described = qwen3(layers=bundled.layer_count, width=bundled.hidden_size)
    path = lm_studio / "someone/else/Qwen2.5-0.5B-Instruct-Q4_K_M.gguf"
    path.parent.mkdir(parents=True)
    os.truncate(write_sparse(path, described), bundled.file_bytes + 1000)
    references = [offer.reference for offer in offline_offers(LOCAL).offers]
    assert str(path) in references
    assert BUNDLED_GGUF not in references
    assert BUNDLED_GGUF in [offer.reference for offer in offline_offers(LOCAL, [BUNDLED_GGUF]).offers]


def test_a_starter_stands_for_its_catalogue_entries(home):
    installation = home / "engines/model"
    write_whisper(installation / "whisper")
    note_starter(installation, installation / "whisper", "openai/whisper-tiny", "")
    smollm = write_checkpoint(home / "engines/other/smollm", CHAT_CONFIG)
    note_starter(smollm.parent, smollm, "HuggingFaceTB/SmolLM2-135M-Instruct", "")
    assert {reference: offer.place for reference, offer in on_device().items()} == {
        "smollm2-135m-instruct": STARTERS,
        "whisper-tiny": CONVERTED,
        str(installation / "whisper"): STARTERS,
    }


def test_candidates_take_every_form_that_model_takes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    gguf = write_model(tmp_path / "tiny.gguf")
    folder = write_checkpoint(tmp_path / "folder")
    store = tmp_path.joinpath(os.environ["OLLAMA_MODELS"])
    store_model(store, "registry.ollama.ai/library/tiny/latest", gguf)
    candidates = ["./tiny.gguf", str(gguf), "folder", "tiny", "Qwen/Qwen3-0.6B"]
    offers = offline_offers(LOCAL, candidates, "ollama").offers
    assert {offer.reference: offer.place for offer in offers if offer.is_named} == {
        str(gguf): OWN_FILES,
        str(folder): OWN_FILES,
        "ollama:tiny:latest": "Ollama",
        "qwen3-0.6b": "",
    }


@pytest.mark.parametrize(
    ("candidate", "message"),
    [("qwen3-0.6c", "qwen3-0.6c"), ("/no/such.gguf", "cannot be read"), ("", "No model")],
)
def test_a_bad_candidate_is_refused_with_the_cause(candidate, message):
    with pytest.raises(BadInputError, match=message):
        named_offers(LOCAL, [candidate])


def test_the_files_of_one_model_in_a_plain_folder_are_a_family(place):
    folder = place.user_home / "models"
    variants = {
        str(write_model(folder / name)) for name in ("tiny-f16.gguf", "Tiny.Q8_0.gguf", "tiny-q4.gguf")
    }
    write_model(folder / "tiny-coder-f16.gguf")
    family = family_offers(place.machine, str(folder / "tiny-q4.gguf"))
    assert {offer.reference for offer in family} == variants
    assert [offer.reference for offer in family if offer.is_named] == [str(folder / "tiny-q4.gguf")]
    assert len(named_offers(place.machine, [str(folder)]).offers) == 4


def test_a_damaged_file_in_a_named_folder_is_skipped_with_its_reason(place):
    folder = place.user_home / "models"
    whole = write_model(folder / "tiny-f16.gguf")
    (folder / "tiny-q4.gguf").write_bytes(whole.read_bytes()[:100])
    named = named_offers(place.machine, [str(folder)])
    assert [offer.reference for offer in named.offers] == [str(whole)]
    (skipped,) = named.skipped
    assert skipped.reference == str(folder / "tiny-q4.gguf")
    assert "cut off" in skipped.reason


def write_split_without(folder, lost_part):
    folder.mkdir(parents=True, exist_ok=True)
    write_gguf(folder / "half.gguf", split_max_tensors=1)
    lost = folder / f"half-0000{lost_part}-of-00002.gguf"
    lost.unlink()
    return lost


@pytest.mark.parametrize(("whole_models", "lost_part"), [(1, 1), (2, 2)])
def test_a_split_model_that_lacks_a_part_is_skipped_with_the_parts_name(place, whole_models, lost_part):
    folder = place.user_home / "models"
    lost = write_split_without(folder, lost_part)
    for number in range(whole_models):
        write_model(folder / f"tiny{number}-f16.gguf")
    named = named_offers(place.machine, [str(folder)])
    assert len(named.offers) == whole_models
    (skipped,) = named.skipped
    assert f"{lost}: cannot be read" in skipped.reason


def test_a_folder_with_only_a_part_of_a_model_names_the_missing_part(tmp_path):
    lost = write_split_without(tmp_path / "models", 2)
    with pytest.raises(BadInputError, match=f"{lost.name}: cannot be read"):
        named_offers(LOCAL, [str(lost.parent)])


def test_a_folder_of_damaged_files_is_refused_with_each_files_fault(tmp_path):
    for name in ("tiny-f16.gguf", "tiny-q4.gguf"):
        path = write_model(tmp_path / "models" / name)
        path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(BadInputError) as refusal:
        named_offers(LOCAL, [str(tmp_path / "models")])
    opening, first, second = str(refusal.value).splitlines()
    assert opening.endswith("holds no model that can be used:")
    assert "tiny-f16.gguf" in first
    assert "tiny-q4.gguf" in second
    assert "cut off" in second


@pytest.mark.parametrize(
    ("hub_id", "file", "title"),
    [
        ("Qwen/Qwen3-8B-GGUF", "Qwen3-8B-Q4_K_M.gguf", "Qwen3-8B"),
        ("unsloth/Qwen3-8B-GGUF", "UD-Q4_K_XL/Qwen3-8B-UD-Q4_K_XL-00001-of-00002.gguf", "Qwen3-8B"),
        ("bartowski/Qwen_Qwen3-8B-GGUF", "Qwen_Qwen3-8B-IQ4_XS.gguf", "Qwen3-8B"),
        ("mradermacher/Qwen3-8B-i1-GGUF", "Qwen3-8B.i1-Q6_K.gguf", "Qwen3-8B"),
        ("acme/Qwen3-8B-gguf", "ggml-model-f16.gguf", "Qwen3-8B"),
        ("Qwen/Qwen3-8B-AWQ", "", "Qwen3-8B"),
        ("acme/Meta-Llama-3.1-8B-Instruct-GPTQ-Int4", "", "Llama-3.1-8B-Instruct"),
        ("acme/mine", "my_model-q8_0.gguf", "my_model"),
        ("acme/gemma-3-4b-it-qat-GGUF", "gemma-3-4b-it-qat-Q4_0.gguf", "gemma-3-4b-it-qat"),
    ],
)
def test_a_title_leaves_out_the_quantization_and_the_packaging(hub_id, file, title):
    assert title_of(replace(profile_of(qwen3()), hub_id=hub_id, file=file)) == title


def test_models_of_other_sizes_or_of_a_stores_own_name_are_other_families():
    model = profile_of(qwen3(), "qwen3-4b-Q4_K_M.gguf")
    assert family_of(model) != family_of(profile_of(qwen3(layers=2), "qwen3-4b-Q4_K_M.gguf"))
    stored = {
        name: family_of(replace(model, store="ollama", name=name, file="sha256-0"))
        for name in ("qwen3:4b", "qwen3:4b-q8_0", "hf.co/unsloth/Qwen3-4B-GGUF:Q8_0")
    }
    assert stored["qwen3:4b"] == stored["qwen3:4b-q8_0"] != family_of(model)
    assert stored["hf.co/unsloth/Qwen3-4B-GGUF:Q8_0"] == family_of(model)


def test_the_catalogues_variants_of_one_model_share_a_family_and_no_others_do():
    pairs = {
        (family_of(entry.profile), entry.original_id)
        for entry in catalogue_entries()
        if ":" in entry.reference
    }
    assert len(pairs) == len(dict(pairs)) == len({original_id for _, original_id in pairs}) >= 20
    labels = [offer.label for offer in offline_offers(LOCAL).offers]
    assert len(set(labels)) == len(labels)


def test_a_bundled_voice_and_its_own_file_are_one_family(tmp_path):
    (own,) = named_offers(LOCAL, [str(write_voice(tmp_path / "en_US-lessac-low.onnx"))]).offers
    assert own.family == family_of(bundled_model("piper-en_US-lessac-low"))


def test_a_found_variant_takes_its_familys_title_and_is_matched_by_words():
    first = replace(
        offer_of(replace(profile_of(qwen3(), "Tiny-8B-Q4_K_M.gguf"), hub_id="a/b"), "a/b:Q4_K_M"),
        title="Tiny 8B",
    )
    same = offer_of(first.model, first.model.location)
    other = offer_of(
        replace(first.model, file="tiny-8b-q8_0.gguf", quantization="Q8_0"), "a/b:tiny-8b-q8_0.gguf"
    )
    offers = merged([first], [same, other])
    assert [offer.label for offer in offers] == ["Tiny 8B Q4_K_M", "Tiny 8B Q8_0"]
    assert [matches(offer, "tiny 8b q8") for offer in offers] == [False, True]


def test_a_sent_model_is_on_the_device_until_its_source_changes(fake_ssh, tmp_path):
    machine = fake_ssh.connect()
    path = write_model(tmp_path / "tiny-Q8_0.gguf")
    send(machine, model_parcel(path))
    assert on_device(machine)[str(path)].place == SENT
    write_model(path, vocabulary=3000)
    (named,) = (offer for offer in offline_offers(machine, [str(path)]).offers if offer.is_named)
    assert (named.on_device, named.model.vocabulary_size) == (False, 3000)


def test_a_device_that_is_off_has_its_last_list_or_else_the_catalogue(fake_ssh, home):
    path = write_model(fake_ssh.user_home / ".lmstudio/models/acme/Tiny/Tiny-Q8_0.gguf")
    assert list(on_device(fake_ssh.connect())) == [str(path)]
    off = fake_ssh.machine()
    assert list(on_device(off)) == [str(path)]
    for answer in home.rglob("answers/*.json"):
        answer.unlink()
    offers = offline_offers(off)
    assert "cannot be reached" in offers.note
    assert len(offers.offers) == len(LOCAL.offers.catalogue())
