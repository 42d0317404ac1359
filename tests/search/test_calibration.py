import dataclasses
from pathlib import Path

import pytest
from msgspec.structs import replace

from edge_tuner.app.tuning.calibrations import read_calibration_status
from edge_tuner.schema.errors import EdgeTunerError
from edge_tuner.schema.plan.disturbance import BUSY_VARIABLE
from edge_tuner.schema.plan.engine_report import EngineReport
from edge_tuner.schema.plan.speeds import KNOTS, Calibration, CoreCost, Speeds, StepCost
from edge_tuner.schema.units import GIB
from edge_tuner.search.calibration import probe_fits
from edge_tuner.search.calibration.calibration import calibrate
from edge_tuner.search.calibration.terms import Terms
from edge_tuner.search.calibration.wording import cost_table
from edge_tuner.search.prediction.prediction import predict
from edge_tuner.storage.calibrations import keep_calibration, read_calibration
from tests.support.builders import GGUF, SPEECH, cpu_device, gpu_device, setup_for
from tests.support.processes import cli, cli_json
from tests.support.virtual_rig import VirtualRig, speeds_of


def predicted_at(speeds, rig, arrangement):
    return predict(arrangement.project, arrangement.plan, rig.workload(arrangement.project.workload), speeds)


def largest_error(rig, fitted, **changes):
    """Returns the largest error on a set-up and a load that no probe had."""
    load = {"requests": 60, "rate": 2.0, "input_tokens": 300, "output_tokens": 40, "lengths": "lognormal"}
    arrangement = rig.arrange({"max_num_seqs": 6, **load, **changes})
    guess = predicted_at(fitted, rig, arrangement)
    truth = predicted_at(rig.speeds, rig, arrangement)
    return max(abs(getattr(guess, name).p50 / getattr(truth, name).p50 - 1) for name in ("ttfb_ms", "e2e_ms"))


def test_hidden_costs_are_recovered_well_enough_to_predict_other_set_ups():
    rig = VirtualRig(setup_for(cpu_device()), speeds_of(0.02, 0.0005))
    fit = calibrate(rig)
    assert [point.cores for point in fit.speeds.by_cores] == [4, 2]
    assert fit.speeds.contention == pytest.approx(0.25, abs=0.02)
    assert (fit.error, fit.start_s, rig.starts) == (pytest.approx(0, abs=0.02), pytest.approx(10), 2)
    for changes in ({}, {"engines": 2}, {"max_cpus": 3, "max_num_batched_tokens": 128}):
        assert largest_error(rig, fit.speeds, **changes) < 0.05
    assert largest_error(rig, Speeds()) > 0.3


def test_llama_cpp_attends_to_short_parts_of_a_prompt_at_the_cost_of_decoding():
    plain = speeds_of(0.02, 0.0005)
    hidden = [replace(point, cost=replace(point.cost, tile_tokens=64)) for point in plain.by_cores]
    rig = VirtualRig(setup_for(cpu_device(), GGUF), replace(plain, by_cores=tuple(hidden)))
    short = {"input_tokens": 188, "lengths": "fixed", "output_tokens": 4, "max_num_batched_tokens": 128}
    assert (
        largest_error(rig, calibrate(rig).speeds, **short) < 0.02 < 0.1 < largest_error(rig, plain, **short)
    )


def test_noise_shows_in_the_error():
    assert calibrate(VirtualRig(setup_for(cpu_device()), speeds_of(), noise=0.2)).error > 0.05


def test_a_slow_device_gets_fewer_probes_rather_than_more_time():
    rig = VirtualRig(setup_for(cpu_device()), speeds_of(0.2, 0.01))
    assert calibrate(rig).error < 0.1
    assert rig.now < 300


def test_where_two_engines_do_not_fit_one_is_measured_on_half_of_the_cores():
    fit = calibrate(VirtualRig(setup_for(cpu_device(ram=6 * GIB)), speeds_of()))
    assert ([point.cores for point in fit.speeds.by_cores], fit.speeds.contention) == ([4, 2], None)


def test_on_a_gpu_cores_do_not_count_and_a_neighbour_does():
    speeds = speeds_of(contention=0.8, serial=1)
    fit = calibrate(VirtualRig(setup_for(gpu_device(16 * GIB)), speeds))
    assert (len(fit.speeds.by_cores), fit.speeds.contention) == (1, pytest.approx(0.8, abs=0.05))


