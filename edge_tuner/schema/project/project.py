"""A project: a device, one model or several services with their tuning, a workload and targets."""

from typing import Annotated

from msgspec import Struct, structs

from edge_tuner.schema.plan.gpu_backends import BACKENDS
from edge_tuner.schema.project.assistant import Assistant
from edge_tuner.schema.project.class_table import ClassConstants
from edge_tuner.schema.project.load import Load
from edge_tuner.schema.project.sampling import Sampling
from edge_tuner.schema.project.search import Search
from edge_tuner.schema.project.speech import CONTINUOUS_MS, Speech
from edge_tuner.schema.project.tunables import BYTES, SHARE, Scalar, Tunable, Value, tunables_of
from edge_tuner.schema.project.what_if import WhatIf
from edge_tuner.schema.units import GIB

THIS_MACHINE = "this-machine"
SSH = "ssh://"  # begins the name of a device that is reached over SSH
AUTO = "auto"
OFF = "off"
NGRAM = "ngram"
DRAFT = "draft"
SHARED = "shared"
SPLIT = "split"


class Tuning(Struct, frozen=True, kw_only=True):
    """What the user sets about the engines, beside the class constants. Planning reads it."""

    rules: Annotated[
        str,
        Tunable(
            "Rules",
            "Fitted values are corrected for what engines really do; class values are the baseline.",
            choices={"fit": "Fitted", "class": "Class rules"},
        ),
    ] = "fit"
    engines: Annotated[int, Tunable("Engines", "How many copies of the model serve side by side.", 1, 16)] = 1
    max_cpus: Annotated[
        int,
        Tunable(
            "Cores used",
            "How many physical cores engines get, fastest first.",
            0,
            4096,
            lowest_means="automatic",
        ),
    ] = 0
    cpus: Annotated[
        tuple[int, ...],
        Tunable("Chosen cores", "Use the cores of exactly these CPUs.", lowest_means="automatic"),
    ] = ()
    cpu_share_engine0: Annotated[
        float,
        Tunable(
            "Engine split",
            "The first engine's share of the cores; the others divide the rest evenly.",
            0,
            1,
            unit=SHARE,
            lowest_means="even",
        ),
    ] = 0.0
    cpu_share_stage0: Annotated[
        float, Tunable("Talker : decoder", "The first stage's share of an engine's cores.", 0, 1, unit=SHARE)
    ] = 2 / 3
    dtype: Annotated[
        str,
        Tunable(
            "Precision",
            "The number type of weights and KV cache; one that you choose is never changed.",
            choices={AUTO: "Automatic", "bfloat16": "bfloat16", "float16": "float16", "float32": "float32"},
        ),
    ] = AUTO
    kv_dtype: Annotated[
        str,
        Tunable(
            "KV precision",
            "A smaller number type for the KV cache alone. The plan says so if the engine lacks that type.",
            choices={AUTO: "Automatic", "fp8": "fp8", "q8_0": "q8_0", "q4_0": "q4_0"},
        ),
    ] = AUTO
    speculation: Annotated[
        str,
        Tunable(
            "Speculation",
            "Guess tokens ahead, from the text so far or with a draft model. Only a run shows what it gains.",
            choices={OFF: "Off", NGRAM: "N-gram", DRAFT: "Draft model"},
        ),
    ] = OFF
    draft_model: Annotated[
        str,
        Tunable(
            "Draft model",
            "A small model of the same vocabulary: a GGUF file, or for vLLM a folder or downloaded model.",
            lowest_means="none",
        ),
    ] = ""
    max_num_batched_tokens: Annotated[
        int,
        Tunable(
            "Batch budget",
            "The most tokens that an engine computes in one step.",
            0,
            1_048_576,
            unit="tok",
            lowest_means="automatic",
        ),
    ] = 0
    prefix_cache_bytes: Annotated[
        int,
        Tunable(
            "Prefix cache",
            "Memory that each engine may use to keep earlier prompts, where there is room.",
            0,
            1024 * GIB,
            unit=BYTES,
            lowest_means="none",
        ),
    ] = 0
    gpus: Annotated[
        tuple[int, ...],
        Tunable("GPUs", "The GPUs that engines are spread over, by number.", lowest_means="the first"),
    ] = ()
    gpu_backend: Annotated[
        str,
        Tunable(
            "GPU back end",
            "How the engine reaches the GPU. A small integrated GPU is used only if you choose one.",
            choices={AUTO: "Automatic", **{name: backend.label for name, backend in BACKENDS.items()}},
        ),
    ] = AUTO
    gpu_layers: Annotated[
        int,
        Tunable(
            "GPU layers",
            "How many layers the engine keeps on the GPU; automatic is as many as fit.",
            -1,
            1000,
            lowest_means="automatic",
        ),
    ] = -1
    extra_flags: Annotated[
        str,
        Tunable(
            "Extra flags",
            "More flags for the engine, which cannot set its address or a planned value.",
            lowest_means="none",
        ),
    ] = ""
    pin_max_num_seqs: Annotated[
        bool, Tunable("Keep every user", "Never lower the users per engine to make the plan fit.")
    ] = False


