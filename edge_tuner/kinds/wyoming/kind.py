"""The base of both kinds: their address, their inspection, and the settings that mean nothing to them."""

import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import ClassVar

from edge_tuner.kinds.kind import PORT_TAKEN, Kind, KnownFailure, ProgramOutput, flags_in
from edge_tuner.kinds.wyoming.images import PYTHON_IN_IMAGE, has_makers_layout
from edge_tuner.kinds.wyoming.settings import THREADS, threads_of
from edge_tuner.protocols.wyoming.protocol import Wyoming
from edge_tuner.scheduling.engine import SimulatedEngine
from edge_tuner.scheduling.in_turn import InTurnScheduler
from edge_tuner.scheduling.scheduler import Scheduler
from edge_tuner.schema.errors import PortTakenError
from edge_tuner.schema.plan.device import DeviceProfile
from edge_tuner.schema.plan.engine_report import EngineReport
from edge_tuner.schema.plan.plan import TCP_ADDRESS, LaunchSpec, Plan
from edge_tuner.schema.run.trials import Changes

# Both servers install ONNX Runtime, which reports to its makers unless it is told not to.
OFFLINE = {"ORT_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_OFFLINE": "1"}
COMMON_FAILURES = (
    KnownFailure(r"error while attempting to bind", PORT_TAKEN, PortTakenError),
    KnownFailure(
        r"MemoryError|bad_alloc|[Ff]ailed to allocate", "Close other programs, or use fewer engines."
    ),
    KnownFailure(r"error: (unrecognized arguments|argument --)", "Check the extra flags, or update it."),
    KnownFailure(r"^(ModuleNotFound|Import)Error: ", "A package that it needs is missing. Install it again."),
)

_FEWEST_THREADS_TO_HALVE = 4
_NO_CACHE = "{} has no KV cache to size."
_ONE_AT_A_TIME = "{} serves one request at a time."
_NOTHING_COMPILED = "{} compiles nothing."
_UNUSED = {
    "rules": "The class rules are for language models, so {} is always fitted.",
    "max_model_len_stage0": "{} has no conversations to keep.",
    **dict.fromkeys(("kv_fraction_stage0", "kv_dtype", "prefix_cache_bytes"), _NO_CACHE),
    **dict.fromkeys(("max_num_seqs", "pin_max_num_seqs", "max_num_batched_tokens"), _ONE_AT_A_TIME),
    **dict.fromkeys(("enforce_eager_stage0", "small_vram_bytes"), _NOTHING_COMPILED),
}


class WyomingServer(Kind):
    """A kind whose program is a Python package of the same name, from the Open Home Foundation."""

    version: ClassVar[str]  # that `setup` installs, and that the memory rule was measured on
    makers_image: ClassVar[str]
    further_requirements: ClassVar[tuple[str, ...]] = ()  # that its package should have, and lacks

    protocol = Wyoming()
    runs_in_containers = True
    runs_on_windows = False
    inspection_environment: ClassVar[Mapping[str, str]] = OFFLINE

    def why_unused(self, key: str, device: DeviceProfile) -> str:
        return _UNUSED.get(key, "").format(self.label)

    def changes_to_measure(self, plan: Plan) -> Iterator[Changes]:
        stage = plan.first_stage
        if THREADS in stage.engine_settings:
            yield {THREADS: 0}
        elif threads_of(stage) >= _FEWEST_THREADS_TO_HALVE:  # Small models gain little from many.
            yield {THREADS: threads_of(stage) // 2}

    def program_in_image(self, image: str) -> str:
        return PYTHON_IN_IMAGE if has_makers_layout(image, self.makers_image) else self.program

    def arguments_in_image(self, image: str) -> Sequence[str]:
        """The makers' own entry point would also open ports on every address."""
        return ("-m", self.program.replace("-", "_")) if has_makers_layout(image, self.makers_image) else ()

    def address_problem(self, spec: LaunchSpec) -> str:
        if [value for flag, value in pairwise(spec.arguments) if flag == "--uri"] != [TCP_ADDRESS]:
            return f"an engine's arguments must have --uri '{TCP_ADDRESS}', once."
        return ""

    def scheduler(self, engine: SimulatedEngine, *, jump: bool) -> Scheduler:
        return InTurnScheduler(engine, jump=jump)

    @property
    def setup_command(self) -> str:
        return f"edge-tuner setup {self.name}"

    def install_command(self, device: DeviceProfile) -> str:
        further = (word for requirement in self.further_requirements for word in ("--with", requirement))
        return shlex.join(["uv", "tool", "install", self.program, *further])

    def obstacle(self, device: DeviceProfile) -> str:
        return "it needs WSL on Windows" if device.host_os == "windows" else ""


def report_from(version: ProgramOutput, usage: ProgramOutput) -> EngineReport:
    """Reads what `--version` and `--help` print. Both come after the server has imported its libraries."""
    if version.status:
        last_line = version.text.strip().rpartition("\n")[2]
        return EngineReport(problem=last_line or f"It exits with status {version.status}.")
    number = re.search(r"^\d+\.\d\S*$", version.text, re.MULTILINE)
    return EngineReport(version=number[0] if number else "", flags=flags_in(usage, "--uri"))
