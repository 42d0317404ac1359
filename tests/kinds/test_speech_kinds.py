"""Piper and faster-whisper: their plans, their launches, their logs and their install routes."""

import shlex

import pytest
from msgspec.structs import replace

from edge_tuner.app.deploying.deployments import deployment_consents, export_deployment
from edge_tuner.app.installing.routes import next_best_route, proposed_routes, read_catalogue
from edge_tuner.app.project.consent import Consent, allow
from edge_tuner.app.project.setup import set_up
from edge_tuner.app.project.sources import ResolvedProject, read_host
from edge_tuner.app.project.verdict import verdict
from edge_tuner.deploy.folder import read_folder
from edge_tuner.engines.installing.table import ROUTES
from edge_tuner.engines.log import EngineLog
from edge_tuner.installers import conda, source
from edge_tuner.kinds.kind import ProgramOutput
from edge_tuner.kinds.table import KINDS
from edge_tuner.machine.local import LOCAL
from edge_tuner.models.resolve import resolve_model
from edge_tuner.schema.errors import BadInputError, PortTakenError
from edge_tuner.schema.project.project import Project
from edge_tuner.schema.units import GIB, MIB
from tests.support.builders import cpu_device, gpu_device, jetson, plan_for, setup_for
from tests.support.speech_models import write_voice, write_whisper

VOICE = "piper-en_US-ljspeech-medium"
WHISPER = "whisper-tiny"
LINUX = cpu_device(host_os="linux")


def launch(setup, index=0):
    """Returns the words of an exported script's command."""
    return shlex.split(setup.native_file(index).partition("\nexec ")[2].replace("\\\n", ""))


def value_of(flag, setup, index=0):
    words = launch(setup, index)
    return words[words.index(flag) + 1]


def with_image(setup, image):
    host = allow(setup.host, [Consent("images", image)], for_good=False)
    return set_up(replace(setup.project, image=image), host, setup.resolved)


@pytest.mark.parametrize("model", [VOICE, WHISPER])
def test_the_plan_has_no_cache_and_misses_no_users(model):
    setup = setup_for(LINUX, model)
    assert (setup.plan.first_stage.kv_cache_memory_bytes, setup.plan.engines[0].kv_tokens) == (None, 0)
    assert verdict(setup).tone == "good"


def test_threads_follow_each_engines_cores_unless_they_are_set():
    five_cores = cpu_device(5)
    piper = setup_for(five_cores, VOICE, engines=2)
    assert "ORT_INTRA_OP_NUM_THREADS=3" in launch(piper, 0)
    assert "ORT_INTRA_OP_NUM_THREADS=2" in launch(piper, 1)
    assert value_of("--cpu-threads", setup_for(five_cores, WHISPER)) == "5"
    crowded = setup_for(five_cores, WHISPER, threads=6)
    assert value_of("--cpu-threads", crowded) == "6"
    assert "more threads than cores" in crowded.plan.warnings[0]


@pytest.mark.parametrize("model", [VOICE, WHISPER])
def test_telemetry_is_off_and_only_loopback_is_opened(model):
    setup = setup_for(LINUX, model)
    assert {"ORT_DISABLE_TELEMETRY=1", "HF_HUB_OFFLINE=1"} <= set(launch(setup))
    assert value_of("--uri", setup) == "tcp://127.0.0.1:8000"


def test_a_catalogue_voice_is_served_by_name_and_any_other_by_path(tmp_path):
    setup = setup_for(LINUX, VOICE)
    assert value_of("--voice", setup) == "en_US-ljspeech-medium"
    assert value_of("--data-dir", setup) == "piper-voices/en/en_US/ljspeech/medium"
    assert "en_US-ljspeech-medium.onnx.json" in setup.native_file(0)
    own = write_voice(tmp_path / "en-us-lessac-medium.onnx")  # Piper would take this name for another voice.
    assert value_of("--voice", setup_for(LINUX, resolve_model(str(own)))) == str(own)


def test_an_export_of_a_transformers_model_says_how_to_convert_it(tmp_path):
    setup = setup_for(LINUX, resolve_model(str(write_whisper(tmp_path / "tuned"))))
    assert f"ct2-transformers-converter --model {tmp_path}/tuned --output_dir tuned-ct2" in setup.native_file(
        0
    )
    assert value_of("--model", setup) == "tuned-ct2"


@pytest.mark.parametrize(
    ("device", "settings", "expected"),
    [
        (LINUX, {}, ("cpu", "int8")),
        (gpu_device(8 * GIB), {}, ("cuda", "float16")),
        (gpu_device(8 * GIB, (6, 1)), {}, ("cuda", "int8")),
        (gpu_device(8 * GIB), {"gpu_layers": 0}, ("cpu", "int8")),
        (jetson(8 * GIB), {}, ("cpu", "int8")),  # CTranslate2's Arm wheel has no CUDA.
    ],
)
def test_whisper_takes_the_gpu_where_its_usual_build_can(device, settings, expected):
    setup = setup_for(device, WHISPER, **settings)
    assert (value_of("--device", setup), value_of("--compute-type", setup)) == expected


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"compute_type": "float16"}, "only on a recent GPU"),
        ({"default_language": "English"}, "a code such as en"),
    ],
)
def test_what_faster_whisper_would_refuse_is_said_beforehand(settings, message):
    assert message in plan_for(LINUX, WHISPER, **settings).refusals[0]


def test_int8_is_offered_for_a_whisper_that_does_not_fit():
    plan = plan_for(cpu_device(ram=1536 * MIB), "whisper-small", compute_type="float32")
    assert [remedy.settings for remedy in plan.remedies] == [{"compute_type": "int8"}]


