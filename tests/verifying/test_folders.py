"""What an export carries for `verify`, and how that is read again."""

import json
import shutil
from pathlib import Path

import pytest

from edge_tuner.app.deploying.verifying import read_standard
from edge_tuner.deploy.checks import LONGEST_S, MOST_BYTES, MOST_REQUESTS, beginning_of
from edge_tuner.schema.errors import BadInputError
from edge_tuner.schema.run.audio import Recording
from edge_tuner.schema.run.workload import Request, Turn, Workload
from tests.support.exports import all_text
from tests.support.gateway import export
from tests.support.processes import cli, cli_json

RELEASED = Path(__file__).parents[1] / "released/format_1/deployments"
SIMULATED = ("--engine", "simulated")
QUICK = ("--set", "requests=3", "--set", "rate=100")


def message_of(folder, *options):
    return cli("export", *options, "--format", "folder", "-o", folder).stdout


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_file_of_prompts_travels_without_its_path_and_the_user_is_told(tmp_path):
    prompts = tmp_path / "private place.txt"
    prompts.write_text("What is my balance?\nWhere is gate 4?\n")
    options = (*SIMULATED, "--set", f"source={prompts}")
    assert "holds your prompts" in message_of(tmp_path / "d", *options)
    first = contents(tmp_path / "d/verify")
    assert contents(export(tmp_path / "d", *options) / "verify") == first
    assert "private place" not in all_text(tmp_path / "d")
    prompts.unlink()
    workload = read_standard(Path(shutil.move(tmp_path / "d", tmp_path / "moved"))).checks.workloads[""]
    assert workload.requests[1].turn.messages[0].content == "Where is gate 4?"

    assert "holds no workload" in message_of(tmp_path / "moved", *options)
    with pytest.raises(BadInputError, match="holds no workload"):
        read_standard(tmp_path / "moved")


def test_an_export_carries_only_the_latest_real_run_of_its_own_setup_and_workload(tmp_path, server):
    attached = ("--endpoint", server.url, *QUICK)
    assert "no measured run" in message_of(tmp_path / "d", *attached)
    cli("run", *attached)
    latest = Path(cli_json("run", *attached)["folder"]).name
    message = message_of(tmp_path / "d", *attached, "--set", "ttfb_ms=0.001")
    assert f"carries the run {latest}," in message
    assert "missed the project's targets" in message
    assert "your prompts" not in message
    assert len(read_standard(tmp_path / "d").checks.measured.records[""]) == 3

    for change in ("seed=1", "mode=concurrency", "max_inflight=1"):
        assert "no measured run" in message_of(tmp_path / "d", *attached, "--set", change)
    assert read_standard(tmp_path / "d").checks.measured is None


def test_a_simulated_run_is_no_measurement(tmp_path):
    options = (*SIMULATED, *QUICK, "--set", "output_tokens=1", "--set", "input_tokens=8")
    cli("run", *options)
    assert "no measured run" in message_of(tmp_path / "d", *options)


def test_a_folder_that_would_pass_any_device_is_refused(tmp_path):
    assert "to nothing" in message_of(tmp_path / "d", *SIMULATED, "--set", "ttfb_ms=0")
    refusal = cli("verify", tmp_path / "d", "--endpoint", "127.0.0.1:1", status=2).stderr
    assert "neither targets nor a measured run" in refusal
    lost = {"id": 0, "state": "failed", "arrival_s": 0, "input_tokens": 1, "asked_tokens": 1}
    (tmp_path / "d/verify/measured.json").write_text(
        json.dumps({"run": {"name": "x", "records": {"": [lost]}}})
    )
    with pytest.raises(BadInputError, match="any device would pass"):
        read_standard(tmp_path / "d")


@pytest.mark.parametrize("folder", sorted(RELEASED.iterdir()), ids=lambda folder: folder.name)
def test_a_folder_of_the_first_release_says_what_to_do(folder):
    with pytest.raises(BadInputError, match="Export its project again"):
        read_standard(folder)


def test_the_digest_follows_what_runs_and_nothing_else(tmp_path):
    folder = export(tmp_path / "export/deployment", *SIMULATED)
    first = read_standard(folder.parent).identity
    assert read_standard(export(folder, *SIMULATED, *QUICK, "--set", "ttfb_ms=9")).identity == first
    for name in ("deployment.yaml", "engine-0.yaml"):
        commented = (folder / name).read_bytes().replace(b"\n", b"  # why\r\n")
        (folder / name).write_bytes(b"# Ours.\r\n---\r\n" + commented)
    assert read_standard(folder).identity == first
    for change in ("max_inflight=2", "max_model_len_stage0=640"):
        assert read_standard(export(tmp_path / change, *SIMULATED, "--set", change)).identity != first


def test_a_target_that_would_have_no_effect_is_refused(tmp_path):
    services = ("--service", "a=smollm2-135m-instruct", "--service", "b=piper-en_US-ljspeech-medium")
    checks = export(tmp_path / "d", *SIMULATED, *services, *QUICK) / "verify/checks.yaml"
    misplaced = {
        "targets: {ttfb_ms: 9}": "line 1.*ttfb_ms has no effect.*service_targets",
        "service_targets: {a: {voice_to_voice_ms: 9}}": "It is for a pipeline",
        "pipeline: [a, b]\ntargets: {ttfb_ms: 9}": "line 2.*only to voice_to_voice_ms",
        "pipeline: [a, b]\nservice_targets: {a: {ttfb_ms: 9}}": "only to voice_to_voice_ms",
    }
    for text, words in misplaced.items():
        checks.write_text(text)
        with pytest.raises(BadInputError, match=words):
            read_standard(tmp_path / "d")


def test_damaged_checks_are_named(tmp_path):
    folder = export(tmp_path / "d", *SIMULATED, *QUICK)
    damages = {
        "checks.yaml": (b"format: 1\ntargets: {ttfb: 5}\n", "line 2.*ttfb_ms"),
        "measured.json": (json.dumps({"run": {"name": "x"}}).encode(), "measured.json.*records"),
        "workload.jsonl.gz": ((folder / "verify/workload.jsonl.gz").read_bytes()[:-20], "workload.jsonl.gz"),
    }
    for name, (content, words) in damages.items():
        whole = (folder / "verify" / name).read_bytes()
        (folder / "verify" / name).write_bytes(content)
        with pytest.raises(BadInputError, match=words):
            read_standard(folder)
        (folder / "verify" / name).write_bytes(whole)


def test_a_transcriber_whose_sentences_were_never_spoken_says_how_to_get_them(tmp_path):
    options = ("--endpoint", "tcp://127.0.0.1:1", "--task", "transcribe")
    assert "not been spoken" in message_of(tmp_path / "d", *options)
    with pytest.raises(BadInputError, match="Run its project once"):
        read_standard(tmp_path / "d")


def test_a_large_workload_is_cut_at_the_first_limit():
    def kept(requests, recordings=None):
        return beginning_of(Workload(requests=tuple(requests), recordings=recordings or {}))

    assert len(kept([Request(0, 1, 1)] * (MOST_REQUESTS + 1)).requests) == MOST_REQUESTS
    assert len(kept(Request(second, 1, 1) for second in (0, LONGEST_S, LONGEST_S + 1)).requests) == 2
    recordings = dict.fromkeys("abc", Recording(bytes(MOST_BYTES // 2)))
    heard = kept((Request(0, 1, 1, turn=Turn(1, recording=key)) for key in "abac"), recordings)
    assert (len(heard.requests), list(heard.recordings)) == (3, ["a", "b"])
