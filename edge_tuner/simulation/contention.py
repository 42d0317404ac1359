"""How much the stages that are busy on one device slow each other."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from edge_tuner.scheduling.engine import SimulatedEngine


class StagePlacement(NamedTuple):
    """Where a stage computes. The simulated device makes one for each lane, to work out its slowdown."""

    cpus: tuple[int, ...]
    gpu: int | None
    contention: float

    @classmethod
    def of(cls, engine: SimulatedEngine, stage: int) -> "StagePlacement":
        return cls(engine.stages[stage].cpus, engine.gpu, engine.contention)


def slowdown(stage: StagePlacement, busy_others: Sequence[StagePlacement]) -> float:
    """Returns how many times as long a stage's steps take while these others are busy.

    Stages take turns on a core that they share. All others compete for memory, or for their GPU.
    """
    core_shares = []
    for cpu in stage.cpus:
        others_on_core = [other for other in busy_others if cpu in other.cpus]
        core_shares.append(1 / (1 + len(others_on_core)))
    turn_taking = len(core_shares) / sum(core_shares) if core_shares else 1
    competitors = [
        other for other in busy_others if other.gpu == stage.gpu and set(other.cpus).isdisjoint(stage.cpus)
    ]
    return turn_taking * (1 + stage.contention * len(competitors))


def among_busy_neighbours(engines: Sequence[SimulatedEngine], index: int) -> SimulatedEngine:
    """Returns one engine, slowed as if all the others were always busy.

    That is its speed under a load that is more than they can all serve.
    """
    engine = engines[index]
    others = [StagePlacement.of(other, 0) for number, other in enumerate(engines) if number != index]
    stages = (
        replace(stage, cost=stage.cost.scaled(slowdown(StagePlacement.of(engine, number), others)))
        for number, stage in enumerate(engine.stages)
    )
    return replace(engine, stages=tuple(stages))
