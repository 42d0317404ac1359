"""The tuner on a real engine: stopped, resumed and finished. No assertion depends on who wins."""

import json
import re
import signal
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

import pytest
import yaml

from benchmarks.architectures import THIN
from benchmarks.standin import write_standin
from tests.support.processes import alive, cli, cli_json, descendants, json_lines, start_cli, wait_for

pytestmark = [pytest.mark.engines, pytest.mark.shares_cores, pytest.mark.timeout(900)]

USERS = 3
# Everything but the users per engine is held. The search then has few candidates, all on one core.
HELD = "engines,cores,max_num_batched_tokens,prefix_cache_bytes,enforce_eager_stage0,policy,admission"


class Engine(NamedTuple):
    """An engine to tune. The patterns find how many users it serves at once."""

    name: str
    fixture: str  # that lets commands find its program
    model_fixture: str
    reply_tokens: int
    users_in_launch_file: str
    users_in_log: str
    more_held: tuple[str, ...] = ()  # settings that only this kind searches


# Behind long replies the wait for a slot stands far above the noise, so the tuner needs few repeats.
LLAMACPP = Engine(
    name="llamacpp",
    fixture="engines",
    model_fixture="thin_gguf",
    reply_tokens=96,
    users_in_launch_file=r"--parallel (\d+)",
    users_in_log=r"n_slots = (\d+)",
    more_held=("kv_dtype", "speculation"),
)
OLLAMA = Engine(
    name="ollama",
    fixture="ollama",
    model_fixture="gguf",
    reply_tokens=8,
    users_in_launch_file=r"OLLAMA_NUM_PARALLEL=(\d+)",
    users_in_log=r"\bParallel:(\d+)",
    more_held=("kv_dtype", "flash_attention"),
)


@pytest.fixture
def thin_gguf(engines, tmp_path):
    """A Llama of two narrow layers. The tuner times the replies and does not read them."""
    file = tmp_path / "thin.gguf"
    fit_params = engines / "llama.cpp/bin/llama-fit-params"
    write_standin(file, THIN["llama"] | {"block_count": 2}, fit_params, vocabulary=4096)
    return file


@pytest.mark.usefixtures("short_calibration")
@pytest.mark.parametrize(
    "engine", [LLAMACPP, pytest.param(OLLAMA, marks=pytest.mark.thorough)], ids=lambda engine: engine.name
)
def test_a_stopped_tuning_resumes_and_its_verdict_rests_on_real_trials(request, engine, home, tmp_path):
    request.getfixturevalue(engine.fixture)
    project = save_project(tmp_path / "project.yaml", engine, request.getfixturevalue(engine.model_fixture))
    calibration = cli_json("calibrate", project)
    held = [f"--hold={name}" for name in (*HELD.split(","), *engine.more_held)]
    command = "tune", project, "--goal", "ttfb", "--budget", "1h", *held

    stopped = stop_after_a_trial(command, home)
    assert stopped["finding"] is None
    result = cli_json(*command, "--resume", "--apply")

    assert alive(descendants()) == []
    (folder,) = home.glob("tunings/*")
    record = read_json(folder / "tuning.json")
    assert Path(result["folder"]) == folder
    assert (result["engine"], result["simulated"], result["finished"]) == (engine.name, False, True)
    assert record["calibration_error"] == calibration["error"]
    assert record["candidates"][: len(stopped["candidates"])] == stopped["candidates"]
    assert record["trials"][: len(stopped["trials"])] == stopped["trials"]
    assert len(record["trials"]) > len(stopped["trials"])

    users_tried = {check_trial(engine, record, trial, folder) for trial in record["trials"]}
    assert min(users_tried) == 1 < max(users_tried)
    check_verdict(record, result)
    assert users_planned(project) == result["changes"].get("max_num_seqs", 1)


