"""Real text and its real replies, on both real engines."""

import json

import pytest

from tests.support.processes import cli_json, json_lines

pytestmark = [pytest.mark.engines, pytest.mark.timeout(900)]

DIGITS = "Add up " + " ".join(map(str, range(1000, 1130)))  # four times as many tokens as its estimate


@pytest.mark.parametrize("engine", ["vllm", "llamacpp"])
def test_conversations_fit_reuse_their_prefix_and_are_seen_by_the_engines_own_figures(
    engines, tmp_path, engine
):
    story = "A baker in a small town by the sea wakes early every day to light the ovens. " * 6
    rows = [[story + "Where is the town?", "Who wakes early?", "Why?"], [DIGITS]]
    (tmp_path / "t.jsonl").write_text("".join(json.dumps({"turns": turns}) + "\n" for turns in rows))
    model = ("--model", engines / "smollm2-q8_0.gguf") if engine == "llamacpp" else ()
    load = "--workload", tmp_path / "t.jsonl", "--output-tokens", 32, "--concurrency", 1, "--set", "think_s=0"
    result = cli_json(
        "run", "--engine", engine, *model, "--set", "max_model_len_stage0=512", *load, "--out", tmp_path / "r"
    )
    assert (result["requests"]["completed"], result["reshaping"][-1]) == (
        4,
        "1 scaled down to fit 512 tokens",
    )
    first, second, third, _ = (
        each["engine_input_tokens"] for each in json_lines(tmp_path / "r/requests.jsonl")
    )
    assert first + 20 < second < third - 20
    assert 0.2 < result["prefix_hit_share"] < 0.7
    assert result["itl_ms"]["p50"] == pytest.approx(result["tpot_ms"]["p50"], rel=0.5)
    readings = [sample["engines"][0] for sample in json_lines(tmp_path / "r/samples.jsonl")]
    assert (readings[0]["running"], readings[0]["waiting"]) == (0, 0)
    assert max(each.get("running", 0) for each in readings) == 1
    assert engine == "llamacpp" or (
        max(each["kv_usage"] for each in readings) > 0,
        result["preemptions"],
    ) == (True, 0)
