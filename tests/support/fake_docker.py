"""Stands in for `docker`. As with the real one, a container outlives its client until it is removed."""

import csv
import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

here, (_, command, *arguments) = Path(__file__).parent, sys.argv
with (here / "docker.jsonl").open("a") as calls:
    print(json.dumps(sys.argv[1:]), file=calls)

if (fault := here / f"docker-{command}.fault").exists():
    print(fault.read_text(), flush=True)
    sys.exit(1 if fault.read_text() else time.sleep(600))  # an empty one stalls
if command == "info":
    sys.exit(print(here))
if command == "manifest":
    sys.exit(print((here / "manifest.json").read_text()))
pulled = here / f"{arguments[-1].rpartition(':')[2].replace('/', '-')}.image"
if command == "pull":
    for layer in json.loads((here / "manifest.json").read_text())[-1]["OCIManifest"]["layers"]:
        print(f"{layer['digest'][7:19]}: Download complete", flush=True)
    sys.exit(pulled.touch())
if command == "image":
    if not (arguments[-1].startswith("acme/") or pulled.exists()):
        sys.exit(f"Error: No such image: {arguments[-1]}")
    sys.exit(pulled.unlink() if arguments[0] == "rm" else 0)
if command == "rm":
    with suppress(OSError):
        os.killpg(int((here / f"{arguments[-1]}.pid").read_text()), signal.SIGKILL)
    sys.exit()

split = arguments.index("--entrypoint")
options, (_, program, _, *inner) = arguments[1:split], arguments[split:]
pairs = list(zip(options[::2], options[1::2], strict=True))
for mount in (
    dict(field.partition("=")[::2] for field in next(csv.reader([value])))
    for flag, value in pairs
    if flag == "--mount"
):
    assert Path(mount["source"]).exists(), f"bind source path does not exist: {mount}"
    inner = [
        word.replace(mount["target"], mount["source"], 1) if word.startswith(mount["target"]) else word
        for word in inner
    ]
if published := dict(pairs).get("--publish"):
    _, outside, inside = published.split(":")
    assert inner[inner.index("--host") + 1] == "0.0.0.0", "a published port does not reach loopback"
    inner = [outside if word == inside else word for word in inner]
environment = dict(value.split("=", 1) for flag, value in pairs if flag == "--env")
container = subprocess.Popen([here / program, *inner], env=environment, start_new_session=True)
(here / f"{dict(pairs).get('--name')}.pid").write_text(str(container.pid))
sys.exit(container.wait())
