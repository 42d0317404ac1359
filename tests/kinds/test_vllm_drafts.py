"""A draft model that vLLM's extra flags name."""

import json
import shlex

import pytest

from edge_tuner.app.project.verdict import verdict
from edge_tuner.models.hub.cache import cache_folder
from edge_tuner.schema.units import GIB
from edge_tuner.storage.profiles import bundled_models
from edge_tuner.storage.settings import change_settings
from tests.support.builders import cpu_device, gpu_device, setup_for, write_checkpoint

GPU = gpu_device(24 * GIB)
DRAFT_BYTES = 1000 * 256 * 2


def set_up_with(words, device=GPU, model="llama-3.2-1b"):
    flags = shlex.join(words)
    change_settings(trusted_flags=(flags,))
    return setup_for(device, model, extra_flags=flags, dtype="bfloat16")


def planned(words, device=GPU, model="llama-3.2-1b"):
    return set_up_with(words, device, model).plan


def added_weights_bytes(plan):
    return plan.first_stage.weights_bytes - planned([], plan.device).first_stage.weights_bytes


@pytest.mark.parametrize("device", [GPU, cpu_device()], ids=["gpu", "cpu"])
@pytest.mark.parametrize(
    "spell",
    [
        lambda draft: ["--speculative-config", json.dumps({"model": draft, "num_speculative_tokens": 3})],
        lambda draft: [f"--speculative_config={json.dumps({'model': draft})}"],
        lambda draft: ["-sc.model", draft, "-sc.method", "eagle3"],
        lambda draft: ["--spec-model", draft, "--spec-tokens", "3"],
    ],
)
def test_a_drafts_weights_count_and_the_shared_cache_is_left_to_vllm(spell, device, tmp_path):
    plan = planned(spell(str(write_checkpoint(tmp_path / "draft"))), device)
    assert added_weights_bytes(plan) == DRAFT_BYTES
    assert plan.first_stage.kv_cache_memory_bytes is None
    assert plan.cache_basis == "left to engine"
    assert not any("not counted" in warning for warning in plan.warnings)


def test_a_draft_may_be_named_by_its_hub_id():
    repository = cache_folder() / "models--maker--draft"
    write_checkpoint(repository / "snapshots" / "abc")
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text("abc")
    assert added_weights_bytes(planned(["--spec-model", "maker/draft"])) == DRAFT_BYTES

    bundled = bundled_models()["smollm2-135m-instruct"]
    plan = planned(["--spec-model", bundled.hub_id])
    assert added_weights_bytes(plan) == bundled.stages[0].loaded_bytes("bfloat16")


def test_a_drafts_own_cache_gets_room():
    with_draft = planned(["--spec-model", bundled_models()["qwen3-0.6b"].hub_id])
    without = planned(["--spec-method", "mtp"])
    assert with_draft.engines[0].footprint.kv_bytes > 2 * without.engines[0].footprint.kv_bytes


@pytest.mark.parametrize(
    "words", [["--spec-model", "maker/absent"], ["--spec-model", "/absent"], ["--spec-method", "mtp"]]
)
def test_weights_that_cannot_be_read_are_said_to_be_missing(words):
    plan = planned(words)
    assert added_weights_bytes(plan) == 0
    assert any("not counted" in warning for warning in plan.warnings)
    assert plan.cache_basis == "left to engine"


def test_looking_tokens_up_changes_only_the_cache_of_a_model_with_windows():
    words = ["--spec-method", "ngram", "--spec-tokens", "3"]
    assert planned(words).first_stage == planned([]).first_stage
    assert planned(words, model="gemma-3-1b").cache_basis == "left to engine"


@pytest.mark.parametrize("value", ["{", "[]", "null"])
def test_a_config_that_is_no_object_is_left_for_vllm_to_refuse(value):
    assert planned(["--speculative-config", value]).first_stage == planned([]).first_stage


def test_the_verdict_does_not_call_a_known_architecture_unknown():
    assert "but its cache cannot be sized" in verdict(set_up_with(["--spec-method", "mtp"])).text
