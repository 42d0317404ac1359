"""A loopback server that publishes as GitHub, conda-forge, Hugging Face and a wheel index do."""

import hashlib
import io
import json
import platform
import sys
import tarfile
import threading
import zipfile
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest

from edge_tuner.engines.installing.table import STARTERS
from edge_tuner.installers import source
from edge_tuner.kinds.llamacpp.kind import TESTED_BUILD
from edge_tuner.kinds.ollama.images import TESTED_VERSION
from edge_tuner.kinds.vllm.images import VERSION
from tests.support.builders import write_checkpoint, write_gguf
from tests.support.servers import _Server

GGUF = "smollm2-360m-instruct-q8_0.gguf"
RELEASE = f"llama-b{TESTED_BUILD}-bin-ubuntu-{'x64' if platform.machine() == 'x86_64' else 'arm64'}.tar.gz"
CPU_WHEEL = f"vllm-{VERSION}+cpu-cp38-abi3-manylinux_2_17_{platform.machine()}.whl"
_SUBDIR = "linux-64" if platform.machine() == "x86_64" else "linux-aarch64"


def program(name):
    return f"#!{sys.executable}\n{Path(__file__).with_name(name).read_text()}".encode()


def tar_of(members, compression="gz"):
    """Each member is a program's content, or a `TarInfo`'s fields."""
    with tarfile.open(fileobj=(content := io.BytesIO()), mode=f"w:{compression}") as archive:
        for name, member in members.items():
            entry = tarfile.TarInfo(name)
            fields = member if isinstance(member, dict) else {"size": len(member), "mode": 0o4755}
            for field, value in fields.items():
                setattr(entry, field, value)
            archive.addfile(entry, None if isinstance(member, dict) else io.BytesIO(member))
    return content.getvalue()


def zip_of(members):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name, member in members.items():
            archive.writestr(name, member)
    return content.getvalue()


def sha256(content):
    return hashlib.sha256(content).hexdigest()


class Publisher(_Server):
    def __init__(self):
        super().__init__()
        self.pages = {}  # by path: what describes
        self.files = {}  # by path: what is downloaded
        self.faults = {}  # by the end of a path: "altered", "cut", "stalled", "silent" or a status
        self.asked = []
        self.offsets = []  # the name of each file that was sent, and the byte that it was sent from
        self.honours_ranges = True
        self.redirects_to = ""  # the URL of another publisher, as Hugging Face has a CDN
        self.keys = set()  # the Authorization headers that files were asked for with
        self.stalling = threading.Event()

    @property
    def downloaded(self):
        return [path.rpartition("/")[2] for path in self.asked if path in self.files]

    def handle(self, handler):
        self.asked.append(path := unquote(urlsplit(handler.path).path))
        fault = next((fault for end, fault in self.faults.items() if path.endswith(end)), None)
        if fault == "silent":
            return self._stall()
        if isinstance(fault, int) or (path not in self.pages and path not in self.files):
            return handler.reply(fault or 404)
        if path in self.pages:
            kind = (
                "application/vnd.pypi.simple.v1+json" if path.startswith("/simple/") else "application/json"
            )
            return handler.reply(200, self.pages[path], Content_Type=kind)
        return self._send_file(handler, path, fault)

    def _send_file(self, handler, path, fault):
        """A download that is cut or stalled gets no further than the middle of the file."""
        self.keys.add(handler.headers.get("Authorization"))
        whole = self.files[path]
        headers = {"ETag": f'"{sha256(whole)}"', "X_Repo_Commit": "a" * 40}
        if self.redirects_to:
            linked = {"X_Linked_Etag": headers["ETag"], "X_Linked_Size": len(whole)}
            return handler.reply(
                302, Location=self.redirects_to + path, Content_Length=0, **linked, **headers
            )
        if handler.command == "HEAD":
            return handler.reply(200, Content_Length=len(whole), **headers)
        start = 0
        if self.honours_ranges and (wanted := handler.headers.get("Range")):
            start = int(wanted.removeprefix("bytes=").partition("-")[0])
            headers["Content_Range"] = f"bytes {start}-{len(whole) - 1}/{len(whole)}"
        self.offsets.append((path.rpartition("/")[2], start))
        if fault == "altered":
            whole = whole[:10] + bytes([whole[10] ^ 1]) + whole[11:]
        end = len(whole) // 2 if fault in ("cut", "stalled") else len(whole)
        handler.reply(206 if start else 200, whole[start:end], Content_Length=len(whole) - start, **headers)
        return self._stall() if fault == "stalled" else None

    def _stall(self):
        self.stalling.set()
        self.closing.wait()

    def _offer(self, path, content):
        self.files[path] = content
        return self.url + path

    def release(self, repository, tag, files):
        """Returns the list of its files, for a test to falsify."""
        assets = [
            {
                "name": name,
                "size": len(content),
                "digest": f"sha256:{sha256(content)}",
                "browser_download_url": self._offer(f"/{repository}/releases/download/{tag}/{name}", content),
            }
            for name, content in files.items()
        ]
        self.pages[f"/repos/{repository}/releases/tags/{tag}"] = {"assets": assets}
        return assets

    def llamacpp_release(self, members):
        return self.release("ggml-org/llama.cpp", f"b{TESTED_BUILD}", {RELEASE: tar_of(members)})

    def conda_package(self, name, version, build, files, depends=()):
        index = {"name": name, "version": version, "build": build, "build_number": 0, "subdir": _SUBDIR}
        index["depends"] = list(depends)
        paths = {"paths_version": 1, "paths": [{"_path": path, "path_type": "hardlink"} for path in files]}
        about = {"info/index.json": json.dumps(index).encode(), "info/paths.json": json.dumps(paths).encode()}
        file = f"{name}-{version}-{build}.tar.bz2"
        content = tar_of(files | about, "bz2")
        self._offer(f"/conda-forge/{_SUBDIR}/{file}", content)
        self.pages["/conda-forge/noarch/repodata.json"] = {"packages": {}}
        listed = self.pages.setdefault(f"/conda-forge/{_SUBDIR}/repodata.json", {"packages": {}})
        listed["packages"][file] = index | {"size": len(content), "sha256": sha256(content)}

    def model(self, hub_id, folder):
        self.pages[f"/api/models/{hub_id}/tree/main"] = entries = []
        for path in sorted(folder.iterdir()):
            self._offer(f"/{hub_id}/resolve/main/{path.name}", content := path.read_bytes())
            blob = hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()
            entries.append({"type": "file", "path": path.name, "size": len(content), "oid": blob})
            if path.suffix in (".gguf", ".safetensors"):
                entries[-1]["lfs"] = {"oid": sha256(content), "size": len(content), "pointerSize": 130}

    def wheel(self, project, name, content):
        listed = {"filename": name, "url": self._offer(f"/wheels/{name}", content)}
        self.pages[f"/simple/{project}/"] = {"files": [listed | {"hashes": {"sha256": sha256(content)}}]}


