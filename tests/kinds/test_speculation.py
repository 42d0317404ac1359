"""Speculative decoding as a setting: its flags, its memory, its refusals, and what the tuner tries."""

import json

import pytest
from msgspec.structs import replace

from edge_tuner.app.project.services.setup import with_read_files
from edge_tuner.app.project.setup import set_up
from edge_tuner.app.tuning.forecasts import forecast
from edge_tuner.deploy.folder import unusual
from edge_tuner.models.resolve import resolve_model
from edge_tuner.schema.errors import BadInputError
from edge_tuner.schema.plan.engine_report import EngineReport
from edge_tuner.schema.units import GIB, MIB
from edge_tuner.search.calibration.settings import cost_settings
from edge_tuner.search.tuner.caveats import caveats_of
from edge_tuner.search.tuner.variants import variants_of
from tests.support.builders import SPEECH, cpu_device, gpu_device, setup_for
from tests.support.gguf_models import gguf_setup, qwen3, write_sparse
from tests.support.virtual_rig import VirtualRig, speeds_of


@pytest.fixture
def model(tmp_path):
    return resolve_model(str(write_sparse(tmp_path / "model.gguf", qwen3(64))))


@pytest.fixture
def draft(tmp_path):
    return str(write_sparse(tmp_path / "draft.gguf", qwen3(2)))


def on_llama_cpp(model, flags="", **values):
    return with_read_files(gguf_setup(cpu_device(), model, flags, **values))


def variants(setup):
    rig = VirtualRig(setup, speeds_of())
    base = rig.arrange({})
    return [variant.changes for variant in variants_of(base, rig, {base.identity})]


def test_a_draft_model_is_launched_and_counted_as_when_the_flags_name_it(model, draft):
    by_setting = on_llama_cpp(model, speculation="draft", draft_model=draft)
    by_flag = on_llama_cpp(model, f"--model-draft {draft}")
    assert by_setting.spec(0).arguments == (*by_flag.spec(0).arguments, "--spec-type", "draft-simple")
    ours, theirs, plain = (
        one.plan.engines[0].footprint for one in (by_setting, by_flag, on_llama_cpp(model))
    )
    assert ours.weights_bytes == theirs.weights_bytes > plain.weights_bytes
    assert ours.kv_bytes == theirs.kv_bytes > plain.kv_bytes


def test_the_logits_of_guessed_tokens_are_planned(model):
    on, off = (on_llama_cpp(model, speculation=way, max_num_seqs=2).plan for way in ("ngram", "off"))
    assert on.predicted_bytes - off.predicted_bytes == 2 * (2 * 48) * 4 * model.vocabulary_size


def test_vllm_is_given_room_for_its_ngrams():
    on, off = (setup_for(cpu_device(), speculation=way).plan for way in ("ngram", "off"))
    assert on.predicted_bytes - off.predicted_bytes == 128 * MIB


def test_an_older_llama_cpp_is_given_only_the_draft_model(model):
    older = EngineReport(flags=frozenset({"--model-draft", "--spec-type"}))
    assert on_llama_cpp(model).kind.speculation.for_draft("d.gguf", older) == ("--model-draft", "d.gguf")


def test_our_own_flags_need_no_consent_in_a_project_or_a_deployment(model, draft):
    for setup in (
        on_llama_cpp(model, speculation="ngram"),
        on_llama_cpp(model, speculation="draft", draft_model=draft),
        setup_for(cpu_device(), speculation="ngram"),
        setup_for(cpu_device(), speculation="draft", draft_model="acme/small"),
    ):
        assert setup.kind.speculates(setup.plan)
        assert (setup.missing_consents, unusual(setup.specs(), setup.kind)) == ((), "")
        assert setup.plan.extra_flags[1] in setup.native_file(0)


def test_any_other_speculative_config_in_a_deployment_needs_consent():
    setup = setup_for(cpu_device(), speculation="ngram")
    config = json.dumps({"method": "custom_class", "model": "acme.Proposer"})
    spec = replace(setup.spec(0), arguments=(*setup.spec(0).arguments[:-1], config))
    assert "custom_class" in unusual([spec], setup.kind)


