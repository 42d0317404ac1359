"""Makes environments from conda-forge, on a machine that has no conda."""

import asyncio
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from edge_tuner.installers.downloads import fetch
from edge_tuner.schema.child_messages import OnProgress, Progress
from edge_tuner.schema.errors import EdgeTunerError
from edge_tuner.schema.installs.orders import Download

if TYPE_CHECKING:
    from rattler import VirtualPackage

# An engine's packages were measured to unpack to 4.8 times their size, and lie beside that meanwhile.
DISK_PER_DOWNLOAD = 6
SURVEY_TIMEOUT_S = 300  # a mirror without shards sends its whole index


def channel_url() -> str:
    return os.environ.get("EDGE_TUNER_CONDA_FORGE") or "https://conda.anaconda.org/conda-forge"


@contextmanager
def _rattler_errors(failure: str) -> Iterator[None]:
    """Turns whatever the conda library raises into a message that begins with `failure`."""
    try:
        yield
    except Exception as error:  # Its errors share no class.
        root_cause = " ".join(str(error).rpartition("Caused by:")[2].split())
        raise EdgeTunerError(f"{failure}: {root_cause[:300].rstrip('.')}.") from None


def _virtual_packages() -> "list[VirtualPackage]":
    """Returns this machine as conda sees it, which CONDA_OVERRIDE_CUDA and its like can correct."""
    from rattler import VirtualPackage, VirtualPackageOverrides

    return VirtualPackage.detect(VirtualPackageOverrides.from_env())


def driver_cuda_version() -> tuple[int, ...]:
    """Returns the newest CUDA that this machine's driver runs. It is empty without a driver."""
    for package in _virtual_packages():
        generic = package.into_generic()
        if generic.name.normalized == "__cuda":
            return generic.version.as_major_minor() or ()
    return ()


def packages_for(specs: Sequence[str], scratch: Path) -> tuple[Download, ...]:
    """Returns the packages that meet these requirements on this machine, with all that they depend on."""
    from rattler import Gateway, SourceConfig, solve

    with _rattler_errors("conda-forge cannot supply it"):
        # Shards spare the download of the whole index, where a server has them.
        gateway = Gateway(scratch, SourceConfig(sharded_enabled=True))
        records = asyncio.run(solve([channel_url()], specs, gateway, virtual_packages=_virtual_packages()))
    return tuple(
        Download(
            name=record.file_name,
            url=record.url,
            size_bytes=record.size or 0,
            digest=f"sha256:{(record.sha256 or b'').hex()}",
            conda_record=record.to_json(),
        )
        for record in records
    )


def make_environment(packages: Sequence[Download], prefix: Path, step: str, on_progress: OnProgress) -> None:
    """Downloads the packages and unpacks them at `prefix`, for good. No script of a package is run."""
    from rattler import PackageRecord, RepoDataRecord, install

    scratch = prefix.with_name("packages")
    paths = fetch(packages, scratch, step, on_progress)
    index_file = scratch / "index.json"  # The library reads a record only from a file.
    records = []
    for package, path in zip(packages, paths, strict=True):
        index_file.write_text(package.conda_record, encoding="utf-8")
        channel = package.url.rsplit("/", 2)[0]
        records.append(
            RepoDataRecord(PackageRecord.from_index_json(index_file), path.name, path.as_uri(), channel)
        )
    on_progress(Progress("Unpacking"))
    with _rattler_errors("The packages cannot be unpacked"):
        asyncio.run(
            install(records, prefix, scratch / "unpacked", execute_link_scripts=False, show_progress=False)
        )
    shutil.rmtree(scratch, ignore_errors=True)