def test_speech_is_fitted_by_one_factor():
    fit = calibrate(
        VirtualRig(setup_for(cpu_device(), SPEECH), Speeds(speech_factor=1.7, scales_class_costs=True))
    )
    assert fit.speeds.speech_factor == pytest.approx(1.7, rel=0.05)


def test_an_engine_that_crashes_fails_the_calibration_with_its_cause():
    with pytest.raises(EdgeTunerError, match="It crashed"):
        calibrate(VirtualRig(setup_for(cpu_device()), None))


def stored_for(setup, **fields):
    model = setup.plan.model
    calibration = Calibration(
        made="2026-01-02T03:04:05+00:00",
        engine="vllm",
        engine_version="0.32.0",
        model=model.name,
        model_bytes=model.file_bytes,
        power_mode="15W",
        settings={"precision": setup.plan.first_stage.dtype, "mode": "eager"},
        error=0.04,
        start_s=40,
        took_s=200,
        speeds=speeds_of(),
        device=setup.plan.device,
    )
    return keep_calibration(replace(calibration, **fields))


@pytest.mark.parametrize(
    ("version", "mode", "values", "problem"),
    [
        ("0.32.0", "15W", {"engines": 2, "max_num_seqs": 7}, ""),
        ("0.33.0", "15W", {}, "the engine's version was 0.32.0 and is 0.33.0."),
        ("0.32.0", "MAXN", {}, "the power mode was 15W and is MAXN."),
        ("0.32.0", "15W", {"enforce_eager_stage0": False}, "the mode was eager and is graph."),
    ],
)
def test_a_change_that_bears_on_speed_makes_it_stale(version, mode, values, problem):
    stored_for(setup_for(cpu_device()))
    setup = setup_for(cpu_device(), report=EngineReport(version=version), **values)
    host = dataclasses.replace(setup.host, power_mode=mode)
    status = read_calibration_status(dataclasses.replace(setup, host=host))
    assert (status.problem, status.basis) == (problem, "stale" if problem else "calibrated")
    assert status.speeds == speeds_of()


def test_it_is_not_used_for_another_model_or_device_and_a_broken_file_only_says_so():
    setup = setup_for(cpu_device())
    path = stored_for(setup)
    assert read_calibration_status(setup_for(cpu_device(), "qwen3-0.6b")).basis == "rough"
    assert read_calibration_status(setup_for(cpu_device(8))).basis == "rough"
    path.write_text(path.read_text().replace("error: 0.04", "error: -1"))
    assert read_calibration_status(setup).basis == "rough"
    assert f"{path}, line" in str(read_calibration_status(setup))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_copy_plans_for_its_device_on_another_machine(tmp_path, encoding):
    made = stored_for(setup_for(cpu_device(name="Bench box", cpu_model="Other")))
    (copy := tmp_path / "copy.yaml").write_bytes(made.read_text().replace("\n", "\r\n").encode(encoding))
    made.unlink()
    assert [cli_json("calibrate", "--import", copy)["device"] for _ in range(2)] == ["bench-box"] * 2
    found = cli_json("predict", "--device", "bench-box", "--rate", 0.01)
    assert (found["basis"], found["calibration_error"]) == ("calibrated", 0.04)
    assert found["ttfb_ms"]["p50"] == pytest.approx(172, abs=1)
    assert cli_json("predict")["basis"] == "rough"


def test_what_cannot_be_calibrated_or_imported_says_why(tmp_path):
    assert "nothing to measure" in cli("calibrate", status=1).stderr
    assert "Calibrate there" in cli("calibrate", "--device", "orin-nano", status=1).stderr
    assert "no calibration" in cli("calibrate", "--show", status=1).stderr
    (tmp_path / "project.yaml").write_text("model: qwen3-0.6b")
    assert (
        "missing required field" in cli("calibrate", "--import", tmp_path / "project.yaml", status=2).stderr
    )


def test_a_calibration_of_format_1_still_opens():
    calibration = read_calibration(Path(__file__).parents[1] / "data/calibration-format-1.yaml")
    assert (calibration.speeds, calibration.power_mode) == (speeds_of(), "15W")


def test_a_cached_template_is_not_computed_but_is_attended_to():
    load = {"requests": 1, "input_tokens": 100, "output_tokens": 9}
    rig = VirtualRig(setup_for(cpu_device(), GGUF, **load), speeds_of())
    whole = predicted_at(rig.speeds, rig, rig.arrange({}))
    cached = predicted_at(replace(rig.speeds, template_tokens=40), rig, rig.arrange({}))
    assert cached.ttfb_ms.p50 < whole.ttfb_ms.p50 - 40
    assert cached.tpot_ms.p50 == pytest.approx(whole.tpot_ms.p50)