def test_a_draft_that_cannot_work_is_refused(model, tmp_path):
    other = write_sparse(tmp_path / "other.gguf", qwen3(2)._replace(vocabulary=500))
    for name, words in (
        ("", "Name it in draft_model"),
        ("gone.gguf", "no file gone.gguf"),
        (other, "has 500"),
    ):
        (refusal,) = on_llama_cpp(model, speculation="draft", draft_model=str(name)).plan.refusals
        assert words in refusal


def test_a_draft_gets_no_share_in_the_trust_of_the_models_code():
    setup = setup_for(cpu_device(), speculation="draft", draft_model="acme/small")
    with pytest.raises(BadInputError, match="draft model's code"):
        set_up(replace(setup.project, trust_remote_code=True), setup.host, setup.resolved)


def test_the_setting_and_the_flags_cannot_both_speculate(model):
    with pytest.raises(BadInputError, match="Keep only one"):
        on_llama_cpp(model, "--spec-type ngram-mod", speculation="ngram")


def test_a_kind_without_it_says_that_it_is_left_out(model):
    for setup in (
        gguf_setup(cpu_device(), model, engine="ollama", speculation="ngram"),
        setup_for(gpu_device(24 * GIB), SPEECH, speculation="ngram"),
    ):
        assert setup.plan.extra_flags == ()
        assert any("Speculation is left out" in warning for warning in setup.plan.warnings)


def test_a_prediction_says_that_it_leaves_speculation_out(model):
    by_setting = on_llama_cpp(model, speculation="ngram")
    for setup in (by_setting, on_llama_cpp(model, "--spec-type ngram-mod")):
        assert "not predicted" in forecast(setup, most_requests=2).caveat
    assert forecast(on_llama_cpp(model), most_requests=2).caveat == ""
    assert cost_settings(by_setting.plan) == cost_settings(on_llama_cpp(model).plan)


def test_the_tuner_tries_a_smaller_cache_ngrams_and_a_draft_that_lies_beside_the_model(
    model, draft, tmp_path
):
    write_sparse(tmp_path / "other vocabulary.gguf", qwen3(1)._replace(vocabulary=500))
    (tmp_path / "damaged.gguf").write_text("no model")
    assert variants(on_llama_cpp(model)) == [
        {"kv_dtype": "q8_0"},
        {"speculation": "ngram"},
        {"speculation": "draft", "draft_model": draft},
    ]


def test_the_tuner_counts_the_memory_of_a_draft_that_only_a_candidate_names(model, draft):
    rig = VirtualRig(on_llama_cpp(model), speeds_of())
    changes = {"speculation": "draft", "draft_model": draft}
    assert rig.arrange(changes).plan.predicted_bytes == on_llama_cpp(model, **changes).plan.predicted_bytes


def test_the_tuner_also_tries_the_way_back(model, draft):
    setup = on_llama_cpp(model, speculation="draft", draft_model=draft, kv_dtype="q4_0")
    assert variants(setup) == [{"kv_dtype": "auto"}, {"speculation": "off"}, {"speculation": "ngram"}]


def test_what_is_held_is_not_tried(model, draft):
    assert variants(on_llama_cpp(model, hold="kv_dtype,speculation")) == []


def test_vllm_is_tried_with_an_fp8_cache_only_where_it_has_one():
    assert {"kv_dtype": "fp8"} in variants(setup_for(gpu_device(24 * GIB, (8, 9))))
    assert variants(setup_for(gpu_device(24 * GIB, (7, 0)), hold="enforce_eager_stage0")) == [
        {"speculation": "ngram"}
    ]


def test_advice_names_what_trials_cannot_show():
    quality, text = caveats_of({"llm.kv_dtype": "q8_0", "speculation": "ngram", "engines": 2})
    assert "answers worse" in quality
    assert "--hold llm.kv_dtype" in quality
    assert "your own prompts" in text
    assert not any(caveats_of({"kv_dtype": "auto", "speculation": "off"}))