def test_a_plan_warns_if_loading_needs_more_than_serving_leaves():
    board = cpu_device(ram=3 * GIB, arch="aarch64")
    assert "While it loads" in plan_for(board, "whisper-large-v3", headroom_bytes=0).warnings[0]
    assert not plan_for(board, "whisper-small").warnings


def test_the_tuner_is_given_the_other_types_the_narrowest_beam_and_other_threads():
    kind = KINDS["faster-whisper"]
    changes = kind.changes_to_measure(plan_for(LINUX, WHISPER, beam_size=5))
    assert list(changes) == [{"beam_size": 1}, {"compute_type": "float32"}, {"threads": 2}]
    assert list(KINDS["piper"].changes_to_measure(plan_for(LINUX, VOICE, threads=8))) == [{"threads": 0}]


@pytest.mark.parametrize("model", [VOICE, WHISPER])
def test_a_deployment_needs_no_consent_and_cannot_be_moved_off_its_address(model, tmp_path):
    export_deployment(setup_for(LINUX, model), tmp_path / "out")
    deployed = read_folder(tmp_path / "out")
    assert deployment_consents(deployed.deployment, deployed.specs, deployed.kind) == []
    path = tmp_path / "out/deployment.yaml"
    path.write_text(path.read_text().replace("{host}", "0.0.0.0"))
    with pytest.raises(BadInputError, match="must have --uri"):
        read_folder(tmp_path / "out")


def test_the_makers_image_runs_the_server_alone_and_sees_both_files_of_a_voice(tmp_path):
    voice = write_voice(tmp_path / "mine.onnx")
    words = launch(with_image(setup_for(LINUX, resolve_model(str(voice))), "rhasspy/wyoming-piper"))
    start = words.index("--entrypoint") + 1
    assert words[start : start + 4] == [
        "/usr/src/.venv/bin/python3",
        "rhasspy/wyoming-piper",
        "-m",
        "wyoming_piper",
    ]
    for path in (voice, f"{voice}.json"):
        assert f"type=bind,source={path},target={path},readonly" in words


def test_the_makers_whisper_image_is_planned_for_the_cpu():
    project = Project(model=WHISPER, image="rhasspy/wyoming-whisper")
    resolved = ResolvedProject(gpu_device(8 * GIB), resolve_model(WHISPER), False)
    assert not set_up(project, read_host(LOCAL, LINUX), resolved).plan.device.has_gpu


@pytest.mark.parametrize(
    ("last_line", "has_gpu"),
    [
        ("RuntimeError: CUDA failed with error CUDA driver version is insufficient", False),
        ("ValueError: This CTranslate2 package was not compiled with CUDA support", False),
        ("RuntimeError: Unable to open file 'model.bin' in model '/dev'", True),
        ("Killed", None),
    ],
)
def test_a_start_without_a_model_shows_whether_whisper_has_cuda(last_line, has_gpu):
    outputs = [ProgramOutput(0, "3.8.1\n"), ProgramOutput(0, "--uri --model"), ProgramOutput(1, last_line)]
    report = KINDS["faster-whisper"].inspect(lambda _: outputs, None)
    assert (report.version, report.gpu, report.lacks("--beam-size")) == ("3.8.1", has_gpu, True)


def test_a_server_that_cannot_import_its_library_is_reported_as_broken():
    failed = ProgramOutput(1, "Traceback:\nModuleNotFoundError: No module named 'piper'\n")
    assert KINDS["piper"].inspect(lambda _: [failed, failed], None).problem.startswith("ModuleNotFoundError")


def test_the_log_tells_a_taken_port_and_a_missing_cuda_library():
    log = EngineLog(KINDS["faster-whisper"].log)
    log.add("OSError: [Errno 98] error while attempting to bind on address ('127.0.0.1', 8000)")
    assert log.cause_of_exit(1).error is PortTakenError
    log.add("RuntimeError: Library libcublas.so.12 is not found or cannot be loaded")
    assert "NVIDIA's libraries" in log.cause_of_exit(1).text


@pytest.mark.parametrize(
    ("device", "model", "routes"),
    [
        (LINUX, VOICE, ["piper"]),
        (LINUX, WHISPER, ["faster-whisper"]),
        (jetson(8 * GIB, host_os="linux"), WHISPER, ["faster-whisper"]),
        (cpu_device(host_os="windows"), VOICE, []),
    ],
)
def test_only_routes_for_the_projects_own_task_are_proposed(monkeypatch, device, model, routes):
    monkeypatch.setattr(source, "glibc_version", lambda: (2, 35))
    setup = setup_for(device, model)
    assert [status.name for status in proposed_routes(read_catalogue(setup.host).routes, setup)] == routes


@pytest.mark.parametrize(("device", "has_cublas"), [(gpu_device(8 * GIB), True), (jetson(8 * GIB), False)])
def test_cublas_is_installed_only_where_the_wheel_can_use_it(monkeypatch, tmp_path, device, has_cublas):
    monkeypatch.setattr(conda, "packages_for", lambda *_: ())
    order = ROUTES["faster-whisper"].survey(device, tmp_path)
    assert ("nvidia-cublas-cu12" in order.requirements) == has_cublas


def test_a_speech_engine_is_never_the_fallback_for_a_language_models():
    host = read_host(LOCAL, LINUX)
    routes = {route.name: route for route in read_catalogue(host).routes}
    assert next_best_route(list(routes.values()), routes["ollama-conda"]) is None