def _stock(publisher, folder):
    server = program("fake_llama_server.py")
    link = {"type": tarfile.SYMTYPE, "linkname": "libggml.so.0"}
    publisher.llamacpp_release({"b/llama-server": server, "b/libggml.so": link, "b/libggml.so.0": b"ggml"})
    publisher.conda_package("libgomp", "15", "0", {"lib/libgomp.so": b"gomp"})
    for version, build in ((TESTED_BUILD, "cpu_0"), (TESTED_BUILD, "cuda_0"), (TESTED_BUILD + 1, "cpu_0")):
        publisher.conda_package("llama.cpp", str(version), build, {"bin/llama-server": server}, ["libgomp"])
    for version, build in ((TESTED_VERSION, "cpu_0"), (TESTED_VERSION, "cuda_0"), ("99.0.0", "cpu_0")):
        ollama = f"#!/bin/sh\necho client version is {version}\n".encode()
        publisher.conda_package("ollama", version, build, {"bin/ollama": ollama}, ["libgomp"])
    python = f'#!/bin/sh\nexec "{sys.executable}" "$@"\n'.encode()
    publisher.conda_package("python", "3.12.1", "0_cpython", {"bin/python": python})
    publisher.conda_package("uv", "0.9.1", "0", {"bin/uv": program("fake_uv.py")})
    for package, compiler in (("gcc", "gcc"), ("gxx", "g++")):
        publisher.conda_package(package, "15.1", "0", {f"bin/{compiler}": b"#!/bin/sh\n"})
    wheel = zip_of({"vllm": program("fake_vllm.py")})
    publisher.wheel("vllm", f"vllm-{VERSION}-py3-none-any.whl", wheel)
    publisher.release("vllm-project/vllm", f"v{VERSION}", {CPU_WHEEL: wheel})
    (folder / "gguf").mkdir(parents=True)
    publisher.model(STARTERS["llamacpp"].hub_id, write_gguf(folder / "gguf" / GGUF).parent)
    (write_checkpoint(folder / "safetensors") / "training_args.bin").write_bytes(b"not needed")
    publisher.model(STARTERS["vllm"].hub_id, folder / "safetensors")


_PLACES = {
    "EDGE_TUNER_GITHUB_API": "",
    "HF_ENDPOINT": "",
    "EDGE_TUNER_CONDA_FORGE": "/conda-forge",
    "UV_DEFAULT_INDEX": "/simple",
}


@pytest.fixture
def publisher(home, no_outside, tmp_path, monkeypatch):
    """It has what every route but the Jetson's needs, and the app finds no engine but those it installs."""
    with Publisher() as publisher:
        _stock(publisher, tmp_path / "published")
        for variable, path in _PLACES.items():
            monkeypatch.setenv(variable, publisher.url + path)
        for variable in ("HF_HUB_OFFLINE", "EDGE_TUNER_VLLM", "EDGE_TUNER_LLAMACPP"):
            monkeypatch.delenv(variable)
        monkeypatch.delenv("EDGE_TUNER_OLLAMA", raising=False)
        for variable in ("PATH", "HOME", "TMPDIR"):
            (folder := tmp_path / f"empty-{variable.lower()}").mkdir()
            monkeypatch.setenv(variable, str(folder))
        monkeypatch.setattr(source, "glibc_version", lambda: (2, 39))
        yield publisher


@pytest.fixture
def far_publisher(fake_ssh, tmp_path):
    """The same, for the device of `fake_ssh` alone. This machine still finds no publisher."""
    with Publisher() as publisher:
        _stock(publisher, tmp_path / "published")
        fake_ssh.environment.update({variable: publisher.url + path for variable, path in _PLACES.items()})
        for variable in ("HF_HUB_OFFLINE", "EDGE_TUNER_LLAMACPP"):
            del fake_ssh.environment[variable]
        yield publisher


def contents(home):
    """What the private folder holds, with the random ends of names left off."""
    names = (path.name if path.suffix else path.name.rpartition("-")[0] for path in home.glob("engines/*"))
    return sorted(filter(None, names))
