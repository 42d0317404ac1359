"""Sends a file to a device through a real sshd, beside scp on the same link.

It also times a small call while the file is on its way, and watches the memory of both ends.
Run it from the checkout's top folder: python -m benchmarks.sending [--mib 512]
"""

import argparse
import os
import statistics
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import psutil

from edge_tuner.machine.sending.parcels import model_parcel
from edge_tuner.machine.sending.sender import send
from edge_tuner.machine.ssh.command import PROGRAM_VARIABLE
from edge_tuner.schema.units import MIB
from tests.support.ssh import Sshd


def scp_seconds(device, source):
    """Without the login, which is timed on an empty file. The device's sshd has only scp's own protocol."""

    def copy(path):
        began = time.monotonic()
        subprocess.run(["scp", "-q", "-O", "-F", device.client_config, path, "board:copy"], check=True)
        return time.monotonic() - began

    (empty := source.with_name("empty")).touch()
    return copy(source) - copy(empty)


def measure(folder, source, round_trip_s):
    with closing(Sshd(folder, round_trip_s=round_trip_s)) as device:
        os.environ[PROGRAM_VARIABLE] = str(device.program)
        peer_s = scp_seconds(device, source)
        machine = device.connect()
        machine.files.sent()
        ends = [psutil.Process(), *device.processes()]
        before = [process.memory_info().rss for process in ends]
        peaks = before
        calls_s = []
        step_began = {}

        def note_step(progress):
            step_began.setdefault(progress.step.split()[0], time.monotonic())

        def timed_send():
            began = time.monotonic()
            send(machine, model_parcel(source), on_progress=note_step)
            return step_began["Checking"] - began, time.monotonic() - began

        with ThreadPoolExecutor() as threads:
            sending = threads.submit(timed_send)
            while not sending.done():
                asked = time.monotonic()
                machine.files.list_folder("~")
                calls_s.append(time.monotonic() - asked)
                peaks = [max(peak, end.memory_info().rss) for peak, end in zip(peaks, ends, strict=True)]
                time.sleep(0.1)
        sent_s, checked_s = sending.result()
    size_mib = source.stat().st_size / MIB
    grown_mib = [(peak - start) / MIB for peak, start in zip(peaks, before, strict=True)]
    print(
        f"{round_trip_s * 1000:.0f} ms round trip: scp {size_mib / peer_s:.0f} MiB/s; "
        f"ours {size_mib / sent_s:.0f} MiB/s ({peer_s / sent_s:.2f} of scp), "
        f"and {size_mib / checked_s:.0f} MiB/s with the check ({peer_s / checked_s:.2f}). "
        f"A call meanwhile: median {statistics.median(calls_s) * 1000:.0f} ms, "
        f"longest {max(calls_s) * 1000:.0f} ms. "
        f"Memory grew by {grown_mib[0]:.0f} MiB here and {sum(grown_mib[1:]):.0f} MiB on the device."
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mib", type=int, default=512, help="the size of the file")
    size_mib = parser.parse_args().mib
    with tempfile.TemporaryDirectory() as name:
        source = Path(name, "model.gguf")
        with source.open("wb") as stream:
            for _ in range(size_mib):
                stream.write(os.urandom(MIB))
        for round_trip_s in (0.002, 0.05):
            measure(Path(name, str(round_trip_s)), source, round_trip_s)


if __name__ == "__main__":
    main()