def _limit(label: str, when: str, unit: str = "") -> Tunable:
    return Tunable(
        label, f"Requests wait in the queue while {when}.", 0, 10**9, unit, lowest_means="no limit"
    )


class Routing(Struct, frozen=True, kw_only=True):
    """How requests are shared among the engines, and when they wait. The router reads it."""

    policy: Annotated[
        str,
        Tunable(
            "Policy",
            "How the engine for a request is chosen.",
            choices={
                "least_inflight": "Least inflight",
                "round_robin": "Round robin",
                "prefix_affinity": "Prefix affinity",
            },
        ),
    ] = "least_inflight"
    max_inflight_per_engine: Annotated[
        int,
        Tunable(
            "Inflight per engine",
            "Requests beyond this many on every engine wait in the queue.",
            0,
            100_000,
            lowest_means="no limit",
        ),
    ] = 0
    max_inflight: Annotated[int, _limit("Inflight in all", "this many are open on all engines together")] = 0
    max_awaiting: Annotated[
        int, _limit("Awaiting output", "this many that were sent have had no output yet")
    ] = 0
    max_awaiting_tokens: Annotated[
        int, _limit("Awaiting tokens", "the prompts that await output would pass this many tokens", "tok")
    ] = 0
    queue_size: Annotated[
        int, Tunable("Queue length", "A request that finds this many waiting is rejected.", 0, 1_000_000)
    ] = 256
    queue_deadline_s: Annotated[
        float,
        Tunable("Longest wait", "A request that has waited this long is rejected.", 0.001, 86_400, unit="s"),
    ] = 60.0

    @property
    def has_limits(self) -> bool:
        return any(
            (self.max_inflight_per_engine, self.max_inflight, self.max_awaiting, self.max_awaiting_tokens)
        )


def _target(label: str, what: str) -> Tunable:
    return Tunable(label, f"The longest acceptable {what}.", 0, 3_600_000, unit="ms", lowest_means="none")


class Targets(Struct, frozen=True, kw_only=True):
    """The limits within which a request counts as good. Zero means no limit, and a task says which apply."""

    ttfb_ms: Annotated[float, _target("TTFB target", "wait for the first output")] = 500.0
    tpot_ms: Annotated[float, _target("TPOT target", "time for each token after the first")] = 0.0
    e2e_ms: Annotated[float, _target("Total time target", "time for a whole reply")] = 0.0
    rtf: Annotated[
        float,
        Tunable(
            "RTF target", "The most time that a second of speech may take.", 0, 1000, lowest_means="none"
        ),
    ] = 1.0
    underrun_ms: Annotated[float, _target("Underrun target", "gap in the playing of speech")] = float(
        CONTINUOUS_MS
    )
    voice_to_voice_ms: Annotated[
        float,
        _target("Voice to voice", "time from the end of the user's speech to a pipeline's first audio"),
    ] = 1500.0


WITHIN_TARGETS = 0.95  # the share of requests that must meet the targets
# The targets that one request is judged by. The other one is for a whole turn of a pipeline.
REQUEST_TARGETS = tuple(key for key in Targets.__struct_fields__ if key != "voice_to_voice_ms")


