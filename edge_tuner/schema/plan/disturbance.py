"""When other programs use so much of a machine that timings on it mislead."""

import os

BUSY_VARIABLE = "EDGE_TUNER_TEST_BUSY_SHARE"  # Tests run side by side, and so are each other's load.

_BUSY_SHARE = 0.12  # of the whole CPU. An engine's threads wait for each other, so it loses more than that


def is_busy_machine(other_load: float | None) -> bool:
    return (other_load or 0) >= float(os.environ.get(BUSY_VARIABLE, _BUSY_SHARE))