def save_project(path, engine, gguf):
    """Its users must queue for one slot, so the simulation always finds a candidate that is worth a trial."""
    settings = "max_cpus=1", "max_num_seqs=1", "max_model_len_stage0=1024"
    cli(
        "plan",
        "--engine",
        engine.name,
        "--model",
        gguf,
        *(f"--set={text}" for text in settings),
        "--save",
        path,
    )
    workload = {
        "mode": "concurrency",
        "concurrency": USERS,
        "requests": USERS,
        "input_tokens": 32,
        "output_tokens": engine.reply_tokens,
    }
    path.write_text(yaml.safe_dump(yaml.safe_load(path.read_text()) | {"workload": workload}))
    return path


def users_planned(project):
    return cli_json("plan", project)["engines"][0]["stages"][0]["max_num_seqs"]


def read_json(path):
    return json.loads(path.read_text())


def stop_after_a_trial(command, home):
    """Interrupts the command while its engine runs, and returns the record that it leaves."""

    def records_with_a_trial():
        return [path for path in home.glob("tunings/*/tuning.json") if read_json(path)["trials"]]

    with start_cli(*command) as process:
        try:
            wait_for(lambda: records_with_a_trial() or process.poll() is not None, timeout_s=600)
            assert process.poll() is None, process.stderr.read()
            started = descendants(process.pid)
        finally:
            process.send_signal(signal.SIGINT)
        _, told = process.communicate(timeout=120)
    assert process.returncode == 130, told
    assert "--resume" in told
    assert started
    assert alive(started) == []
    (path,) = records_with_a_trial()
    return read_json(path)


def check_trial(engine, record, trial, folder):
    """Checks that the engine ran with the candidate's settings, and returns how many users those allow."""
    users = record["candidates"][trial["candidate"]]["changes"].get("max_num_seqs", 1)
    run_folder = folder / trial["folder"]
    log = run_folder / "engine-0.log"
    launch_text = "".join(path.read_text() for path in run_folder.glob("engine-0*") if path != log)
    assert set(re.findall(engine.users_in_launch_file, launch_text)) == {str(users)}
    assert set(re.findall(engine.users_in_log, log.read_text())) == {str(users)}

    run = read_json(run_folder / "run.json")
    assert (run["state"], run["simulated"], trial["error"]) == ("finished", False, "")
    measured = [request for request in json_lines(run_folder / "requests.jsonl") if not request.get("warmup")]
    assert [request["state"] for request in measured] == ["completed"] * USERS
    assert all(0 < request["output_tokens"] <= engine.reply_tokens for request in measured)
    assert trial["figures"]["ttfb_p95_ms"] == run["summary"]["ttfb_ms"]["p95"]
    return users


def check_verdict(record, result):
    """Works the verdict out again from the trials' own figures."""

    def mean_ttfb_ms(candidate, trials):
        own = [trial["figures"]["ttfb_p95_ms"] for trial in trials if trial["candidate"] == candidate]
        return geometric_mean(own)

    screening = [trial for trial in record["trials"] if not trial["confirming"]]
    confirming = [trial for trial in record["trials"] if trial["confirming"]]
    screened = {trial["candidate"]: mean_ttfb_ms(trial["candidate"], screening) for trial in screening}
    assert screened.keys() == {0, *record["finalists"]}
    challenger = record["challenger"]
    if challenger is None:
        assert min(screened.values()) >= 0.98 * screened[0]
        assert (result["outcome"], result["changes"], confirming) == ("keep", {}, [])
        return

    assert challenger == min(screened, key=screened.get)
    assert record["pairs"] >= 3
    assert sorted(trial["candidate"] for trial in confirming) == sorted([0, challenger] * record["pairs"])
    gain = 1 - mean_ttfb_ms(challenger, confirming) / mean_ttfb_ms(0, confirming)
    least_gain, most_gain = result["interval"]
    assert result["gain"] == pytest.approx(gain)
    assert least_gain <= gain <= most_gain
    if least_gain > 0 and gain >= 0.02:
        assert (result["outcome"], result["changes"]) == ("gain", record["candidates"][challenger]["changes"])
    else:
        assert (result["outcome"], result["changes"]) == ("keep", {})
