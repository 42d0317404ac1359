"""Has pip fetch a device's wheels into the laptop's cache, with the user's own settings for pip."""

import hashlib
import os
import re
import subprocess
import tempfile
import threading
from collections.abc import Callable, Sequence
from pathlib import Path

from edge_tuner.deploy.private_copy.wheels import DevicePython, Wheel, download_arguments, listed_wheels
from edge_tuner.engines.own import NO_CONSOLE, own_program
from edge_tuner.schema.child_messages import OnProgress, Progress
from edge_tuner.schema.errors import CancelledError, EdgeTunerError
from edge_tuner.storage.places import cache_folder

_STEP = "Downloading the libraries"
_CHECK_CANCEL_EVERY_S = 0.1
_NO_CONNECTION = re.compile(r"connection broken by|Max retries exceeded|Connection ?(Error|failed)|timed out")


def cached_path(wheel: Wheel) -> Path:
    return _wheel_cache() / wheel.file_name


def missing_wheels(wheels: Sequence[Wheel]) -> list[Wheel]:
    """Returns those that are not in the cache, or are not what the list says."""
    return [wheel for wheel in wheels if not _matches(cached_path(wheel), wheel)]


def fetch_wheels(
    wheels: Sequence[Wheel], python: DevicePython, on_progress: OnProgress, cancelled: Callable[[], bool]
) -> None:
    missing = missing_wheels(wheels)
    if not missing:
        return
    try:
        _wheel_cache().mkdir(parents=True, exist_ok=True)
        _remove_unlisted_wheels()
        with tempfile.TemporaryDirectory(dir=_wheel_cache(), ignore_cleanup_errors=True) as name:
            scratch = Path(name)
            output = _run_pip(missing, python, scratch, on_progress, cancelled)
            for wheel in missing:
                if not _matches(scratch / wheel.file_name, wheel):
                    raise EdgeTunerError(_explain_failure(output, wheel))
                (scratch / wheel.file_name).replace(cached_path(wheel))
    except OSError as error:
        raise EdgeTunerError(f"Cannot keep the libraries in {_wheel_cache()}: {error.strerror}.") from None


def _wheel_cache() -> Path:
    return cache_folder() / "device-wheels"


def _matches(path: Path, wheel: Wheel) -> bool:
    return path.is_file() and hashlib.sha256(path.read_bytes()).hexdigest() == wheel.sha256


def _remove_unlisted_wheels() -> None:
    listed = {wheel.file_name for wheel in listed_wheels()}
    for path in _wheel_cache().glob("*.whl"):
        if path.name not in listed:
            path.unlink(missing_ok=True)


def _run_pip(
    wheels: Sequence[Wheel],
    python: DevicePython,
    scratch: Path,
    on_progress: OnProgress,
    cancelled: Callable[[], bool],
) -> str:
    """Returns pip's output. pip would read markers for the laptop, so it is told each wheel and no more."""
    wanted = scratch / "wanted.txt"
    wanted.write_text("".join(f"{wheel.hashed_requirement}\n" for wheel in wheels))
    places = ("--requirement", str(wanted), "--dest", str(scratch))
    command = [*own_program("pip"), *download_arguments(python), *places]
    lines: list[str] = []
    with subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env={**os.environ, "PIP_REQUIRE_VIRTUALENV": "0", "TMPDIR": str(scratch)},
        encoding="utf-8",
        errors="replace",
        creationflags=NO_CONSOLE,
    ) as pip:
        reader = threading.Thread(target=lines.extend, args=(pip.stdout,), daemon=True)
        reader.start()
        try:
            while reader.is_alive():
                if cancelled():
                    raise CancelledError("It was cancelled.")
                on_progress(_progress(wheels, "".join(lines)))
                reader.join(_CHECK_CANCEL_EVERY_S)
        finally:
            pip.kill()
            reader.join()
    return "".join(lines)


def _progress(wheels: Sequence[Wheel], output: str) -> Progress:
    """pip takes the wheels in turn, and names each as it begins."""
    begun = [wheel.size_bytes for wheel in wheels if wheel.file_name in output]
    return Progress(_STEP, sum(begun[:-1]), sum(wheel.size_bytes for wheel in wheels))


def _explain_failure(output: str, wheel: Wheel) -> str:
    if "DO NOT MATCH THE HASHES" in output:
        return "A library from the package index does not match its known hash, so it was thrown away."
    if "CERTIFICATE_VERIFY_FAILED" in output:
        return (
            "The package index's certificate is not trusted. Name your authority's in pip's `cert` setting."
        )
    if _NO_CONNECTION.search(output):
        return (
            "This computer cannot reach the package index, from which it fetches the device's libraries. "
            "Connect it to the internet once, or name your own index or proxy in pip's settings."
        )
    errors = [line.removeprefix("ERROR: ") for line in output.splitlines() if line.startswith("ERROR: ")]
    cause = errors[-1] if errors else output.strip().rpartition("\n")[2] or f"{wheel.file_name} did not come"
    return f"pip could not fetch the device's libraries: {cause[:300].rstrip('.')}."
