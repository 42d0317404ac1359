"""Runs one engine, and ends its whole process group when told to or when no one is left to tell it.

Usage: guardian.py MEMORY_FLOOR_BYTES CPUS PROGRAM [ARGUMENT...]

Its input is a pipe from the worker, which closes however the worker dies. A parent-death signal would
miss the engine's own children. This file uses only the standard library, to stay small beside an engine.
"""

import contextlib
import os
import select
import signal
import subprocess
import sys
import time

GRACE_S = 6.0
LOW_MEMORY_STATUS = 125
CANNOT_START_STATUS = 126


def available_bytes() -> float:
    with contextlib.suppress(OSError), open("/proc/meminfo") as meminfo:  # noqa: PTH123
        for line in meminfo:
            if line.startswith("MemAvailable:"):
                return int(line.split()[1]) * 1024
    return float("inf")


def end_group(engine: "subprocess.Popen[bytes]", grace_s: float) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(engine.pid, signal.SIGTERM)
        deadline = time.monotonic() + grace_s
        while time.monotonic() < deadline:
            if engine.poll() is not None:  # its children get a moment more to free shared memory
                deadline = min(deadline, time.monotonic() + 1)
            os.killpg(engine.pid, 0)
            time.sleep(0.02)
        os.killpg(engine.pid, signal.SIGKILL)


def guard(floor_bytes: int, cpus: list[int], command: list[str]) -> int:
    asked_to_stop: list[int] = []
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda received, _: asked_to_stop.append(received))
    try:
        if cpus and hasattr(os, "sched_setaffinity"):
            os.sched_setaffinity(0, cpus)  # inherited by the whole tree
        engine = subprocess.Popen(command, stdin=subprocess.DEVNULL, preexec_fn=os.setpgrp)
    except OSError as error:
        print(f"OSError: cannot start {command[0]}: {error.strerror}", flush=True)
        return CANNOT_START_STATUS
    while engine.poll() is None and not asked_to_stop and not select.select([0], [], [], 0.1)[0]:
        if available_bytes() < floor_bytes:
            end_group(engine, 0)
            return LOW_MEMORY_STATUS
    end_group(engine, GRACE_S)
    status = engine.wait()
    return status if status >= 0 else 128 - status


if __name__ == "__main__":
    sys.exit(guard(int(sys.argv[1]), [int(cpu) for cpu in sys.argv[2].split(",") if cpu], sys.argv[3:]))
