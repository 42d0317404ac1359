"""Experts on the CPU: as a planned setting, and where extra flags put them there."""

import pytest

from edge_tuner.app.tuning.readiness import groups_worth_holding
from edge_tuner.kinds.table import KINDS
from edge_tuner.schema.plan.engine_report import EngineReport
from edge_tuner.schema.units import GIB
from edge_tuner.storage.devices import find_device, read_device
from tests.support.builders import GGUF, cpu_device, gpu_device, jetson
from tests.support.gguf_models import QWEN3_30B_A3B, gguf_setup, moe_30b, profile_of, qwen3
from tests.support.virtual_rig import VirtualRig, speeds_of

MODEL = moe_30b()
SMALL_GPU = gpu_device(8 * GIB)
LARGE_GPU = gpu_device(48 * GIB)
ON_GPU = QWEN3_30B_A3B.bytes_of() - QWEN3_30B_A3B.bytes_of("token_embd")


def experts_of(*layers, parts=("up", "gate", "down")):
    return QWEN3_30B_A3B.bytes_of(*(f"blk.{layer}.ffn_{part}_exps" for layer in layers for part in parts))


def planned_flag(setup):
    words = setup.spec(0).arguments[: -len(setup.plan.extra_flags) or None]
    return words[words.index("--n-cpu-moe") + 1] if "--n-cpu-moe" in words else None


def test_the_fewest_experts_leave_the_gpu_and_every_layer_stays():
    setup = gguf_setup(SMALL_GPU, MODEL)
    stage = setup.plan.first_stage
    count = stage.cpu_expert_layers
    assert (setup.plan.fits, stage.gpu_layers, planned_flag(setup)) == (True, 49, str(count))
    assert stage.gpu_weights_bytes == ON_GPU - experts_of(*range(count))
    assert setup.plan.engines[0].footprint.host_bytes > experts_of(*range(count))
    assert gguf_setup(SMALL_GPU, MODEL, cpu_expert_layers=count - 1).plan.first_stage.gpu_layers < 49
    row = next(row for row in setup.plan.engines[0].overrides if row.setting == "Experts on the CPU")
    assert row.fitted_value == f"{count} of 48 layers"


def test_a_30b_model_runs_on_the_bundled_8gb_laptop():
    plan = gguf_setup(read_device(find_device("nvidia-laptop-8gb")), MODEL).plan
    assert (plan.fits, plan.first_stage.gpu_layers) == (True, 49)
    assert 24 < plan.first_stage.cpu_expert_layers < 48


def test_the_gpu_has_room_to_take_in_one_tensor_of_experts():
    def runtime_bytes(**values):
        plan = gguf_setup(LARGE_GPU, MODEL, max_num_batched_tokens=64, **values).plan
        return plan.engines[0].footprint.runtime_bytes

    largest_bytes = experts_of(0, parts=("down",))
    assert 0.8 * largest_bytes < runtime_bytes(cpu_expert_layers=1) - runtime_bytes() <= largest_bytes


def test_holding_the_experts_is_offered_only_where_they_could_move():
    def is_offered(device, model):
        return "cpu_expert_layers" in groups_worth_holding(gguf_setup(device, model))

    assert is_offered(SMALL_GPU, MODEL)
    assert not is_offered(SMALL_GPU, profile_of(qwen3()))
    assert not is_offered(cpu_device(), MODEL)


def test_experts_must_fit_the_ram():
    plan = gguf_setup(gpu_device(8 * GIB, ram=8 * GIB), MODEL).plan
    assert not plan.fits
    assert any("more RAM than is free" in warning for warning in plan.warnings)


def test_whole_layers_leave_only_once_all_experts_have():
    stage = gguf_setup(gpu_device(8 * GIB), MODEL, headroom_bytes=int(6.5 * GIB)).plan.first_stage
    assert 0 < stage.gpu_layers < 49
    assert stage.cpu_expert_layers == 48


@pytest.mark.parametrize("device", [LARGE_GPU, cpu_device(), jetson(64 * GIB), jetson(16 * GIB)])
def test_no_experts_move_where_that_gains_nothing(device):
    setup = gguf_setup(device, MODEL)
    assert (setup.plan.first_stage.cpu_expert_layers, planned_flag(setup)) == (0, None)


def test_a_chosen_count_is_kept_and_automatic_is_its_remedy():
    assert planned_flag(gguf_setup(LARGE_GPU, MODEL, cpu_expert_layers=999)) == "48"
    assert planned_flag(gguf_setup(LARGE_GPU, GGUF, cpu_expert_layers=5)) is None
    plan = gguf_setup(SMALL_GPU, MODEL, cpu_expert_layers=0, gpu_layers=99).plan
    assert not plan.fits
    assert {"cpu_expert_layers": -1} in [remedy.settings for remedy in plan.remedies]


def test_an_engine_without_the_flag_gets_whole_layers():
    setup = gguf_setup(SMALL_GPU, MODEL, report=EngineReport(flags=frozenset(("--port", "--model"))))
    assert (setup.plan.fits, planned_flag(setup)) == (True, None)
    assert setup.plan.first_stage.gpu_layers < 49


