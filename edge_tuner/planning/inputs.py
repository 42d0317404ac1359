"""Everything that a plan is derived from."""

from dataclasses import dataclass

from edge_tuner.kinds.kind import RealKind
from edge_tuner.schema.class_table import ClassConstants
from edge_tuner.schema.device import DeviceProfile
from edge_tuner.schema.model import ModelProfile
from edge_tuner.schema.project import Tuning


@dataclass(frozen=True)
class PlanInputs:
    device: DeviceProfile
    model: ModelProfile
    kind: RealKind
    constants: ClassConstants
    tuning: Tuning
    trust_remote_code: bool = False
