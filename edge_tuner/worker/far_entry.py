"""`edge-tuner _link`, the internal command that the laptop starts on the device."""

import sys
from collections.abc import Sequence

from edge_tuner.machine.far.wire import Greeting
from edge_tuner.schema.errors import EdgeTunerError
from edge_tuner.worker.relay import relay

BUSY_STATUS = 75


def main(arguments: Sequence[str]) -> None:
    """`--greeting` only names this version. `--stop` ends the resident worker, or else names its job.

    `--stop --force` ends the job too, for a user whose laptop has moved on to another version.
    """
    if "--greeting" in arguments:
        print(Greeting.ours())
        return
    from edge_tuner.worker.resident import door  # It needs Linux or macOS.

    try:
        if "--stop" in arguments:
            door.dismiss(force="--force" in arguments)
        else:
            relay(door.enter(), door.watch)
    except door.ResidentIsBusyError as work:
        if "--stop" in arguments:
            print(work)
            sys.exit(BUSY_STATUS)
        sys.exit(f"Another version of Edge Tuner is busy there with {work}.")
    except EdgeTunerError as error:
        sys.exit(str(error))
    except OSError as error:
        sys.exit(f"It cannot use {door.resident_folder()}: {error.strerror}.")
