"""How Piper is started, found and installed."""

from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from edge_tuner.kinds.kind import KnownFailure, LogPatterns, RunProgram, StarterFiles
from edge_tuner.kinds.piper.sizing import PiperSizing, voice_costs
from edge_tuner.kinds.wyoming.images import WyomingImages
from edge_tuner.kinds.wyoming.kind import COMMON_FAILURES, OFFLINE, WyomingServer, report_from
from edge_tuner.kinds.wyoming.settings import THREADS, ThreadSettings, threads_of
from edge_tuner.models.speech.voice import CATALOGUE, catalogue_file
from edge_tuner.scheduling.in_turn import RequestWork
from edge_tuner.schema.plan.device import DeviceProfile
from edge_tuner.schema.plan.engine_report import EngineReport
from edge_tuner.schema.plan.model import PIPER_VOICE, SPEAK
from edge_tuner.schema.plan.plan import (
    MODEL,
    MODEL_FOLDER,
    MODEL_STEM,
    TCP_ADDRESS,
    EnginePlan,
    LaunchSpec,
    Plan,
)

if TYPE_CHECKING:
    from edge_tuner.kinds.route import Route

_FRAME_S = 0.08
# Without it, ONNX Runtime starts a thread for every core of the machine, and pins each by itself.
_THREADS_VARIABLE = "ORT_INTRA_OP_NUM_THREADS"
_FLAGS = ("--uri", "--voice", "--data-dir", "--download-dir")

_LOG = LogPatterns(
    phases={r":Ready$": "Loading the voice"},
    failures=(
        KnownFailure(
            r"wyoming-piper\[|No module named '(g2pw|pyopenjtalk|tltk)",
            "This voice's language needs one of wyoming-piper's extras: zh, ja or th.",
        ),
        KnownFailure(r"VoiceNotFoundError", "Check that the voice's .onnx and .onnx.json files are there."),
        KnownFailure(r"InvalidProtobuf|INVALID_(PROTOBUF|GRAPH)", "The voice is damaged. Download it again."),
        KnownFailure(r"Required inputs|Invalid input name", "This ONNX file is not a Piper voice."),
        *COMMON_FAILURES,
    ),
)


class Piper(WyomingServer):
    name = "piper"
    label = "Piper"
    tasks = (SPEAK,)
    formats = (PIPER_VOICE,)
    sizing = PiperSizing
    gpu_backends = ()
    settings = ThreadSettings
    also_searched = (THREADS,)
    program = "wyoming-piper"
    program_variable = "EDGE_TUNER_PIPER"
    program_folders = ("~/wyoming-piper/.venv/bin",)
    version = "2.5.2"
    makers_image = "rhasspy/wyoming-piper"
    images = WyomingImages(makers_image, version)
    image_pattern = r"piper"
    own_flags = (*_FLAGS, "--update-voices", "--backend", "--use-cuda")
    plain_words = (*_FLAGS, *OFFLINE, _THREADS_VARIABLE)
    log = _LOG
    starter = StarterFiles("voice", CATALOGUE, catalogue_file("en_US-ljspeech-medium"))

    def why_unused(self, key: str, device: DeviceProfile) -> str:
        if key == "dtype":
            return "Piper runs a voice as it is stored."
        if key in ("gpus", "gpu_backend", "gpu_layers"):
            return "Piper computes on the CPU."
        return super().why_unused(key, device)

    def render(self, plan: Plan, engine: EnginePlan) -> LaunchSpec:
        # Clients know a voice by its name. Any other name than the catalogue's may be an alias of another.
        is_in_catalogue = bool(catalogue_file(PurePosixPath(plan.model.file).stem))
        arguments = (
            *("--uri", TCP_ADDRESS),
            *("--voice", MODEL_STEM if is_in_catalogue else MODEL),
            *("--data-dir", MODEL_FOLDER),
            # It fetches any voice that a client names, and no flag stops that. With a file here, it cannot.
            *("--download-dir", MODEL),
        )
        return LaunchSpec(
            program=self.program,
            arguments=(*arguments, *plan.extra_flags),
            flags=_FLAGS,
            image=plan.image,
            environment={**OFFLINE, _THREADS_VARIABLE: str(threads_of(engine.stages[0]))},
            unset=("WYOMING_PIPER_ARGS",),
            cpus=engine.cpus,
        )

    def request_work(self, plan: Plan) -> RequestWork:
        costs = voice_costs(plan.model)
        return RequestWork(fixed_s=costs.sentence_s, per_output_s=costs.rtf * _FRAME_S)

    def inspect(self, run: RunProgram, program: Path) -> EngineReport:
        return report_from(*run([("--version",), ("--help",)]))

    def installers(self) -> Sequence["Route"]:
        from edge_tuner.kinds.piper.installer import PiperPackage

        return (PiperPackage(self),)
