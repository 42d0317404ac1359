"""What every engine kind provides. Outside this package, a kind is known by this contract alone."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, NamedTuple

from msgspec import Struct

from edge_tuner.kinds.images import Images
from edge_tuner.kinds.scorer import Scorer
from edge_tuner.kinds.speculation import SpeculationFlags
from edge_tuner.protocols.protocol import EngineProtocol
from edge_tuner.scheduling.engine import SimulatedEngine
from edge_tuner.scheduling.in_turn import RequestWork
from edge_tuner.scheduling.scheduler import Scheduler
from edge_tuner.schema.errors import BadInputError, EdgeTunerError
from edge_tuner.schema.plan.device import DeviceProfile
from edge_tuner.schema.plan.engine_report import EngineReport
from edge_tuner.schema.plan.layers import LayerGroup
from edge_tuner.schema.plan.model import CHAT, ModelProfile
from edge_tuner.schema.plan.plan import HOST, PORT, EnginePlan, LaunchSpec, Plan
from edge_tuner.schema.run.trials import Changes
from edge_tuner.sizing.sizing import Sizing

if TYPE_CHECKING:
    from edge_tuner.kinds.route import Route

PORT_TAKEN = "Another program took its port. Try again."
LESS_MEMORY = "Close other programs, or use fewer engines, fewer users or a shorter conversation."

PCI_ORDER = {"CUDA_DEVICE_ORDER": "PCI_BUS_ID"}  # or CUDA would number GPUs by speed, and not as NVML does


class KnownFailure(NamedTuple):
    """A line of the log that explains a failed start, and what the user can do about it."""

    pattern: str
    remedy: str
    error: type[EdgeTunerError] = EdgeTunerError  # what a start that fails so raises


class LogPatterns(NamedTuple):
    """What the lines of an engine's log mean. All patterns are regular expressions."""

    phases: Mapping[str, str] = {}  # the phase of the start that each line begins, in their order
    kv_tokens: str = ""  # its group is the size of the KV cache
    failures: Sequence[KnownFailure] = ()
    may_be_lost: bool = False  # A thread writes the log, and a quick exit does not wait for that thread.


class ProgramOutput(NamedTuple):
    status: int
    text: str


class BriefStart(NamedTuple):
    """A start of a program that would not end by itself. It is stopped once it has said what is wanted."""

    arguments: Sequence[str]
    until: str  # a text in its output
    environment: Mapping[str, str]
    unset: Collection[str] = ()


Question = Sequence[str] | BriefStart
# Runs the engine's program once for each list of arguments, all at the same time.
RunProgram = Callable[[Sequence[Question]], list[ProgramOutput]]


class ConfigFile(NamedTuple):
    """The names that a kind's own file may have. `#` must begin a comment in it."""

    suffixes: tuple[str, ...]  # the first is the usual one
    plain_name: str = ""  # a whole name that its users give it, with no suffix


class StarterFiles(NamedTuple):
    """The small model from Hugging Face that is installed with an engine."""

    name: str
    hub_id: str
    file: str = ""  # a GGUF file or a voice; empty where the repository is the model


class AddOn(NamedTuple):
    """A package that makes another kind's program into this kind, in an environment of its own."""

    program: str  # what the package installs beside that program, by which its environment is known
    variable: str  # overrides where the program is, for this kind alone


class StoredModel(NamedTuple):
    """A model in an engine's own store on this machine."""

    reference: str  # what `--model` takes
    name: str
    size_bytes: int
    files: tuple[str, ...] = ()  # all that it is read from; it has not changed unless one of them has


