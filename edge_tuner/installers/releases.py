"""The files of a release on GitHub, with the hashes that GitHub publishes for them."""

import os
from fnmatch import fnmatchcase

import msgspec

from edge_tuner.installers.downloads import host_of, pieces_of
from edge_tuner.schema.errors import EdgeTunerError
from edge_tuner.schema.installs.orders import Download

_TIMEOUT_S = 8  # it is one small answer, and other routes wait their turn


class _Asset(msgspec.Struct):
    name: str
    size: int
    browser_download_url: str
    digest: str | None = None


class _Release(msgspec.Struct):
    assets: list[_Asset]


def github_api() -> str:
    return (os.environ.get("EDGE_TUNER_GITHUB_API") or "https://api.github.com").rstrip("/")


def release_files(repository: str, tag: str, *patterns: str) -> tuple[Download, ...]:
    """Returns the release's first file that matches each pattern. It raises if one has no file or no hash."""
    url = f"{github_api()}/repos/{repository}/releases/tags/{tag}"
    try:
        assets = msgspec.json.decode(b"".join(pieces_of(url, _TIMEOUT_S)), type=_Release).assets
    except (msgspec.DecodeError, UnicodeDecodeError):
        raise EdgeTunerError(f"{host_of(url)} did not answer with a release.") from None
    found = []
    for pattern in patterns:
        asset = next((asset for asset in assets if fnmatchcase(asset.name, pattern)), None)
        if not asset:
            raise EdgeTunerError(f"Release {tag} of {repository} has no file {pattern}.")
        if not asset.digest:
            raise EdgeTunerError(f"No hash is published for {asset.name}, so it cannot be checked.")
        found.append(Download(asset.name, asset.browser_download_url, asset.size, asset.digest))
    return tuple(found)
