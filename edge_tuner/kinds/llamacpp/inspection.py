"""Asks an installed llama-server what it is, and how it was built."""

import re

from edge_tuner.kinds.kind import RunProgram, flags_in
from edge_tuner.kinds.llamacpp.speculation import DRAFT_TYPE, KNOWS_DRAFT_TYPE
from edge_tuner.schema.plan.device import DeviceProfile
from edge_tuner.schema.plan.engine_report import EngineReport, ListedGpu
from edge_tuner.schema.units import MIB

# What its `system_info` line calls each instruction set that is worth building for.
_VECTOR_NAMES = {
    "avx2": "AVX2",
    "avx512f": "AVX512",
    "asimd": "NEON",
    "asimddp": "DOTPROD",
    "i8mm": "MATMUL_INT8",
}
_BROKEN = (
    r".*(error while loading shared libraries|not found \(required by|Library not loaded|cannot start).*"
)
_DEVICE = re.compile(r"\s*(\w+): (.+?)(?: \((\d{1,9}) MiB, (\d{1,20}) MiB free\))?\s*")


def inspect_program(run: RunProgram) -> EngineReport:
    # It says how it was built only as it starts, so it is started on a file that cannot be loaded.
    start = ("--model", "/dev/null", "--host", "127.0.0.1", "--port", "0")
    version, usage, devices, started = run([("--version",), ("--help",), ("--list-devices",), start])
    number = re.search(r"version: (.+)", version.text)
    broken = re.search(_BROKEN, version.text)
    gpus = listed_gpus(devices.text) if devices.status == 0 else None
    flags = flags_in(usage)
    return EngineReport(
        version=number[1].strip() if number else "",
        flags=flags | {KNOWS_DRAFT_TYPE} if flags and DRAFT_TYPE in usage.text else flags,
        gpu=None if gpus is None else bool(gpus),
        gpus=gpus,
        vector_instructions=_vector_instructions(started.text),
        problem=broken[0] if broken else "",
    )


def listed_gpus(output: str) -> tuple[ListedGpu, ...]:
    """Reads what `--list-devices` prints. Above the list, older builds log lines of a similar form."""
    lines = output.rpartition("Available devices:")[2].splitlines()
    gpus = []
    for entry in filter(None, map(_DEVICE.fullmatch, lines)):
        mem_bytes = int(entry[3] or 0) * MIB
        free_bytes = int(entry[4] or 0) * MIB
        if mem_bytes and not 0 < free_bytes <= mem_bytes:  # a budget that is overdrawn wraps around
            free_bytes = 1  # 0 would mean unknown
        gpus.append(ListedGpu(listed_as=entry[1], name=entry[2], mem_bytes=mem_bytes, free_bytes=free_bytes))
    return tuple(gpu for gpu in gpus if gpu.is_gpu)


def unused_cpu_flags(device: DeviceProfile, report: EngineReport) -> tuple[str, ...]:
    built = report.vector_instructions
    if built is None:
        return ()
    return tuple(
        flag for flag, name in _VECTOR_NAMES.items() if flag in device.cpu_flags and name not in built
    )


def build_warnings(device: DeviceProfile, report: EngineReport) -> tuple[str, ...]:
    missing = [_VECTOR_NAMES[flag] for flag in unused_cpu_flags(device, report)]
    slow = f"This llama.cpp is slow: it was built without {' and '.join(missing)}, which this CPU has."
    return (slow,) if missing and not device.has_gpu else ()


def _vector_instructions(log: str) -> tuple[str, ...] | None:
    built = re.search(r"system_info: .*", log)
    return tuple(re.findall(r"(\w+) = 1\b", built[0].partition("|")[2])) if built else None
