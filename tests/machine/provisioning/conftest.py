"""A small app and small wheels, which make faults cheap to try. tests/real installs the real ones."""

import hashlib
import io
import shutil
import sys
import zipfile

import pytest

from edge_tuner.deploy.private_copy import wheels
from edge_tuner.machine.provisioning import fetching, finding, installing, offers
from edge_tuner.machine.provisioning.offers import InstallDialogue
from edge_tuner.machine.ssh.address import Address
from edge_tuner.machine.ssh.login import log_in
from tests.support.ssh import write_script

_MAIN = """\
import os, sys
if "--greeting" in sys.argv:
    print("edge-tuner-link {build} 0.1.0")
elif "--stop" in sys.argv and os.path.exists(os.path.expanduser("~/job")):
    print("a tuning of kiosk")
    sys.exit(75)
elif "--stop" in sys.argv:
    open(os.path.expanduser("~/stopped"), "w").close()
elif "setup" in sys.argv:
    open(os.path.expanduser("~/images-removed"), "w").close()
elif "serve" in sys.argv:
    print(flush=True)
    sys.stdin.read()
"""
_LIBRARIES = ("aiohttp", "httptools", "msgspec", "numpy", "psutil", "uvloop", "yaml")
_TOOLS = ("sh", "uname", "tail", "readlink", "du", "cat", "rm", "rmdir", "grep")


def zipped(files):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return content.getvalue()


class Laptop:
    """Holds one version of the small app, and installs it on whatever device ssh leads to."""

    def __init__(self, monkeypatch, index):
        self._monkeypatch = monkeypatch
        self.index = index
        self.offers = []
        self.progress = []
        self.become("aaaaaaaaaaaaaaaa")
        self.need_libraries("1.0")

    def become(self, build, **modules):
        files = {"__init__": "", "__main__": _MAIN.format(build=build), "cli/main": "", **modules}
        app = zipped({f"edge_tuner/{name}.py": text for name, text in files.items()})
        self._monkeypatch.setattr(installing, "app_archive", lambda: app)
        for module in (finding, offers):
            self._monkeypatch.setattr(module, "fingerprint", lambda: build)

    def need_libraries(self, version, *, cached=True, more=None):
        about = f"small-{version}.dist-info"
        content = zipped(
            {
                **{f"{name}.py": "" for name in _LIBRARIES},
                **(more or {}),
                f"{about}/METADATA": f"Metadata-Version: 2.1\nName: small\nVersion: {version}\n",
                f"{about}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            }
        )
        digest = hashlib.sha256(content).hexdigest()
        self.wheel = wheels.Wheel(f"small-{version}-py3-none-any.whl", len(content), digest, "")
        path = fetching.cached_path(self.wheel) if cached else self.index / self.wheel.file_name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        for module in (wheels, fetching):
            self._monkeypatch.setattr(module, "listed_wheels", lambda: [self.wheel])

    def connect(self, device, *, agree=True, attended=True, cancelled=lambda: False):
        """Returns the program that would be started on the device."""

        def confirm(offer):
            self.offers.append(offer)
            return agree

        with log_in(Address.parse(device.address)) as shell:
            dialogue = InstallDialogue(confirm, self.progress.append, cancelled)
            (program,) = finding.program_finder(dialogue)(shell, attended)
            assert shell.run("echo still here").output == "still here\n"
            return program


@pytest.fixture
def laptop(monkeypatch, tmp_path):
    monkeypatch.setenv("PIP_CONFIG_FILE", "/dev/null")
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path / "index"))
    return Laptop(monkeypatch, tmp_path / "index")


def make_bare(device):
    """Leaves it a shell's tools and one Python, and no Edge Tuner."""
    (device.bin / "edge-tuner").unlink()
    for tool in _TOOLS:
        (device.bin / tool).symlink_to(shutil.which(tool))
    write_script(device.bin / "python3", f'exec {sys.executable} "$@"')
    device.environment["PATH"] = device.bin
    return device


@pytest.fixture
def board(fake_ssh):
    return make_bare(fake_ssh)