def test_llamacpp_divides_a_model_of_an_unknown_architecture_unless_the_user_has():
    metadata = {key.replace("qwen3moe", "novel"): value for key, value in QWEN3_30B_A3B.metadata.items()}
    model = profile_of(QWEN3_30B_A3B._replace(metadata=metadata | {"general.architecture": "novel"}))
    left = gguf_setup(SMALL_GPU, model)
    assert "--fit on" in " ".join(left.spec(0).arguments)
    assert not {"--n-gpu-layers", "--n-cpu-moe"} & set(left.spec(0).arguments)
    assert left.plan.fits
    assert planned_flag(gguf_setup(SMALL_GPU, model, cpu_expert_layers=40)) == "40"


def test_ollama_says_that_it_moves_whole_layers():
    plan = gguf_setup(SMALL_GPU, MODEL, engine="ollama").plan
    assert (plan.first_stage.cpu_expert_layers, plan.first_stage.gpu_layers < 49) == (0, True)
    assert any("no setting that keeps only the experts" in warning for warning in plan.warnings)


def test_the_tuner_measures_room_for_every_user_and_whole_layers():
    plan = gguf_setup(SMALL_GPU, MODEL).plan
    automatic, roomier, whole_layers, _smaller_cache = KINDS[plan.kind].changes_to_measure(plan)
    assert (automatic, whole_layers) == ({"cpu_expert_layers": -1}, {"cpu_expert_layers": 0})
    assert plan.first_stage.max_num_seqs < 4
    assert gguf_setup(SMALL_GPU, MODEL, **roomier).plan.first_stage.max_num_seqs == 4


@pytest.mark.parametrize(
    ("flags", "moved_bytes"),
    [
        ("--cpu-moe", experts_of(*range(48))),
        ("--cpu_moe", experts_of(*range(48))),
        ("-ncmoe 2", experts_of(0, 1)),
        ("--n-cpu-moe 3 --n-cpu-moe 1", experts_of(0, 1, 2)),
        ("-ot exps=CPU", experts_of(*range(48))),
        (r"-ot 'blk\.(1[0-2]|40)\.ffn_(up|down)_exps=CPU'", experts_of(10, 11, 12, 40, parts=("up", "down"))),
        (r"--override-tensor 'blk\.0\.=CUDA0,exps=CPU'", experts_of(*range(1, 48))),
        (r"-ot 'blk\.47\.=CUDA0' -cmoe", experts_of(*range(47))),
        (r"-cmoe -ot 'blk\.47\.=CUDA0'", experts_of(*range(48))),
        ("-ot ^output.weight=CPU", 2048 * 151_936 * 210 // 256),
        ("-ot token_embd=CUDA0", -QWEN3_30B_A3B.bytes_of("token_embd")),
    ],
)
def test_flags_that_place_tensors_are_passed_on_and_counted(flags, moved_bytes):
    setup = gguf_setup(LARGE_GPU, MODEL, flags)
    stage = setup.plan.first_stage
    assert (stage.weights_bytes, stage.gpu_weights_bytes) == (MODEL.file_bytes, ON_GPU - moved_bytes)
    assert (planned_flag(setup), setup.plan.warnings) == (None, ())


def test_the_setting_adds_to_the_flags():
    setup = gguf_setup(LARGE_GPU, MODEL, r"-ot 'blk\.[0-9]\.ffn_up_exps=CPU'", cpu_expert_layers=2)
    moved_bytes = experts_of(0, 1) + experts_of(*range(2, 10), parts=("up",))
    assert (setup.plan.first_stage.gpu_weights_bytes, planned_flag(setup)) == (ON_GPU - moved_bytes, "2")


@pytest.mark.parametrize(
    "flags",
    [
        "-ot '(.*)*x=CPU'",
        "-ot 'blk.[[:digit:]]=CPU'",
        "-ot '(=CPU'",
        "-ot exps",
        "-ot exps=RPC0",
        "-ncmoe many",
    ],
)
def test_a_flag_that_cannot_be_followed_is_said_to_be_uncounted(flags):
    plan = gguf_setup(LARGE_GPU, MODEL, flags).plan
    assert plan.first_stage.gpu_weights_bytes == ON_GPU
    assert any("cannot follow" in warning and "not counted" in warning for warning in plan.warnings)


def test_the_tuner_finds_a_division_that_only_a_real_run_shows_to_be_faster():
    setup = gguf_setup(SMALL_GPU, MODEL, cpu_expert_layers=48, rate=0.5, budget_min=30.0, hold="engines")
    rig = VirtualRig(setup, speeds_of())
    rig.truth = lambda arrangement: rig.speeds.scaled(
        0.5 if 0 < arrangement.plan.first_stage.cpu_expert_layers < 48 else 1
    )
    record = rig.tune()
    assert record.candidates[record.finding.winner].changes["cpu_expert_layers"] == -1
