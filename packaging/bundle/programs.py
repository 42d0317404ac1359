"""Runs the outside programs that a build or a check needs."""

import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

from bundle.places import CACHE, ROOT

_TAIL_CHARACTERS = 6000


class PackagingError(Exception):
    """A build or a check failed, for the reason given."""


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def run(
    *command: str | Path,
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
    timeout_s: float = 900,
) -> str:
    """Returns its standard output. `env` replaces the environment."""
    words = [str(word) for word in command]
    try:
        done = subprocess.run(
            words,
            env=env,
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=timeout_s,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise PackagingError(f"{shlex.join(words)} did not complete: {error}") from None
    if done.returncode:
        said = (done.stdout + done.stderr)[-_TAIL_CHARACTERS:]
        raise PackagingError(f"{shlex.join(words)} ended with status {done.returncode}:\n{said}")
    return done.stdout


def uv(*arguments: str | Path) -> str:
    """uv, unlike pip, reads a requirement's markers for the target and not for this machine."""
    settings = {
        "UV_CACHE_DIR": str(CACHE / "uv"),
        "UV_PYTHON_DOWNLOADS": "never",
        "UV_HTTP_TIMEOUT": "180",
        "UV_SYSTEM_CERTS": "1",
    }
    return run(Path(sys.executable).with_name("uv"), *arguments, env=os.environ | settings, cwd=ROOT)


def need_programs(packages: Mapping[str, str]) -> None:
    """Installs the Debian package of each missing program where we may, and else names the command."""
    if missing := {package for program, package in packages.items() if not shutil.which(program)}:
        call_environment("install_packages", *sorted(missing))


def call_environment(function: str, *arguments: str) -> str:
    """Calls a function of `scripts/environment.sh`, which the project's other scripts use too."""
    return run("bash", "-ec", '. "$0"; "$@"', ROOT / "scripts" / "environment.sh", function, *arguments)
