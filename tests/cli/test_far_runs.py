"""`run` and `jobs` on a device, with simulated engines."""

import json
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from edge_tuner.results.labels import change_label
from edge_tuner.results.stored import read_listed_run
from edge_tuner.storage.settings import change_settings
from tests.support.far_jobs import contents, engines, requests_on, runs_on
from tests.support.processes import cli, cli_json, start_cli, wait_for
from tests.support.servers import ScriptedEngine

LOAD = ("--engine", "simulated", "--concurrency", 4, "--input-tokens", 8, "--output-tokens", 2)


@pytest.fixture
def there(fake_ssh):
    return "--device", fake_ssh.address


@pytest.fixture
def endless_run(fake_ssh, there):
    with start_cli("run", *there, *LOAD, "--requests", 20_000, "--json") as run:
        wait_for(lambda: requests_on(fake_ssh))
        yield run
        run.kill()


def test_a_far_run_reports_as_a_local_one_and_opens_with_the_device_off(fake_ssh, there, tmp_path):
    out = tmp_path / "out"
    out.mkdir()
    (out / "notes.txt").write_text("mine")
    far = cli_json("run", *there, *LOAD, "--requests", 4, "--out", out)
    here = cli_json("run", *LOAD, "--requests", 4)
    assert (far.keys(), far["requests"], far["folder"]) == (here.keys(), here["requests"], str(out))
    assert contents(out) == contents(runs_on(fake_ssh)[0]) | {Path("notes.txt"): b"mine"}
    assert not engines(fake_ssh)
    assert "is there already" in cli("run", *there, *LOAD, "--out", out, status=2).stderr
    repeats = cli_json("compare", out, shutil.copytree(out, tmp_path / "b"), "--repeat", 1)
    assert len(runs_on(fake_ssh)) == 3, repeats
    fake_ssh.cut()
    assert "board" in cli("compare", out, here["folder"]).stdout


def test_a_killed_commands_job_is_found_and_stopped_and_its_deleted_mirror_stays_away(
    fake_ssh, there, endless_run
):
    endless_run.kill()
    assert [job["kind"] for job in cli_json("jobs", *there)["jobs"]] == ["run"]
    assert f"edge-tuner jobs --device {fake_ssh.address}" in cli("run", *there, *LOAD, status=1).stderr
    (mirror,) = cli_json("jobs", *there, "--stop")["fetched"]
    assert read_listed_run(Path(mirror)).info.state == "stopped"
    assert not engines(fake_ssh)
    shutil.rmtree(mirror)
    assert cli_json("runs", *there) == {"runs": []}
    assert cli("jobs", *there, "--follow").stdout == "board has no job.\n"


def test_an_interrupt_ends_a_commands_own_job_and_not_one_that_it_follows(fake_ssh, there, endless_run):
    with (
        start_cli("jobs", *there, "--follow") as leaving,
        start_cli("jobs", *there, "--follow", "--json") as staying,
    ):
        for follower in (leaving, staying):
            assert any("Replay:" in line for line in follower.stderr)
        leaving.send_signal(signal.SIGINT)
        assert "It goes on." in leaving.communicate()[1]
        seen = requests_on(fake_ssh)
        wait_for(lambda: requests_on(fake_ssh) > seen + 8)
        endless_run.send_signal(signal.SIGINT)
        printed, told = staying.communicate()
    assert json.loads(printed) == json.loads(endless_run.communicate()[0])
    assert "stopped by another client" in told
    assert [command.returncode for command in (leaving, staying, endless_run)] == [130] * 3


def test_an_interrupt_while_the_link_is_down_says_that_the_job_goes_on(fake_ssh, endless_run):
    fake_ssh.cut()
    assert any("The job goes on there" in line for line in endless_run.stderr)
    endless_run.send_signal(signal.SIGINT)
    assert "The stop could not be sent to board." in endless_run.communicate()[1]
    assert (endless_run.returncode, bool(engines(fake_ssh))) == (130, True)


def test_any_command_fetches_a_run_that_was_made_on_the_device_itself(fake_ssh, there):
    on_the_device = [fake_ssh.bin / "edge-tuner", "run", *map(str, LOAD), "--requests", "1"]
    subprocess.run(on_the_device, env={**fake_ssh.environment}, check=True, capture_output=True)
    assert "Fetched 1 run from board" in cli("probe", *there).stderr
    (mirror,) = cli_json("runs")["runs"]
    assert read_listed_run(Path(mirror["folder"])).info.project.device == fake_ssh.address


def test_a_name_comes_from_the_device_and_a_deleted_mirror_leaves_the_original(fake_ssh, there):
    cli("run", *there, *LOAD, "--requests", 1)
    (original,) = runs_on(fake_ssh)
    change_label(original, name="named there")
    assert cli_json("runs", "named there", *there, "--note", "noted here")["name"] == "named there"
    assert cli_json("runs", "named there", *there)["note"] == "noted here"
    assert "The original stays on board" in cli("runs", "named there", "--delete", input="y\n").stderr
    assert (cli_json("runs", *there), runs_on(fake_ssh)) == ({"runs": []}, [original])


def test_jobs_needs_a_device():
    assert "--device ssh://HOST" in cli("jobs", status=2).stderr


def test_a_key_and_a_consent_for_loopback_hold_on_one_machine_only(fake_ssh, there, tmp_path):
    project = tmp_path / "attached.edgetuner"
    with ScriptedEngine() as server:
        name_there = f"{server.url} on {fake_ssh.address}"
        project.write_text(f"model: any\nengine: attached\ntask: chat\nendpoints: ['{server.url}']\n")
        run = "run", project, "--requests", 1
        change_settings(api_keys={server.url: "laptop"}, trusted_endpoints=(server.url,))
        assert f"send requests to {name_there}" in cli(*run, *there, status=2).stderr
        cli(*run, *there, "--endpoint", server.url)
        assert server.keys == {None}

        change_settings(api_keys={f"{server.url}/v1 on {fake_ssh.address}": "device"})
        cli(*run)
        assert server.keys == {None}
        cli(*run, *there)
        assert server.keys == {None, "Bearer device"}


def test_compare_and_report_fetch_the_runs_that_they_are_given(fake_ssh, there, tmp_path):
    def run_on_board():
        words = [fake_ssh.bin / "edge-tuner", "run", *map(str, LOAD), "--requests", "2", "--json"]
        printed = subprocess.check_output(words, env={**fake_ssh.environment}, stderr=subprocess.DEVNULL)
        return Path(json.loads(printed)["folder"]).name

    first = run_on_board()
    assert cli_json("report", first, *there, "-o", tmp_path / "report.json")["files"]
    assert cli_json("compare", first, run_on_board(), *there)["baseline"]["machine"] == "board"


def test_a_script_that_starts_the_shell_itself_can_stand_in_for_ssh(fake_ssh, there):
    """Unlike ssh, it passes on all of its variables."""
    fake_ssh.program.write_text(fake_ssh.program.read_text().replace("env -i ", ""))
    assert "simulated engine, on board." in cli("run", *there, *LOAD, "--requests", 1).stderr
