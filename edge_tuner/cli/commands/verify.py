"""`edge-tuner verify`."""

import signal
import threading
import time
from collections import defaultdict
from pathlib import Path
from typing import Annotated

import typer

from edge_tuner.app.deploying.addresses import read_devices
from edge_tuner.app.deploying.verifying import read_standard, verify_devices
from edge_tuner.cli.options import Json
from edge_tuner.cli.output import print_json, print_table, say, tell
from edge_tuner.results.verifying import wording
from edge_tuner.results.verifying.verdict import DeviceVerdict, Verification
from edge_tuner.schema.errors import BadInputError, CancelledError

FALLS_SHORT_STATUS = 4
_REPORT_EVERY_S = 3


def verify(
    folder: Annotated[
        Path, typer.Argument(metavar="DEPLOYMENT_FOLDER", help="From export. Or an export that holds one.")
    ],
    more_endpoints: Annotated[
        list[str] | None, typer.Argument(metavar="[URL]...", help="More devices.")
    ] = None,
    endpoint: Annotated[
        list[str] | None,
        typer.Option(metavar="URL", help="A device: its gateway or engine. Can be repeated."),
    ] = None,
    endpoints_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Holds a device on each line.")
    ] = None,
    api_key_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Holds the key that the devices ask for.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Replay a deployment's workload on running devices, and name those that fall short."""
    standard = read_standard(folder)
    endpoints = [*(endpoint or ()), *(more_endpoints or ())]
    if endpoints_file:
        endpoints += read_devices(endpoints_file)
    if not endpoints:
        raise BadInputError("Name a device to check, such as --endpoint http://kiosk-1:8000.")
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    tell(standard.description)
    verification = verify_devices(
        standard,
        endpoints,
        key_file=str(api_key_file or ""),
        on_device=_tell_of_device,
        on_progress=_ProgressPrinter(),
        cancelled=stop.is_set,
    )
    if as_json:
        print_json(wording.verification_json(verification))
    else:
        _print(verification)
    if verification.stopped:
        raise typer.Exit(CancelledError.exit_status)
    raise typer.Exit(0 if verification.passed else FALLS_SHORT_STATUS)


class _ProgressPrinter:
    def __init__(self) -> None:
        self._printed_at = time.monotonic()

    def __call__(self, done: int, total: int) -> None:
        if time.monotonic() - self._printed_at > _REPORT_EVERY_S:
            self._printed_at = time.monotonic()
            tell(f"Replaying: {done:,} of {total:,} have ended")


def _tell_of_device(verdict: DeviceVerdict) -> None:
    tell(f"{verdict.endpoint}: {wording.PASSED if verdict.passed else wording.FAILED}")


def _print(verification: Verification) -> None:
    """A note that several devices share is printed once."""
    standard = verification.standard
    devices = wording.in_order(verification.devices)
    if devices:
        rows = [wording.table_row(standard, device) for device in devices]
        print_table(rows, wording.table_header(standard))
    endpoints_by_note = defaultdict(list)
    for device in devices:
        if device.reasons:
            say("\n  ".join((f"\n{device.endpoint}", *device.reasons)))
        for note in device.notes:
            endpoints_by_note[note].append(device.endpoint)
    say()
    for note, endpoints in endpoints_by_note.items():
        whom = "each device" if len(endpoints) == len(devices) > 1 else ", ".join(endpoints)
        say(f"Note on {whom}: {note}")
    say(wording.conclusion(verification))