class Kind(ABC):
    """A family of engines, with all that is particular to it. `kinds/table.py` holds one of each.

    A new kind sets the attributes that have no value here, and writes the abstract methods.
    """

    name: ClassVar[str]  # as `--engine` takes it
    label: ClassVar[str]
    tasks: ClassVar[Collection[str]] = (CHAT,)
    further_tasks: ClassVar[
        Collection[str]
    ] = ()  # that it can do too, after the kinds that are made for them
    formats: ClassVar[Collection[str]]  # of the weights that it loads
    stages: ClassVar[int] = 1  # of the models that it serves
    protocol: ClassVar[EngineProtocol]
    sizing: ClassVar[type[Sizing]]
    gpu_backends: ClassVar[Sequence[str]] = ("cuda",)  # best first. It uses no GPU that has none of them

    def serves(self, model: ModelProfile) -> bool:
        does_task = model.task in (*self.tasks, *self.further_tasks)
        return does_task and self.as_loaded(model).weights_format in self.formats

    def as_loaded(self, model: ModelProfile) -> ModelProfile:
        """Returns a model for one of its tasks, in the form in which it would plan and load it."""
        return model

    def sizing_for(self, model: ModelProfile) -> type[Sizing]:
        """Returns `sizing`, or a subclass of it for a model that takes memory in another way."""
        return self.sizing

    # Settings

    settings: ClassVar[type[Struct] | None] = None  # declares the tunables that only this kind has
    also_searched: ClassVar[Collection[str]] = ()  # what the tuner varies for it, beyond what it does for all
    own_flags: ClassVar[
        Collection[str]
    ] = ()  # the address and what is planned, which extra flags may not set

    speculation: ClassVar[SpeculationFlags | None] = None
    takes_start_timeout: ClassVar[bool] = False  # its launch tells the engine how long a start may take

    def why_unused(self, key: str, device: DeviceProfile) -> str:
        """Returns why the engine ignores a tunable that other kinds take, or nothing if it uses it."""
        return ""

    def why_unused_with(self, key: str, device: DeviceProfile, model: ModelProfile) -> str:
        """The same as `why_unused`, but it also knows the tunables that only some of its models ignore."""
        return self.why_unused(key, device)

    def with_files_located(self, flags: tuple[str, ...], locate: Callable[[str], str]) -> tuple[str, ...]:
        """Returns extra flags in which `locate` has replaced the name of each GGUF file that they load."""
        return flags

    def checkpoints_named(self, flags: tuple[str, ...]) -> Iterable[str]:
        """Gives the folder or Hub id of each safetensors model that extra flags load beside the model."""
        return ()

    def speculates(self, plan: Plan) -> bool:
        """Returns whether the plan's engines guess tokens ahead, by the setting or by the user's flags."""
        return bool(self.speculation and self.speculation.is_on_in(plan.extra_flags))

    def changes_to_measure(self, plan: Plan) -> Iterable[Changes]:
        """Gives changes that the tuner should try on real engines, since no calibration predicts them."""
        return ()

    # Launch and export

    program: ClassVar[str]
    program_variable: ClassVar[str]  # overrides where the program is
    key_variable: ClassVar[str] = ""  # would make the engine demand a key
    add_on: ClassVar[AddOn | None] = None
    runs_in_containers: ClassVar[bool] = False  # a project may name an image, in which runs then start it
    images: ClassVar[Images] = Images()
    image_pattern: ClassVar[str] = ""  # what the name of an image shows if it was made for this kind
    runs_on_windows: ClassVar[bool] = True
    log: ClassVar[LogPatterns] = LogPatterns()
    config_file: ClassVar[ConfigFile | None] = None  # without one, the export is a script
    export_label: ClassVar[str] = "Export launch script"
    stage_overrides_hint: ClassVar[str] = ""  # tells the user what to do with exported stage overrides
    plain_words: ClassVar[Collection[str]] = ()  # every flag, setting and variable that a plan alone may set

    @abstractmethod
    def render(self, plan: Plan, engine: EnginePlan) -> LaunchSpec:
        """Turns one engine of a plan into what starts it, for both launch and export."""

    @property
    def program_setting(self) -> str:
        """The name under which the user's settings keep the path of its program."""
        return self.add_on.program if self.add_on else self.program

    def program_in_image(self, image: str) -> str:
        """Returns the name or the path by which a container of this image starts the program."""
        return self.program

    def arguments_in_image(self, image: str) -> Sequence[str]:
        """Returns what must follow that name, before the program's own arguments."""
        return ()

    def container_capabilities(self, spec: LaunchSpec) -> tuple[str, ...]:
        """Returns the Linux capabilities that a launch needs, beyond those that Docker gives."""
        return ()

    def local_config(self, config: str, model: str) -> str:
        """Returns a rendered or exported config for a machine on which the model is at `model`."""
        return config

    def stage_overrides(self, plan: Plan, engine: EnginePlan) -> dict[str, object]:
        """Returns what `export --format overrides` writes."""
        raise BadInputError(f"{self.label} takes no stage overrides. Export its own file instead.")

    def address_problem(self, spec: LaunchSpec) -> str:
        """Returns why a deployment's launch would not listen where it is told to, or nothing if it would."""
        for flag, stand_in in (("--host", HOST), ("--port", PORT)):
            if [value for name, value in pairwise(spec.arguments) if name == flag] != [stand_in]:
                return f"an engine's arguments must have {flag} '{stand_in}', once."
        return ""

    def unusual_in_config(self, config: str) -> list[str]:
        """Returns what a deployment's config holds beyond what a plan sets. It needs the user's consent."""
        return []

    # Simulation

    def simulated(self, plan: Plan, engine: SimulatedEngine) -> SimulatedEngine:
        """Adds what is particular to the kind to an engine that was described from its plan."""
        return engine

    @abstractmethod
    def scheduler(self, engine: SimulatedEngine, *, jump: bool) -> Scheduler:
        """Returns a state machine that serves requests in the order that the real engine would."""

    def request_work(self, plan: Plan) -> RequestWork | None:
        """Returns the cost of a request, if the scheduler does not work token by token."""
        return None

    def tile_tokens(self, device: DeviceProfile) -> int:
        """Returns the fewest tokens of a prompt that get a quicker attention than a generated token does."""
        return 0

    # Finding and installing it

    starter: ClassVar[StarterFiles | None] = None  # set by every kind that has installers
    program_folders: ClassVar[Sequence[str]] = ()  # patterns for where its makers' instructions put it
    inspection_environment: ClassVar[Mapping[str, str]] = {}
    lists_gpus: ClassVar[bool] = False  # whether `inspect` lists them, and is quick enough to precede a plan

    scorer: ClassVar[Scorer | None] = None  # measures what one file of a model loses against another
    layer_program: ClassVar[str] = ""  # lies beside its program, and prints what a model's layers keep

    def ask_for_layers(self, run: RunProgram, model_path: Path) -> tuple[LayerGroup, ...]:
        """Has `layer_program` describe a model. It returns nothing where the answer cannot be relied on."""
        return ()

    @property
    def installable(self) -> bool:
        return self.starter is not None

    @property
    def setup_command(self) -> str:
        """The command with which Edge Tuner installs it, or another engine that does the same work."""
        return "edge-tuner setup"

    def installers(self) -> Sequence["Route"]:
        """Returns the ways to install it. Import them in here, since they would slow every start."""
        return ()

    @abstractmethod
    def install_command(self, device: DeviceProfile) -> str:
        """Returns the command with which its makers say to install it."""

    def is_installed_as_image(self, device: DeviceProfile) -> bool:
        """Returns whether that command fetches a container image, which the user must then name."""
        return False

    @abstractmethod
    def inspect(self, run: RunProgram, program: Path) -> EngineReport:
        """Asks an installed engine for its version and its abilities."""

    def assumed_report(self, device: DeviceProfile, image: str) -> EngineReport:
        """Returns what is known of its usual build, for a plan whose engine cannot be asked."""
        return EngineReport()

    def obstacle(self, device: DeviceProfile) -> str:
        """Returns a few words on why its released version cannot run on this device, or nothing."""
        return ""

    def unused_cpu_flags(self, device: DeviceProfile, report: EngineReport) -> tuple[str, ...]:
        """Returns the CPU's vector instructions that the installed build is known to do without."""
        return ()

    def warnings(self, device: DeviceProfile, report: EngineReport) -> tuple[str, ...]:
        """Returns what the user should know about the installed build."""
        return ()

    # The engine's own store of models

    def stored_models(self) -> list[StoredModel]:
        return []

    def read_stored_model(self, reference: str) -> ModelProfile | None:
        """Returns the stored model with this name or path, or None if the store has no such model."""
        return None


def flags_in(help_output: ProgramOutput, address_flag: str = "--port") -> frozenset[str]:
    """Returns the flags that a help text names. It is empty if the output is not a help text."""
    flags = frozenset(re.findall(r"(?<![\w-])--?[a-z][\w-]*", help_output.text))
    return flags if help_output.status == 0 and address_flag in flags else frozenset()


def gpu_environment(engine: EnginePlan) -> dict[str, str]:
    """Keeps an engine that computes through CUDA on its own GPU, which it then knows as number 0."""
    if engine.gpu is None:
        return {}
    return {**PCI_ORDER, "CUDA_VISIBLE_DEVICES": str(engine.gpu)}
