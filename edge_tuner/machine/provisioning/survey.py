"""Asks a device, in one round trip, which copies of Edge Tuner and which Pythons it has."""

import re
import shlex
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import NamedTuple

import msgspec

from edge_tuner.deploy.private_copy.on_device import quoted_source
from edge_tuner.deploy.private_copy.wheels import DevicePython
from edge_tuner.machine.ssh.address import Address
from edge_tuner.machine.ssh.shell import Shell
from edge_tuner.storage.fingerprint import fingerprint

# The folders of storage/places.py, which cannot be asked on a device that has no Edge Tuner.
_FOLDERS = r"""
system=$(uname -s)
if [ -n "$EDGE_TUNER_HOME" ]; then
    data=$EDGE_TUNER_HOME
    case $data in /*) ;; "~"/*) data=$HOME/${data#??} ;; *) data=$PWD/$data ;; esac
    config=$data cache=$data/cache log=$data/log
elif [ "$system" = Darwin ]; then
    data="${XDG_DATA_HOME:-$HOME/Library/Application Support}/edge-tuner"
    config="${XDG_CONFIG_HOME:-$HOME/Library/Application Support}/edge-tuner"
    cache=${XDG_CACHE_HOME:-$HOME/Library/Caches}/edge-tuner
    log=$HOME/Library/Logs/edge-tuner
else
    data=${XDG_DATA_HOME:-$HOME/.local/share}/edge-tuner
    config=${XDG_CONFIG_HOME:-$HOME/.config}/edge-tuner
    cache=${XDG_CACHE_HOME:-$HOME/.cache}/edge-tuner
    log=${XDG_STATE_HOME:-$HOME/.local/state}/edge-tuner/log
fi
printf '%s %s\n' system "$system" data "$data" config "$config" cache "$cache" log "$log"
"""

# A shell that ssh starts reads no profile, and so lacks ~/.local/bin. With `wanted`, the first match ends it.
_COPIES = r"""
on_path=$(command -v edge-tuner)
[ "$on_path" = "$HOME/.local/bin/edge-tuner" ] && on_path=
for program in "$data/app/current/bin/edge-tuner" "$on_path" "$HOME/.local/bin/edge-tuner"; do
    [ -f "$program" ] || continue
    said=$("$program" _link --greeting 2>/dev/null || "$program" --version 2>/dev/null)
    printf 'copy %s\t%s\n' "$program" "$(echo "$said" | tail -n 1)"
    case $said in *"edge-tuner-link ${wanted:-?} "*) exit 0 ;; esac
done
printf 'libraries %s\n' "$(readlink "$data/app/current/libraries")"
"""

_PYTHONS = r"""
PATH=$PATH:$HOME/.local/bin:/opt/homebrew/bin:$HOME/miniforge3/bin:$HOME/miniconda3/bin
for name in python3 python3.15 python3.14 python3.13 python3.12 python3.11 python3.10; do
    version=$("$name" -V 2>&1) || continue
    case $version in
        "Python 3."[1-9][0-9]*)
            "$name" -I -c "$describe" "$data/app" 2>/dev/null || echo "partial $version" ;;
        *) echo "old $version" ;;
    esac
done
"""

_GREETING = re.compile(r"edge-tuner-link (?P<fingerprint>\S+) (?P<release>\S+)")
_VERSION = re.compile(r"Edge Tuner (?P<release>\S+)")


class DeviceDisk(msgspec.Struct, frozen=True):
    """The file system on which the private copy would lie."""

    free_bytes: int
    is_writable: bool
    runs_programs: bool


class FoundCopy(NamedTuple):
    """An Edge Tuner on the device."""

    program: str
    is_private: bool  # we installed it
    release: str  # empty if it does not start
    fingerprint: str  # empty too for a release that cannot be driven over SSH


@dataclass(frozen=True)
class DeviceSurvey:
    system: str  # as `uname -s` prints it
    data_folder: PurePosixPath
    config_folder: PurePosixPath
    cache_folder: PurePosixPath
    log_folder: PurePosixPath
    copies: tuple[FoundCopy, ...]
    libraries: str  # the name of the folder that the private copy takes its libraries from
    pythons: tuple[DevicePython, ...]  # of 3.10 or later, the system's own first
    old_pythons: tuple[str, ...]  # as "Python 3.8.10"
    partial_pythons: tuple[str, ...]  # that lack part of the standard library
    disk: DeviceDisk | None  # None without a Python to ask

    @property
    def app_folder(self) -> PurePosixPath:
        return self.data_folder / "app"

    @property
    def private_program(self) -> str:
        return str(self.app_folder / "current/bin/edge-tuner")

    @property
    def linking_copies(self) -> list[FoundCopy]:
        """The copies that may have left a resident worker running."""
        return [copy for copy in self.copies if copy.fingerprint]


def survey_for(shell: Shell, wanted: str) -> DeviceSurvey:
    """Looks no further than a copy with the wanted fingerprint. Without one, it also finds the Pythons."""
    variables = f"wanted={wanted}\ndescribe={quoted_source('describe')}"
    return _read_survey(shell.run(variables + _FOLDERS + _COPIES + _PYTHONS).output)


def survey_copies(shell: Shell) -> DeviceSurvey:
    """Finds every copy, and no Python."""
    return _read_survey(shell.run("wanted=" + _FOLDERS + _COPIES).output)


def busy_message(address: Address, job: str, copy: FoundCopy) -> str:
    """Only a laptop of the job's own version can follow it and stop it."""
    if copy.fingerprint == fingerprint():
        remedy = f"with: edge-tuner jobs --device {address} --stop"
    else:
        remedy = f"by running this there: {shlex.quote(copy.program)} _link --stop --force"
    return f"{address.host} is busy with {job or 'a job'}. Let it end, or stop it {remedy}"


def _read_survey(output: str) -> DeviceSurvey:
    answers: dict[str, list[str]] = {}
    for line in output.splitlines():
        key, _, answer = line.partition(" ")
        answers.setdefault(key, []).append(answer)

    def first(key: str) -> str:
        return answers.get(key, [""])[0]

    data_folder = PurePosixPath(first("data"))
    return DeviceSurvey(
        system=first("system"),
        data_folder=data_folder,
        config_folder=PurePosixPath(first("config")),
        cache_folder=PurePosixPath(first("cache")),
        log_folder=PurePosixPath(first("log")),
        copies=tuple(_read_copy(answer, data_folder) for answer in answers.get("copy", ())),
        libraries=PurePosixPath(first("libraries")).name,
        pythons=tuple(msgspec.json.decode(text, type=DevicePython) for text in answers.get("python", ())),
        old_pythons=tuple(answers.get("old", ())),
        partial_pythons=tuple(answers.get("partial", ())),
        disk=msgspec.json.decode(first("disk"), type=DeviceDisk) if first("disk") else None,
    )


def _read_copy(answer: str, data_folder: PurePosixPath) -> FoundCopy:
    program, _, said = answer.rpartition("\t")
    match = _GREETING.fullmatch(said) or _VERSION.fullmatch(said)
    facts = match.groupdict() if match else {}
    return FoundCopy(
        program=program,
        is_private=PurePosixPath(program).is_relative_to(data_folder / "app"),
        release=facts.get("release", ""),
        fingerprint=facts.get("fingerprint", ""),
    )
