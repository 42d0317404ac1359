"""Carries out an offer: fetches the wheels, and sends them and the app to the device's installer."""

import secrets
import shlex
from collections.abc import Iterable, Iterator
from contextlib import suppress

import msgspec

from edge_tuner.deploy.private_copy.app import app_archive
from edge_tuner.deploy.private_copy.on_device import quoted_source
from edge_tuner.machine.provisioning.fetching import cached_path, fetch_wheels
from edge_tuner.machine.provisioning.offers import ANOTHER_FOLDER, CopyOffer, InstallDialogue
from edge_tuner.machine.provisioning.survey import busy_message
from edge_tuner.machine.ssh.address import Address
from edge_tuner.machine.ssh.shell import Shell
from edge_tuner.schema.child_messages import Progress
from edge_tuner.schema.errors import CancelledError, EdgeTunerError
from edge_tuner.schema.units import KIB, format_bytes

_PIECE_BYTES = 128 * KIB


class _Report(msgspec.Struct):
    """A line from the program on the device."""

    event: str
    done_bytes: int = 0
    total_bytes: int = 0
    cause: str = ""
    detail: str = ""


def install_copy(shell: Shell, offer: CopyOffer, dialogue: InstallDialogue) -> None:
    """After an error the shell is of no more use. Closing it makes the device undo what was begun."""
    app = app_archive()
    fetch_wheels(offer.wheels, offer.python, dialogue.on_progress, dialogue.cancelled)
    # Should the program end early, the shell must not go on to read archives as commands.
    command = f"{shlex.quote(offer.python.path)} -I -c {quoted_source('install')} 2>&1 || exit\n"
    shell.write(command.encode())
    for report in _reports(shell):
        _stop_if_cancelled(dialogue)
        if report.event == "listening":
            shell.write(_order(offer, len(app)) + b"\n")
        elif report.event == "ready":
            _send_archives(shell, offer, app, dialogue)
        elif report.event == "compiling":
            step = f"Compiling on {offer.host}"
            dialogue.on_progress(Progress(step, report.done_bytes, report.total_bytes))
        elif report.event == "failed":
            raise EdgeTunerError(_explain_failure(report, offer, shell.address))


def _order(offer: CopyOffer, app_bytes: int) -> bytes:
    survey = offer.survey
    data_folders = (survey.data_folder, survey.config_folder, survey.cache_folder, survey.log_folder)
    new_libraries = f"{offer.libraries_key}-{secrets.token_hex(4)}"
    return msgspec.json.encode(
        {
            "folder": str(survey.app_folder),
            "data_folders": [str(folder) for folder in data_folders],
            "other_programs": [copy.program for copy in survey.linking_copies],
            "libraries": new_libraries if offer.wheels else survey.libraries,
            "wheel_bytes": [wheel.size_bytes for wheel in offer.wheels],
            "app_bytes": app_bytes,
        }
    )


def _reports(shell: Shell) -> Iterator[_Report]:
    """Yields each report before "done". Other lines, such as a traceback, explain an early end."""
    last_text = ""
    while True:
        try:
            line = shell.read_line()
        except EdgeTunerError as error:
            cause = f"The device said: {last_text}" if last_text else str(error)
            raise EdgeTunerError(f"The installation broke off. {cause}") from None
        report = _Report("")
        with suppress(msgspec.DecodeError):
            report = msgspec.json.decode(line, type=_Report)
        if report.event == "done":
            return
        last_text = "" if report.event else line.decode(errors="replace").strip()
        yield report


def _send_archives(shell: Shell, offer: CopyOffer, app: bytes, dialogue: InstallDialogue) -> None:
    total_bytes = sum(wheel.size_bytes for wheel in offer.wheels) + len(app)
    done_bytes = 0
    for archive in _archives(offer, app):
        for start in range(0, len(archive), _PIECE_BYTES):
            _stop_if_cancelled(dialogue)
            piece = archive[start : start + _PIECE_BYTES]
            shell.write(piece)
            done_bytes += len(piece)
            dialogue.on_progress(Progress(f"Sending to {offer.host}", done_bytes, total_bytes))


def _archives(offer: CopyOffer, app: bytes) -> Iterable[bytes]:
    for wheel in offer.wheels:
        try:
            yield cached_path(wheel).read_bytes()
        except OSError as error:
            raise EdgeTunerError(f"Cannot read {cached_path(wheel)}: {error.strerror}.") from None
    yield app


def _stop_if_cancelled(dialogue: InstallDialogue) -> None:
    if dialogue.cancelled():
        raise CancelledError("The installation was cancelled.")


def _explain_failure(report: _Report, offer: CopyOffer, address: Address) -> str:
    folder = offer.survey.app_folder
    match report.cause:
        case "busy":
            return busy_message(address, report.detail, offer.survey.linking_copies[0])
        case "stuck":
            return f"The other version on {offer.host} could not be stopped. {report.detail}"
        case "locked":
            return f"Another installation is under way on {offer.host}. Try again when it has ended."
        case "full":
            return (
                f"The disk of {offer.host} filled up during the installation, which needs "
                f"{format_bytes(offer.disk_bytes)} in {folder}. Make room, or {ANOTHER_FOLDER}."
            )
        case "broken":
            return f"Edge Tuner does not start with {offer.python.path} on {offer.host}: {report.detail}."
        case _:
            return f"Cannot install in {folder} on {offer.host}: {report.detail}."
