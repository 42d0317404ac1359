"""Fetches one revision of a model from Hugging Face into a folder. It needs only Python's standard library.

Edge Tuner's exports run this before each start of an engine. A file gets its name only once it is whole and
matches its published hash, and a download that was cut goes on where it stopped. Once the model is there,
this does nothing and needs no network. HF_ENDPOINT names a mirror.
"""

import argparse
import codecs
import fcntl
import hashlib
import http.client
import json
import os
import re
import shutil
import sys
import time
import urllib.error
import urllib.request
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple
from urllib.parse import quote, urlsplit

SUPPORT_SUFFIXES = {".json", ".txt", ".model", ".jinja", ".tiktoken", ".py"}
INDEX = "model.safetensors.index.json"
ONLY_WEIGHTS = "model.safetensors"
PAUSES_S = (1, 2, 4, 8, 16, 32)  # between tries that get no further
TIMEOUT_S = 60
PIECE_BYTES = 2**20


class FetchError(Exception):
    """A failure that trying again will not mend."""


class HubFile(NamedTuple):
    name: str
    size_bytes: int
    sha256: str  # of a large file
    git_id: str


class TokenStaysHome(urllib.request.HTTPRedirectHandler):
    """Large files are served by other hosts, which must not be given the token."""

    def redirect_request(self, request: urllib.request.Request, *details: Any) -> Any:
        redirected = super().redirect_request(request, *details)
        if redirected and urlsplit(redirected.full_url)[:2] != urlsplit(request.full_url)[:2]:
            redirected.remove_header("Authorization")
        return redirected


class Repository:
    """One revision of a repository on the Hub."""

    def __init__(self, name: str, revision: str, token: str) -> None:
        self.name = name
        self._revision = revision
        self._token = token
        self._endpoint = (os.environ.get("HF_ENDPOINT") or "https://huggingface.co").rstrip("/")
        self._opener = urllib.request.build_opener(TokenStaysHome)

    def files(self) -> dict[str, HubFile]:
        found = {}
        url = f"{self._endpoint}/api/models/{self.name}/tree/{self._revision}?recursive=true"
        while url:
            with self._open(url) as response:
                for entry in self._entries_in(response):
                    if entry["type"] == "file":
                        sha256 = (entry.get("lfs") or {}).get("oid", "")
                        found[entry["path"]] = HubFile(entry["path"], entry["size"], sha256, entry["oid"])
                next_page = re.search(r'<([^>]+)>;\s*rel="next"', response.headers.get("Link", ""))
            url = next_page[1] if next_page else ""
        return found

    def append_rest(self, file: HubFile, partial: Path) -> None:
        with partial.open("ab") as stream:
            url = f"{self._endpoint}/{self.name}/resolve/{self._revision}/{quote(file.name)}"
            with self._open(url, start=stream.tell()) as response:
                if response.status != http.HTTPStatus.PARTIAL_CONTENT:
                    stream.truncate(0)
                shutil.copyfileobj(response, stream, PIECE_BYTES)
            stream.flush()
            os.fsync(stream.fileno())
        if size_of(partial) < file.size_bytes:
            raise ConnectionError(f"the download of {file.name} was cut")

    def _entries_in(self, response: Any) -> Any:
        try:
            return json.load(response)
        except ValueError:
            raise ConnectionError(f"{self._endpoint} does not answer as Hugging Face does") from None

    def _open(self, url: str, start: int = 0) -> Any:
        headers = {"User-Agent": "edge-tuner-fetch"}
        if self._token and url.startswith(f"{self._endpoint}/"):
            headers["Authorization"] = f"Bearer {self._token}"
        if start:
            headers["Range"] = f"bytes={start}-"
        try:
            return self._opener.open(urllib.request.Request(url, headers=headers), timeout=TIMEOUT_S)
        except urllib.error.HTTPError as error:
            error.close()
            if error.code in (401, 403):
                remedy = "check the token" if self._token else "give a token as the secret hf-token"
                raise FetchError(
                    f"Hugging Face refuses {self.name}. If it is gated or private, {remedy}."
                ) from None
            if error.code == 404:
                raise FetchError(f"Hugging Face has no {self.name} at revision {self._revision}.") from None
            raise


