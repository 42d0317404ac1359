"""Searches on a far machine, and this computer's copies of what they store. The engines are simulated."""

import json
import shutil
import signal
import sys
from pathlib import Path, PurePosixPath

import pytest
from msgspec.structs import replace

from edge_tuner.app.machines.pool import close_machines
from edge_tuner.app.project.setup import set_up
from edge_tuner.app.project.sources import read_host
from edge_tuner.app.tuning.mirror import has_copy, mirror_searches, tuning_folder
from edge_tuner.app.tuning.snapshots import set_up_from, snapshot_of
from edge_tuner.hardware.probe import probe
from edge_tuner.machine.local import LOCAL
from edge_tuner.storage.calibrations import read_calibration, write_calibration
from edge_tuner.storage.devices import probe_name
from edge_tuner.storage.settings import change_settings
from edge_tuner.storage.tunings import held_tuning, stored_tunings, tunings_folder
from tests.search.test_calibration import stored_for
from tests.support.builders import setup_for
from tests.support.processes import cli, cli_json, start_cli, wait_for
from tests.support.ssh import CHECKOUT, write_script

HELD = "engines,cores,admission,max_num_batched_tokens,prefix_cache_bytes,policy"


def files_in(folder):
    paths = (path for path in folder.rglob("[!.]*") if path.is_file())
    return {path.relative_to(folder): path.read_bytes() for path in paths}


def records_on(device):
    return [json.loads(path.read_text()) for path in device.home.glob("tunings/*/tuning.json")]


def calibrate_on_board(device, **fields):
    """Stores a calibration where the board's own command line would."""
    made = stored_for(setup_for(probe()), power_mode=read_host(LOCAL).power_mode, **fields)
    (device.home / "calibrations").mkdir(parents=True, exist_ok=True)
    return Path(shutil.move(made, device.home / "calibrations" / made.name))


@pytest.fixture
def tune(sshd, tmp_path):
    """The words of a short tuning, on a workload file that the device cannot see."""
    requests = [{"prompt": f"Say {number}", "output_tokens": 8, "timestamp": 0} for number in range(6)]
    (workload := tmp_path / "load.jsonl").write_text("\n".join(map(json.dumps, requests)))
    settings = "--set", "max_num_seqs=1", "--set", "engines=1"
    return "tune", "--device", sshd.address, "--workload", workload, *settings, "--hold", HELD


def test_a_tuning_is_stopped_and_resumed_and_then_ends_with_no_client(sshd, tune):
    with start_cli(*tune) as process:
        wait_for(lambda: any(record["trials"] for record in records_on(sshd)) or process.poll() is not None)
        process.send_signal(signal.SIGINT)
        told = process.communicate()[1]
    assert (process.returncode, "--resume" in told) == (130, True), told
    (stopped,) = records_on(sshd)
    (original,) = sshd.home.glob("tunings/*")
    copy = tunings_folder(sshd.address) / original.name
    assert files_in(copy) == files_in(original)

    with start_cli(*tune, "--resume") as process:
        wait_for(lambda: records_on(sshd) != [stopped])
        sshd.cut()
        process.kill()
    wait_for(lambda: records_on(sshd)[0]["finding"], timeout_s=90)
    sshd.restore()
    assert records_on(sshd)[0]["finding"]["text"] in cli("connect", sshd.address).stderr
    assert files_in(copy) == files_in(original)
    assert records_on(sshd)[0]["trials"][: len(stopped["trials"])] == stopped["trials"]
    assert not list(stored_tunings())


def test_another_command_is_refused_and_can_follow_a_tuning_to_the_same_report(sshd, tune):
    with start_cli(*tune, "--set", "warmup=500", "--json") as first:
        wait_for(lambda: any(sshd.home.glob("tunings/*/trial-01")) or first.poll() is not None)
        assert "busy with a tuning" in cli(*tune, status=1).stderr
        with start_cli("jobs", "--device", sshd.address, "--follow", "--json") as second:
            assert "Following a tuning" in second.stderr.readline()
            assert "left)" in second.stderr.readline()
            first.send_signal(signal.SIGINT)
            reports = [process.communicate()[0] for process in (first, second)]
    assert (first.returncode, second.returncode) == (130, 130)
    assert json.loads(reports[0]) == json.loads(reports[1])
    assert json.loads(reports[0])["candidates"]


def test_a_sweep_is_measured_on_the_device_and_predicted_while_that_is_off(fake_ssh):
    command = "capacity", "--device", fake_ssh.address, "--output-tokens", 2, "--input-tokens", 8
    found = cli_json(*command, "--target", "ttfb_ms=1")
    assert [point["users"] for point in found["measured"]] == [1]
    (original,) = fake_ssh.home.glob("tunings/*")
    assert json.loads((original / "capacity.json").read_text()) == found
    assert files_in(tunings_folder(fake_ssh.address) / original.name) == files_in(original)
    close_machines()
    fake_ssh.cut()
    assert cli_json(*command, "--target", "ttfb_ms=1", "--predicted")["predicted"] == found["predicted"]
    assert "No network leads" in cli(*command, status=1).stderr


