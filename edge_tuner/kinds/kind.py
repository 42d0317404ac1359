"""What every engine kind provides."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import ClassVar, NamedTuple

from edge_tuner.schema.device import DeviceProfile
from edge_tuner.schema.model import ModelProfile
from edge_tuner.schema.plan import Basis, EnginePlan, LaunchSpec, Plan


class Runtime(NamedTuple):
    """What one stage takes beyond its weights and its KV cache, activations included."""

    host_bytes: int
    gpu_bytes: int
    gpu_context_bytes: int  # the part of `gpu_bytes` that the engine does not count as its own
    basis: Basis


class KnownFailure(NamedTuple):
    pattern: str
    remedy: str


class EngineKind:
    """Something that a run can send requests to."""

    name: ClassVar[str]
    label: ClassVar[str]
    simulated: ClassVar[bool] = False
    attached: ClassVar[bool] = False
    # Log patterns: the phase that each begins, the cache's size in tokens, and failures to start.
    phases: ClassVar[Mapping[str, str]] = {}
    kv_tokens_pattern: ClassVar[str] = ""
    failures: ClassVar[Sequence[KnownFailure]] = ()

    def serves(self, model: ModelProfile) -> bool:
        return True


class RealKind(EngineKind, ABC):
    """An engine that plans are made for, and that is started from a program on this machine."""

    program: ClassVar[str]
    program_variable: ClassVar[str]  # overrides where the program is

    @abstractmethod
    def block_tokens(self, device: DeviceProfile) -> int:
        """The unit in which KV cache is handed out."""

    @abstractmethod
    def runtime(self, device: DeviceProfile, *, eager: bool) -> Runtime: ...

    @abstractmethod
    def render(self, plan: Plan, engine: EnginePlan) -> LaunchSpec: ...

    def obstacle(self, device: DeviceProfile) -> str:
        """A few words on why a plan for this device cannot be run from here, though it can be exported."""
        return ""

    def warnings(self, device: DeviceProfile) -> tuple[str, ...]:
        return ()