def size_of(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def is_intact(path: Path, file: HubFile) -> bool:
    digest = hashlib.sha256() if file.sha256 else hashlib.sha1(b"blob %d\0" % size_of(path))
    with path.open("rb") as stream:
        while piece := stream.read(PIECE_BYTES):
            digest.update(piece)
    return digest.hexdigest() == (file.sha256 or file.git_id)


def fetch_file(repository: Repository, file: HubFile, folder: Path) -> None:
    target = folder / file.name
    if target.exists():
        return
    print(f"Fetching {file.name} ({file.size_bytes / 2**20:,.1f} MiB).", flush=True)
    partial = target.with_name(f"{target.name}.partial")
    target.parent.mkdir(parents=True, exist_ok=True)
    partial.touch()
    if (missing_bytes := file.size_bytes - size_of(partial)) > shutil.disk_usage(folder).free:
        raise FetchError(f"The disk has no room for {file.name}, which needs {missing_bytes:,} more bytes.")
    if missing_bytes > 0:
        repository.append_rest(file, partial)
    if not is_intact(partial, file):
        partial.unlink()
        raise FetchError(f"{file.name} does not match its published hash, so it was thrown away.")
    partial.replace(target)


def checkpoint_files(listed: dict[str, HubFile], folder: str, weights: str, into: Path) -> Iterator[str]:
    """Gives what an engine loads from one folder of a repository. Each must be fetched before the next."""
    beside = [name for name in listed if PurePosixPath(name).parent == PurePosixPath(folder)]
    yield from (name for name in beside if PurePosixPath(name).suffix in SUPPORT_SUFFIXES)
    index = str(PurePosixPath(folder, INDEX))
    only = str(PurePosixPath(folder, weights or ONLY_WEIGHTS))
    if not weights and index in listed:
        shards = set(json.loads((into / index).read_bytes())["weight_map"].values())
        yield from (str(PurePosixPath(folder, shard)) for shard in sorted(shards))
    elif weights or only in listed:
        yield only
    else:
        yield from [name for name in beside if name.endswith(".safetensors")] or [only]


def fetch_once(repository: Repository, options: argparse.Namespace) -> None:
    listed = repository.files()
    groups = [checkpoint_files(listed, folder, options.weights, options.into) for folder in options.folder]
    for names in (options.file, *groups):
        for name in names:
            if name not in listed or name.startswith("/") or ".." in PurePosixPath(name).parts:
                raise FetchError(f"{repository.name} has no file {name}.")
            fetch_file(repository, listed[name], options.into)


def fetch_patiently(repository: Repository, options: argparse.Namespace) -> None:
    """Tries again for as long as the download gets further, and for a minute when it does not."""
    pauses_s = list(PAUSES_S)
    while True:
        bytes_before = sum(map(size_of, options.into.rglob("*")))
        try:
            return fetch_once(repository, options)
        except (OSError, http.client.HTTPException) as error:
            if sum(map(size_of, options.into.rglob("*"))) > bytes_before:
                pauses_s = [0, *PAUSES_S]
            if not pauses_s:
                raise FetchError(f"{repository.name} cannot be fetched: {error}.") from None
            print(f"Trying again after a failure: {error}.", flush=True)
            time.sleep(pauses_s.pop(0))


def read_token(path: Path | None) -> str:
    data = path.read_bytes() if path and path.is_file() else b""
    is_from_powershell = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    token = data.decode("utf-16" if is_from_powershell else "utf-8-sig", "replace").strip()
    if not re.fullmatch(r"[!-~]*", token):
        raise FetchError(f"{path} must hold the token alone: one word of ASCII characters.")
    return token


def fetch(options: argparse.Namespace) -> None:
    wanted = json.dumps([options.file, options.folder, options.weights]).encode()
    done = options.into / f".fetched-{hashlib.sha256(wanted).hexdigest()[:16]}"
    options.into.mkdir(parents=True, exist_ok=True)
    with (options.into / ".lock").open("a") as lock:  # Two services may share a repository.
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (done.exists() and all((options.into / name).exists() for name in options.file)):
            repository = Repository(options.repository, options.revision, read_token(options.token_file))
            fetch_patiently(repository, options)
            done.touch()
    print(f"{options.repository} is in {options.into}.")


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repository", required=True)
    parser.add_argument("--revision", required=True)
    parser.add_argument("--into", required=True, type=Path)
    parser.add_argument("--file", action="append", default=[], help="one file to fetch")
    parser.add_argument("--folder", action="append", default=[], help="a folder with a config and weights")
    parser.add_argument("--weights", default="", help="such a folder's weights, if they are not safetensors")
    parser.add_argument("--token-file", type=Path)
    try:
        fetch(parser.parse_args(arguments))
    except (FetchError, OSError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    os.umask(0o022)  # The engines run as other users.
    main(sys.argv[1:])
