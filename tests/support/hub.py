"""A Hub that can be searched, and the folders in which a machine keeps what it took from one."""

import hashlib
import json
import os
import threading
from pathlib import Path
from typing import NamedTuple
from urllib.parse import parse_qs, unquote, urlencode, urlsplit

import pytest

from tests.support.gguf_models import qwen3, write_sparse
from tests.support.servers import Hub

COMMIT = "a" * 40
TOKEN = "hf_accepted"
_FILE_TYPES = {"F16": 1, "Q8_0": 7, "Q4_K_M": 15, "Q3_K_M": 12, "Q2_K": 10, "Q6_K": 18, "Q5_K_M": 17}
_TAGS = {"gguf": "*.gguf", "safetensors": "*.safetensors"}


def write_model(path, vocabulary=2048, **metadata):
    """Writes a small Qwen3 whose header states the quantization in its name."""
    path.parent.mkdir(parents=True, exist_ok=True)
    described = qwen3(layers=1, vocabulary=vocabulary, tied=True)
    file_type = next((number for name, number in _FILE_TYPES.items() if name in path.name.upper()), 15)
    described.metadata.update({"general.file_type": file_type, "general.name": path.name, **metadata})
    return write_sparse(path, described)


def sha256_of(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


def put_in_cache(cache, hub_id, folder, commit=COMMIT):
    """Lays a folder's files out as the Hub's library does, and makes that the main branch."""
    repository = cache / f"models--{hub_id.replace('/', '--')}"
    snapshot = repository / "snapshots" / commit
    for name in ("blobs", "refs"):
        (repository / name).mkdir(parents=True, exist_ok=True)
    (repository / "refs/main").write_text(commit)
    for path in filter(Path.is_file, folder.rglob("*")):
        blob = repository / "blobs" / sha256_of(path)
        blob.write_bytes(path.read_bytes())
        link = snapshot / path.relative_to(folder)
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(os.path.relpath(blob, link.parent))
    return snapshot


def hub_cache_of(place):
    far_cache = place.home.parent / "hub-cache"
    return Path(os.environ["HF_HUB_CACHE"]) if place.machine.is_local else far_cache


class Asked(NamedTuple):
    path: str
    sent_bytes: int = 0  # of a file
    start: int = 0


class SearchableHub(Hub):
    """Lists its repositories in the order in which they were published, and pages by the Link header."""

    def __init__(self, folder):
        super().__init__(folder)
        self.facts = {}  # what the API says of each repository
        self.asked = []
        self.interference = lambda _handler: False  # answers in the Hub's place, if it returns true
        self.extra_headers = {}  # of the API's answers
        self.honours_ranges = True
        self.files_a_page = 1000
        self.stalls_after_bytes = None  # of a download
        self.stalling = threading.Event()

    def publish(self, hub_id, *models, **facts):
        """Returns the repository's folder, with a GGUF file in it for each name."""
        folder = self.siblings[hub_id] = self.folder / hub_id
        folder.mkdir(parents=True, exist_ok=True)
        self.facts[hub_id] = {"id": hub_id, "gated": False, **facts}
        for name in models:
            write_model(folder / name)
        return folder

    def variables(self):
        return {
            "HF_ENDPOINT": self.url,
            "HF_HUB_OFFLINE": "0",
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "HF_HOME": str(self.folder / "home"),
        }

    def fetched(self, name):
        return [asked for asked in self.asked if asked.path.endswith(f"/{name}") and asked.sent_bytes]

    def stall(self):
        self.stalling.set()
        self.closing.wait()
        return True

    def handle(self, handler):
        address = urlsplit(handler.path)
        path = unquote(address.path)
        query = {name: values[0] for name, values in parse_qs(address.query).items()}
        if "/resolve/" not in path:
            self.asked.append(Asked(path))
        if self.interference(handler):
            return None
        if path == "/api/models":
            return self._page(handler, self._matches(query), int(query["limit"]))
        hub_id = "/".join(path.removeprefix("/api/models").split("/")[1:3])
        if hub_id not in self.facts:
            return handler.reply(401, X_Error_Code="RepoNotFound")
        if "/resolve/" in path:
            return self._send_file(handler, hub_id, path)
        if "/tree/" in path:
            return self._page(handler, self._tree(hub_id), self.files_a_page)
        return handler.reply(200, self._described(hub_id))

    def _matches(self, query):
        return [
            self._described(hub_id)
            for hub_id, facts in self.facts.items()
            if all(word in hub_id.lower() for word in query["search"].lower().split())
            and any(self.siblings[hub_id].rglob(_TAGS.get(query.get("filter"), "*")))
            and query.get("pipeline_tag") in (None, facts.get("pipeline_tag"))
        ]

    def _described(self, hub_id):
        tree = self._tree(hub_id)
        commit = hashlib.sha1(json.dumps(tree).encode()).hexdigest()
        return self.facts[hub_id] | {
            "sha": commit,
            "siblings": [{"rfilename": file["path"]} for file in tree],
        }

    def _tree(self, hub_id):
        folder = self.siblings[hub_id]
        tree = []
        for path in sorted(filter(Path.is_file, folder.rglob("*"))):
            size = path.stat().st_size
            large = {"oid": sha256_of(path), "size": size, "pointerSize": 130}
            name = path.relative_to(folder).as_posix()
            tree.append({"type": "file", "path": name, "size": size, "oid": large["oid"][:40], "lfs": large})
        return tree

    def _page(self, handler, items, size):
        address = urlsplit(handler.path)
        query = parse_qs(address.query)
        start = int(query.get("cursor", [0])[0])
        headers = dict(self.extra_headers)
        if start + size < len(items):
            later = urlencode(query | {"cursor": start + size}, doseq=True)
            headers.setdefault("Link", f'<{self.url}{address.path}?{later}>; rel="next"')
        handler.reply(200, items[start : start + size], **headers)

    def _send_file(self, handler, hub_id, path):
        if self.facts[hub_id]["gated"] and handler.headers.get("Authorization") != f"Bearer {TOKEN}":
            self.asked.append(Asked(path))
            return handler.reply(403 if "Authorization" in handler.headers else 401, X_Error_Code="GatedRepo")
        file = self.siblings[hub_id] / path.partition("/resolve/")[2].partition("/")[2]
        if not file.is_file():
            return handler.reply(404, X_Error_Code="EntryNotFound")
        data = file.read_bytes()
        headers = {"X_Repo_Commit": COMMIT, "ETag": f'"{hashlib.sha256(data).hexdigest()}"'}
        wanted = handler.headers.get("Range") if self.honours_ranges else None
        first, _, last = (wanted or "0-").removeprefix("bytes=").partition("-")
        part = data[int(first) : int(last or len(data)) + 1]
        if wanted:
            headers["Content_Range"] = f"bytes {first}-{int(first) + len(part) - 1}/{len(data)}"
        is_download = handler.command == "GET" and not last
        self.asked.append(Asked(path, len(part) if handler.command == "GET" else 0, int(first)))
        stop = self.stalls_after_bytes if is_download else None
        handler.reply(206 if wanted else 200, part[:stop], Content_Length=len(part), **headers)
        return self.stall() if stop and stop < len(part) else None


@pytest.fixture
def searchable_hub(tmp_path, monkeypatch):
    """This computer finds it. A far device does so only when it is given `variables()`."""
    with SearchableHub(tmp_path / "hub") as hub:
        for name, value in hub.variables().items():
            monkeypatch.setenv(name, value)
        for name in ("HF_TOKEN", "HF_TOKEN_PATH", "HUGGING_FACE_HUB_TOKEN"):
            monkeypatch.delenv(name, raising=False)
        yield hub
