"""The rough cost of an engine that works request by request, as Piper and faster-whisper do.

Its kind states the work on one core. The constants here are assumed, since few such speeds are published.
"""

from edge_tuner.scheduling.in_turn import RequestWork
from edge_tuner.schema.plan.speeds import StepCost
from edge_tuner.simulation.rough.processors import Processor

_REFERENCE_CORE = 64e9  # operations in a second, of the 2 GHz x86 core for which kinds state their work
_SERIAL_SHARE = 0.2  # of the work, which neither more cores nor a GPU shorten
# Beside a GPU, what is left to one core does not grow with the model.
_MOST_SERIAL_BESIDE_GPU = RequestWork(fixed_s=0.3, per_output_s=0.005)


def rough_request_cost(work: RequestWork, processor: Processor, *, is_gpu: bool) -> StepCost:
    def scaled_s(reference_s: float, most_serial_s: float) -> float:
        serial_s = _SERIAL_SHARE * reference_s
        if is_gpu:
            serial_s = min(serial_s, most_serial_s)
        parallel_s = reference_s - serial_s
        return _REFERENCE_CORE * (
            serial_s / processor.core_operations_per_s + parallel_s / processor.operations_per_s
        )

    return StepCost.of_line(*map(scaled_s, work, _MOST_SERIAL_BESIDE_GPU))