def test_the_users_own_lengths_and_batch_are_probed_first():
    load = {"input_tokens": 700, "mode": "concurrency", "concurrency": 2}
    rig = VirtualRig(setup_for(cpu_device(), **load), speeds_of())
    calibrate(rig)
    _warm_up, alone, batch = (measured.project.workload for measured in rig.measured[:3])
    assert [(probe.input_tokens, probe.concurrency) for probe in (alone, batch)] == [(700, 1), (700, 2)]


def test_the_stated_error_is_on_probes_that_the_fit_has_not_seen(monkeypatch):
    seen = []
    monkeypatch.setattr(probe_fits, "_errors", lambda runs, speeds: seen.append((runs, speeds)) or [0.0])
    rig = VirtualRig(setup_for(cpu_device()), speeds_of())
    rig.truth = lambda arrangement: speeds_of().scaled(
        1.05 if arrangement.project.workload.input_tokens == 448 else 1
    )
    fitted = calibrate(rig)
    assert sum(len(runs) for runs, _ in seen) == fitted.probes
    assert all(speeds.by_cores != fitted.speeds.by_cores for _, speeds in seen)


def test_a_costlier_kernel_for_wide_passes_is_found():
    cost = Terms(narrow_pass=0.01, narrow_token=0.008, wide_pass=0.09, wide_token=0.001).as_cost(64)
    hidden = Speeds(by_cores=(CoreCost(cores=4, cost=cost), CoreCost(cores=2, cost=cost.scaled(2))))
    fitted = calibrate(VirtualRig(setup_for(cpu_device(), GGUF), hidden)).speeds.by_cores[0].cost
    for tokens in (1, 7, 31, 32, 300):
        assert fitted.time_s(tokens) == pytest.approx(cost.time_s(tokens), rel=0.1)
    assert fitted.time_s(31) > 1.8 * fitted.time_s(32)


def test_the_table_shows_whole_costs_whichever_term_holds_them():
    cost = StepCost(step_s=(0.1,) * len(KNOTS), prefill_pair_s=1e-5, request_s=0.01)
    speeds = Speeds(by_cores=(CoreCost(cores=1, cost=cost),))
    rows, header = cost_table(read_calibration(stored_for(setup_for(cpu_device()), speeds=speeds)))
    assert (header, dict(rows)["Prompt of 512"]) == (("Work", "1 core"), "1,421 ms")


def test_a_calibration_made_on_a_busy_machine_says_so_and_is_not_fresh(monkeypatch):
    monkeypatch.delenv(BUSY_VARIABLE)
    setup = setup_for(cpu_device())
    stored_for(setup, other_load=0.35, power_mode=setup.host.power_mode)
    status = read_calibration_status(setup)
    assert (status.problem, status.fresh) == ("", None)
    assert "Other programs were using 35% of the CPU" in str(status)
    stored_for(setup, other_load=0.05, power_mode=setup.host.power_mode)
    assert read_calibration_status(setup).fresh


@pytest.mark.parametrize(
    ("fields", "is_own", "is_kept"),
    [
        ({"other_load": 0.35}, True, True),
        ({"other_load": 0.35}, False, False),
        ({"other_load": 0.05}, False, True),
        ({"settings": {"precision": "another"}}, True, False),
    ],
)
def test_a_resumed_tuning_keeps_its_own_calibration_of_a_busy_machine(monkeypatch, fields, is_own, is_kept):
    monkeypatch.delenv(BUSY_VARIABLE)
    setup = setup_for(cpu_device())
    stored_for(setup, made="2026-01-02T03:04:05+00:00", power_mode=setup.host.power_mode, **fields)
    started = "2026-01-02T03:00:00+00:00" if is_own else "2026-01-02T04:00:00+00:00"
    assert bool(read_calibration_status(setup).for_tuning(started)) == is_kept


def test_the_load_of_other_programs_counts_over_all_probes():
    class LaterBusy(VirtualRig):
        def measure(self, arrangement):
            measured = super().measure(arrangement)
            load = 0.8 if len(arrangement.plan.engines) == 2 else 0.0
            return measured._replace(summary=replace(measured.summary, other_load=load))

    assert 0.3 < calibrate(LaterBusy(setup_for(cpu_device()), speeds_of())).other_load < 0.6