class Sharing(Struct, frozen=True, kw_only=True):
    """How several services share a device. The allocator reads it."""

    core_sharing: Annotated[
        str,
        Tunable(
            "Core sharing",
            "Services use the same cores, or each has its own. Automatic shares them in a pipeline.",
            choices={AUTO: "Automatic", SHARED: "Shared", SPLIT: "Split"},
        ),
    ] = AUTO


class Service(Struct, frozen=True, kw_only=True):
    """One model of a project that has several. Each field means what it does in a `Project`.

    `service_project` makes an ordinary one-model project of it.
    """

    model: str
    task: str = AUTO
    engine: str = AUTO
    simulates: str = ""
    image: str = ""
    endpoints: tuple[str, ...] = ()
    trust_remote_code: bool = False
    tuning: Tuning = Tuning()
    class_table: dict[str, dict[str, bool | int | float]] = {}  # without the headroom, which all share
    engine_settings: dict[str, Scalar] = {}
    routing: Routing = Routing()
    speech: Speech = Speech()
    targets: Targets = Targets()
    simulation: WhatIf = WhatIf()


class Project(Struct, frozen=True, kw_only=True):
    """Everything that the user has chosen: the content of a project's YAML file.

    The window and the command line make it, and `set_up` turns it into a plan. In a project with
    `services`, those hold all that is about a model, and `set_up_services` plans them.
    """

    device: str = THIS_MACHINE  # or a profile's name or file, or ssh://HOST
    power_mode: str = ""  # for a profile; empty for the one that the profile names
    model: str = "smollm2-135m-instruct"  # a bundled name, a folder, a GGUF file or a Hub id
    task: str = AUTO  # what attached servers do, where the model's name does not say
    engine: str = AUTO  # a kind, or a way of running that stands in for one
    simulates: str = ""  # the kind that the simulated engine imitates; empty for the model's usual one
    image: str = ""  # runs the engine in this container image, whatever the user's settings name
    endpoints: tuple[str, ...] = ()
    trust_remote_code: bool = False
    tuning: Tuning = Tuning()
    class_table: dict[str, dict[str, bool | int | float]] = {}  # by class, only the edited constants
    engine_settings: dict[str, Scalar] = {}  # those that a kind declares, and only the edited ones
    routing: Routing = Routing()
    workload: Load = Load()
    speech: Speech = Speech()
    targets: Targets = Targets()
    playground: Sampling = Sampling()
    simulation: WhatIf = WhatIf()
    search: Search = Search()
    services: dict[str, Service] = {}  # by name; empty in a project with one model
    pipeline: tuple[str, ...] = ()  # the services that a turn passes through, in order
    sharing: Sharing = Sharing()
    assistant: Assistant = Assistant()
    reserved: dict[str, int] = {}  # bytes of RAM for programs that we do not run, by name
    reserved_gpu: dict[str, int] = {}  # the same for a GPU's memory


SECTIONS: dict[str, type] = {
    "tuning": Tuning,
    "routing": Routing,
    "workload": Load,
    "speech": Speech,
    "targets": Targets,
    "playground": Sampling,
    "simulation": WhatIf,
    "search": Search,
    "sharing": Sharing,
    "assistant": Assistant,
}
_SECTION_OF = {key: name for name, section in SECTIONS.items() for key in tunables_of(section)}
CONSTANTS = tunables_of(ClassConstants)
TUNABLES = {**CONSTANTS, **{key: tunables_of(SECTIONS[name])[key] for key, name in _SECTION_OF.items()}}


def value_of(project: Project, key: str) -> Value:
    """Returns the value of a tunable that is not a class constant."""
    value: Value = getattr(getattr(project, _SECTION_OF[key]), key)
    return value


def with_value(project: Project, key: str, value: Value) -> Project:
    """Returns the project with a new value for a tunable that is not a class constant."""
    name = _SECTION_OF[key]
    section = structs.replace(getattr(project, name), **{key: value})
    return structs.replace(project, **{name: section})


def is_far(device: str) -> bool:
    """Whether a project's `device` is a machine that is reached over SSH."""
    return device.lower().startswith(SSH)
