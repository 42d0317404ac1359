import dataclasses

import pytest
from msgspec.structs import replace

from edge_tuner.app.project.setup import set_up
from edge_tuner.app.tuning.calibrations import read_calibration_status
from edge_tuner.machine.deployments import orders
from edge_tuner.machine.parts import engines
from edge_tuner.storage.calibrations import stored_calibrations, write_calibration
from edge_tuner.storage.devices import find_device, read_device
from tests.search.test_calibration import stored_for
from tests.support.builders import setup_for, write_device
from tests.support.processes import cli, cli_json

NANO = ("--device", "orin-nano")


def nano(**fields):
    return replace(read_device(find_device("orin-nano")), **fields)


def board_in(mode):
    setup = setup_for(nano())
    return set_up(setup.project, dataclasses.replace(setup.host, power_mode=mode), setup.resolved)


def cpus_of(plan):
    return [cpu for engine in plan["engines"] for cpu in engine["stages"][0]["cpus"]]


@pytest.mark.parametrize(
    ("device", "typed", "mode", "cores"),
    [
        ("orin-nano", None, "MAXN_SUPER", 6),
        ("orin-nano", "7 w", "7W", 4),
        ("orin-nx", "15W", "15W", 4),
        ("agx-orin", "MODE_30W", "30W", 8),
    ],
)
def test_a_profiles_mode_decides_the_plans_cores(device, typed, mode, cores):
    plan = cli_json("plan", "--device", device, *(("--power-mode", typed) if typed else ()))
    assert (plan["power_mode"], cpus_of(plan)) == (mode, list(range(cores)))


def test_a_lower_mode_is_slower():
    slow, fast = (cli_json("plan", *NANO, "--power-mode", mode) for mode in ("7W", "25W"))
    assert 1.5 * slow["one_user_tokens_per_s"] < fast["one_user_tokens_per_s"]


def test_a_mode_that_the_device_lacks_is_refused_with_those_that_it_has(tmp_path):
    assert "It has 7W, 15W, 25W, MAXN_SUPER." in cli("plan", *NANO, "--power-mode", "9W", status=2).stderr
    assert "No power modes" in cli("plan", "--device", "pi-5", "--power-mode", "7W", status=2).stderr
    (tmp_path / "p.yaml").write_text("device: orin-nano\npower_mode: 9W")
    assert "no power mode 9W" in cli("plan", tmp_path / "p.yaml", status=2).stderr


def test_a_project_keeps_its_mode_until_it_moves_to_a_device_without_it(tmp_path):
    project = tmp_path / "p.yaml"
    cli("plan", *NANO, "--power-mode", "7w", "--save", project)
    assert "power_mode: 7W" in project.read_text()
    assert "in the power mode 7W" in cli("plan", project).stdout
    assert cli_json("plan", project, "--device", "agx-orin")["power_mode"] == "MAXN"


def test_all_services_share_the_mode():
    services = ("--service", "llm=smollm2-135m-instruct", "--service", "stt=whisper-tiny")
    plan = cli_json("plan", *NANO, "--power-mode", "7W", *services)
    assert plan["power_mode"] == "7W"
    assert {cpu for service in plan["services"].values() for cpu in cpus_of(service)} <= {0, 1, 2, 3}


def test_a_machine_is_planned_for_in_the_mode_that_it_is_in(monkeypatch, tmp_path):
    monkeypatch.setattr(engines, "power_mode", lambda _: "balanced")
    assert cli_json("plan", "--power-mode", "balanced")["power_mode"] == "balanced"
    assert "never changes a power mode" in cli("plan", "--power-mode", "15W", status=2).stderr
    (tmp_path / "p.yaml").write_text("power_mode: 15W")
    plan = cli_json("plan", tmp_path / "p.yaml")
    assert plan["power_mode"] == "balanced"
    assert any("not in 15W" in warning for warning in plan["warnings"])


def test_a_probe_with_cores_off_says_that_a_higher_mode_has_more(tmp_path):
    write_device(tmp_path / "d.json", nano(n_logical=4, n_physical=4, clusters=(), power_mode="7W"))
    plan = cli_json("plan", "--device", tmp_path / "d.json", "--power-mode", "25W")
    assert any("25W has 6 cores online" in warning for warning in plan["warnings"])


def test_simulated_runs_have_their_profiles_mode_and_compare_by_it():
    load = ("--engine", "simulated", "--requests", 2, "--concurrency", 1, "--output-tokens", 4, "--warmup", 0)
    runs = [cli_json("run", *NANO, "--power-mode", mode, *load) for mode in ("7W", "25W")]
    assert [run["power_mode"] for run in runs] == ["7W", "25W"]
    assert runs[0]["one_user_tokens_per_s"] == pytest.approx(runs[0]["user_tokens_per_s"], rel=0.5)
    compared = cli_json("compare", *(run["folder"] for run in runs))
    assert compared["others"][0]["settings"]["power mode"] == {"baseline": "7W", "value": "25W"}


@pytest.mark.parametrize(("mode_now", "warns"), [("MODE_30W", False), (None, False), ("MAXN", True)])
def test_a_deployment_warns_on_a_board_in_another_mode(monkeypatch, tmp_path, mode_now, warns):
    plan = ("--device", "agx-orin", "--power-mode", "30W", "--engine", "vllm")
    cli("export", *plan, "--format", "folder", "-o", tmp_path / "out")
    monkeypatch.setattr(orders, "power_mode", lambda _: mode_now)
    for options in ((), ("--prepare",)):
        said = cli("serve", tmp_path / "out", "--port", 0, *options, status=1).stderr
        assert ("planned for the power mode 30W, but the machine is in MAXN" in said) == warns


def test_each_mode_keeps_its_own_calibration_and_borrows_none():
    for mode, error in (("15W", 0.01), ("25W", 0.02)):
        stored_for(board_in(mode), power_mode=mode, error=error)
    assert read_calibration_status(board_in("15W")).calibration.error == 0.01
    assert read_calibration_status(board_in("25W")).calibration.error == 0.02
    other = read_calibration_status(board_in("MAXN_SUPER"))
    assert other.basis == "rough"
    assert "15W, 25W, but not in MAXN_SUPER" in str(other)


def test_a_calibration_under_its_first_name_outlives_one_of_another_mode():
    path = stored_for(board_in("15W"), power_mode=None, error=0.01)
    (earlier,) = stored_calibrations()
    write_calibration(replace(earlier, power_mode="15W"), path)
    stored_for(board_in("25W"), power_mode="25W")
    assert read_calibration_status(board_in("15W")).calibration.error == 0.01
    stored_for(board_in("15W"), power_mode="15W", error=0.03)
    assert read_calibration_status(board_in("15W")).calibration.error == 0.03
    assert sorted(one.power_mode for one in stored_calibrations()) == ["15W", "25W"]


def test_an_imported_calibration_names_the_mode_to_plan_for():
    path = stored_for(board_in("15W"), power_mode="15W")
    said = cli("calibrate", "--import", path).stderr
    options = said.partition("by giving ")[2].partition(".")[0].split()
    assert options[2:] == ["--power-mode", "15W"]
    assert cli_json("plan", *options)["speed_basis"] != "rough"
