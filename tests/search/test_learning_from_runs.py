"""A run of started engines improves the stored calibration, unless its machine was busy."""

import os
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

from edge_tuner.results.stored import open_run
from edge_tuner.schema.plan.disturbance import BUSY_VARIABLE
from edge_tuner.schema.plan.speeds import Calibration
from edge_tuner.search.calibration.settings import cost_settings
from edge_tuner.storage.calibrations import read_calibration, stored_path, write_calibration
from tests.support.builders import write_checkpoint
from tests.support.processes import cli, cli_json, write_fake_vllm
from tests.support.virtual_rig import speeds_of

LOAD = "--requests", 2, "--concurrency", 1, "--input-tokens", 40, "--output-tokens", 50


@contextmanager
def busy_cores():
    with ExitStack() as stack:
        for _ in range(os.cpu_count()):
            spinner = stack.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"]))
            stack.callback(spinner.kill)
        yield


def calibrate_as_run(run, home):
    """Stores a calibration, far slower than the engine, for the set-up of this run. Returns its path."""
    info = open_run(Path(run["folder"])).info
    calibration = Calibration(
        made="2026-01-02T03:04:05+00:00",
        engine=info.engine,
        engine_version=info.engine_version,
        model=info.plan.model.name,
        model_bytes=info.plan.model.file_bytes,
        power_mode=info.power_mode,
        settings=cost_settings(info.plan),
        error=0.04,
        start_s=1,
        took_s=1,
        speeds=speeds_of(),
        device=info.plan.device,
    )
    path = home / "calibrations" / stored_path(calibration).name
    write_calibration(calibration, path)
    return path


def test_a_far_run_improves_the_devices_calibration_and_the_copy_here(fake_ssh, tmp_path, home):
    fake_ssh.environment.update({"EDGE_TUNER_VLLM": str(write_fake_vllm(tmp_path)), BUSY_VARIABLE: "2"})
    plan = "--device", fake_ssh.address, "--model", write_checkpoint(fake_ssh.user_home / "model")
    original = calibrate_as_run(cli_json("run", *plan, *LOAD), fake_ssh.home)
    before = cli_json("predict", *plan, *LOAD)

    cli("run", *plan, *LOAD)

    (copy,) = home.glob("machines/*/calibrations/*.yaml")
    assert read_calibration(copy) == read_calibration(original)
    assert read_calibration(copy).runs == 1
    assert cli_json("predict", *plan, *LOAD)["e2e_ms"]["p50"] < before["e2e_ms"]["p50"] / 2


def test_a_run_on_a_busy_machine_says_so_everywhere_and_teaches_nothing(tmp_path, home, monkeypatch):
    monkeypatch.setenv("EDGE_TUNER_VLLM", str(write_fake_vllm(tmp_path)))
    run = "run", "--model", write_checkpoint(tmp_path / "model"), *LOAD
    first = cli_json(*run)
    path = calibrate_as_run(first, home)
    monkeypatch.delenv(BUSY_VARIABLE)

    with busy_cores():
        busy = cli_json(*run)

    assert (first["busy_machine"], busy["busy_machine"], busy["other_load"] > 0.5) == (False, True, True)
    assert read_calibration(path).runs == 0
    compared = cli("compare", first["folder"], busy["folder"])
    assert f"On a busy machine: {Path(busy['folder']).name}." in compared.stdout + compared.stderr
    cli("report", busy["folder"], "-o", tmp_path / "report.html")
    assert "The machine was busy" in (tmp_path / "report.html").read_text()
