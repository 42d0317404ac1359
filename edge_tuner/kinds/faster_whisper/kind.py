"""How faster-whisper is started, found and installed."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from edge_tuner.kinds.faster_whisper.settings import (
    BEAM_SIZE,
    COMPUTE_TYPE,
    DEFAULT_LANGUAGE,
    FasterWhisperSettings,
)
from edge_tuner.kinds.faster_whisper.sizing import MAKERS_IMAGE, FasterWhisperSizing, compute_types
from edge_tuner.kinds.faster_whisper.work import request_work
from edge_tuner.kinds.kind import (
    PCI_ORDER,
    KnownFailure,
    LogPatterns,
    RunProgram,
    StarterFiles,
    gpu_environment,
)
from edge_tuner.kinds.wyoming.images import WyomingImages
from edge_tuner.kinds.wyoming.kind import COMMON_FAILURES, OFFLINE, WyomingServer, report_from
from edge_tuner.kinds.wyoming.settings import THREADS, threads_of
from edge_tuner.scheduling.in_turn import RequestWork
from edge_tuner.schema.plan.device import DeviceProfile
from edge_tuner.schema.plan.engine_report import EngineReport
from edge_tuner.schema.plan.model import CTRANSLATE2, SAFETENSORS, TRANSCRIBE, ModelProfile
from edge_tuner.schema.plan.plan import MODEL, TCP_ADDRESS, EnginePlan, LaunchSpec, Plan
from edge_tuner.schema.run.trials import Changes

if TYPE_CHECKING:
    from edge_tuner.kinds.route import Route

_LIBRARY = ("--stt-library", "faster-whisper")  # Left to itself, it may take another model for English.
_FLAGS = (
    "--uri",
    "--model",
    "--stt-library",
    "--data-dir",
    "--local-files-only",
    "--device",
    "--compute-type",
    "--cpu-threads",
    "--beam-size",
    "--language",
)
# It starts CUDA before it looks for a model, so a start on a folder that has none shows whether it can.
_START_ON_CUDA = (
    *("--uri", "stdio://", "--model", "/dev", "--data-dir", "/dev", "--local-files-only"),
    *(*_LIBRARY, "--device", "cuda"),
)
_WORKING_AV = "av<19"  # With a later one, faster-whisper 1.2.1 starts, and then fails every request.
_NO_CUDA = r"CUDA failed with error|not compiled with CUDA"
_TO_THE_CPU = "or set GPU layers to 0, which keeps it on the CPU."

_LOG = LogPatterns(
    phases={r":Ready$": "Warming up"},
    failures=(
        KnownFailure(r"CUDA failed with error out of memory", f"Use int8 or a smaller model, {_TO_THE_CPU}"),
        KnownFailure(
            r"Library libcu\S+ is not found|Unable to load any of \{libcudnn",
            f"Install it with NVIDIA's libraries (edge-tuner setup faster-whisper), {_TO_THE_CPU}",
        ),
        KnownFailure(_NO_CUDA, f"Check the GPU's driver, {_TO_THE_CPU}"),
        KnownFailure(
            r"argument 'metadata_errors'", f"Its av package is too new. Install '{_WORKING_AV}' beside it."
        ),
        KnownFailure(r"Requested \w+ compute type", "Choose another compute type."),
        KnownFailure(r"is not a valid language code", "Name the language by its code, such as en."),
        KnownFailure(r"Unsupported model (binary version|spec)", "It is older than the model. Update it."),
        KnownFailure(
            r"Unable to open file|model\.bin is incomplete|Cannot load the vocabulary",
            "Check that the model's folder is whole.",
        ),
        KnownFailure(r"Invalid input features shape", "The model's folder lacks preprocessor_config.json."),
        *COMMON_FAILURES,
    ),
)


class FasterWhisper(WyomingServer):
    name = "faster-whisper"
    label = "faster-whisper"
    tasks = (TRANSCRIBE,)
    formats = (CTRANSLATE2, SAFETENSORS)
    sizing = FasterWhisperSizing
    settings = FasterWhisperSettings
    also_searched = (THREADS, COMPUTE_TYPE, BEAM_SIZE)
    program = "wyoming-faster-whisper"
    program_variable = "EDGE_TUNER_FASTER_WHISPER"
    program_folders = ("~/wyoming-faster-whisper/.venv/bin",)
    version = "3.8.1"
    further_requirements = (_WORKING_AV,)
    makers_image = MAKERS_IMAGE
    images = WyomingImages(makers_image, version)
    image_pattern = r"(wyoming|faster)[_-]whisper"
    own_flags = _FLAGS
    plain_words = (*_FLAGS, *_LIBRARY, *OFFLINE, *PCI_ORDER, "CUDA_VISIBLE_DEVICES")
    log = _LOG
    starter = StarterFiles("whisper", "openai/whisper-tiny")

    def as_loaded(self, model: ModelProfile) -> ModelProfile:
        if model.weights_format == SAFETENSORS:
            return replace(model, weights_format=CTRANSLATE2, is_converted=True)
        return model

    def assumed_report(self, device: DeviceProfile, image: str) -> EngineReport:
        """CTranslate2 has no wheel with CUDA for Arm, and the makers' image has no cuBLAS."""
        is_for_cpu = device.arch != "x86_64" or self.makers_image in image
        return EngineReport(gpu=False if is_for_cpu else None)

    def why_unused(self, key: str, device: DeviceProfile) -> str:
        if key == "dtype":
            return "faster-whisper has the compute type instead."
        return super().why_unused(key, device)

    def changes_to_measure(self, plan: Plan) -> Iterator[Changes]:
        stage = plan.first_stage
        if stage.engine_settings[BEAM_SIZE] != 1:
            yield {BEAM_SIZE: 1}
        for compute_type in compute_types(plan.device):
            if compute_type != stage.dtype:
                yield {COMPUTE_TYPE: compute_type}
        yield from super().changes_to_measure(plan)

    def render(self, plan: Plan, engine: EnginePlan) -> LaunchSpec:
        (stage,) = engine.stages
        arguments = (
            *("--uri", TCP_ADDRESS),
            *("--model", MODEL),
            *_LIBRARY,
            *("--data-dir", MODEL),  # It demands one, and keeps nothing there.
            "--local-files-only",
            *("--device", "cuda" if plan.device.has_gpu else "cpu"),
            *("--compute-type", stage.dtype),
            *("--cpu-threads", str(threads_of(stage))),
            *("--beam-size", str(stage.engine_settings[BEAM_SIZE])),
            *("--language", str(stage.engine_settings.get(DEFAULT_LANGUAGE, "auto"))),
        )
        return LaunchSpec(
            program=self.program,
            arguments=(*arguments, *plan.extra_flags),
            flags=_FLAGS,
            image=plan.image,
            environment={**OFFLINE, **gpu_environment(engine)},
            cpus=engine.cpus,
        )

    def request_work(self, plan: Plan) -> RequestWork:
        return request_work(plan.model, plan.first_stage)

    def inspect(self, run: RunProgram, program: Path) -> EngineReport:
        version, usage, on_cuda = run([("--version",), ("--help",), _START_ON_CUDA])
        report = report_from(version, usage)
        if re.search(_NO_CUDA, on_cuda.text):
            return replace(report, gpu=False)
        return replace(report, gpu=True) if "model.bin" in on_cuda.text else report

    def installers(self) -> Sequence["Route"]:
        from edge_tuner.kinds.faster_whisper.installer import FasterWhisperPackage

        return (FasterWhisperPackage(self),)