def test_machines_with_the_same_hardware_keep_their_own_calibrations(fake_ssh):
    def error_for(device):
        return cli_json("predict", "--requests", 1, "--device", device)["calibration_error"]

    twin = "ssh://twin"
    assert error_for(twin) is None
    close_machines()  # The fake ssh leads to one device, so the twin must not see what follows.
    calibrate_on_board(fake_ssh, error=0.02)
    assert (error_for(fake_ssh.address), error_for("this-machine")) == (0.02, None)
    stored_for(setup_for(probe()), error=0.07)
    close_machines()
    fake_ssh.cut()
    assert cli_json("calibrate", "--show", "--device", fake_ssh.address)["error"] == 0.02
    devices = fake_ssh.address, probe_name(fake_ssh.address), twin, "this-machine"
    assert list(map(error_for, devices)) == [0.02, 0.02, None, 0.07]


def test_a_calibration_is_imported_onto_a_far_machine(fake_ssh, tmp_path):
    made = shutil.move(stored_for(setup_for(probe())), tmp_path / "made.yaml")
    assert cli_json("calibrate", "--import", made, "--device", fake_ssh.address)["device"] == fake_ssh.address
    (kept,) = fake_ssh.home.glob("calibrations/*.yaml")
    assert read_calibration(kept) == read_calibration(made)
    assert "no calibration" in cli("calibrate", "--show", status=1).stderr


def test_a_tuning_is_copied_again_only_when_it_has_changed(fake_ssh):
    machine = fake_ssh.connect()
    original = shutil.copytree(
        Path(__file__).parents[1] / "data/tuning-format-1", fake_ssh.home / "tunings/a b"
    )
    with held_tuning(original):
        assert mirror_searches(machine) == ([], [])
    (copy,), problems = mirror_searches(machine)
    assert (files_in(copy), problems) == (files_in(original), [])
    shutil.rmtree(copy)
    assert mirror_searches(machine) == ([], [])
    (original / "trial-99").mkdir()
    (original / "trial-99/run.json").write_text("{}")
    assert mirror_searches(machine) == ([copy], [])
    assert files_in(copy) == files_in(original)


def test_only_an_unchanged_result_counts_as_copied(fake_ssh):
    def are_copied():
        results = map(PurePosixPath, (calibration, tuning))
        return [has_copy(fake_ssh.address, path, lambda file: Path(file).read_text()) for path in results]

    calibration = calibrate_on_board(fake_ssh)
    tuning = shutil.copytree(
        Path(__file__).parents[1] / "data/tuning-format-1", fake_ssh.home / "tunings/one"
    )
    assert are_copied() == [False, False]
    mirror_searches(fake_ssh.connect())
    assert are_copied() == [True, True]
    write_calibration(replace(read_calibration(calibration), error=0.5), calibration)
    (tuning / "tuning.json").write_text("{}")
    assert are_copied() == [False, False]


@pytest.mark.parametrize("name", ["..", "../../runs", "/etc", r"C:\Users", ""])
def test_no_name_of_a_tuning_leads_out_of_the_mirror(name):
    assert tuning_folder("ssh://board", name).resolve().parent == tunings_folder("ssh://board").resolve()


def test_the_worker_plans_as_the_client_did_and_gets_no_key_that_it_does_not_need():
    setup = setup_for(probe(), engines=2)
    settings = change_settings(api_keys={"http://127.0.0.1:1": "a-secret"})
    setup = set_up(setup.project, setup.host.with_user_settings(settings), setup.resolved)
    snapshot = snapshot_of(setup)
    again = set_up_from(snapshot, power_mode="MAXN")
    in_its_mode = replace(setup.plan, device=replace(setup.plan.device, power_mode="MAXN"))
    assert (again.plan, again.host.machine, again.host.power_mode) == (in_its_mode, LOCAL, "MAXN")
    assert b"a-secret" not in snapshot


def test_the_device_need_not_detect_a_workloads_encoding(fake_ssh, tmp_path):
    """Detecting it takes much memory, so the device's detector is one that cannot be loaded."""
    (fake_ssh.folder / "chardet.py").write_text("raise ImportError('The detector was loaded.')")
    write_script(
        fake_ssh.bin / "edge-tuner",
        f'PYTHONPATH={CHECKOUT}:{fake_ssh.folder} exec {sys.executable} -m edge_tuner "$@"',
    )
    prompt = "Расскажи мне, пожалуйста, какая сегодня погода в нашем городе"
    (workload := tmp_path / "load.csv").write_text(f'prompt,output_tokens\n"{prompt}",2\n', encoding="cp1251")
    with start_cli("tune", "--device", fake_ssh.address, "--workload", workload, "--hold", HELD) as process:
        wait_for(lambda: list(fake_ssh.home.glob("tunings/*/*/requests.jsonl")) or process.poll() is not None)
        process.send_signal(signal.SIGINT)
        told = process.communicate()[1]
    assert (process.returncode, "detector" in told) == (130, False), told
