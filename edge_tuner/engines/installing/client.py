"""Has the installer, which is the program in `job`, survey or install a source. Both calls block."""

import tempfile
from collections.abc import Callable
from pathlib import Path

from msgspec import Struct

from edge_tuner.engines.children.jobs import run_job
from edge_tuner.installers.source import Source
from edge_tuner.schema.child_messages import OnProgress
from edge_tuner.schema.installs.orders import InstallOrder
from edge_tuner.schema.plan.device import DeviceProfile

NAME = "installer"
_MODULE = "edge_tuner.engines.installing.job"


class SurveyRequest(Struct, frozen=True, tag=True):
    source: str
    device: DeviceProfile
    scratch_folder: str


class Surveyed(Struct, frozen=True, tag=True):
    order: InstallOrder


class InstallRequest(Struct, frozen=True, tag=True):
    source: str
    device: DeviceProfile
    order: InstallOrder
    folder: str


class Installed(Struct, frozen=True, tag=True):
    path: str


def survey_source(source: Source, device: DeviceProfile, cancelled: Callable[[], bool]) -> InstallOrder:
    """Asks the source's publisher what an installation would download."""
    # The folder is made on this side, since the installer may be killed before it could remove one.
    with tempfile.TemporaryDirectory(prefix="edge-tuner-", ignore_cleanup_errors=True) as scratch:
        request = SurveyRequest(source.name, device, scratch)
        return run_job(
            _MODULE, NAME, request, Surveyed, cancelled=cancelled, timeout_s=source.survey_timeout_s
        ).order


def install_source(
    source: Source,
    device: DeviceProfile,
    order: InstallOrder,
    folder: Path,
    on_progress: OnProgress,
    cancelled: Callable[[], bool],
) -> Path:
    """Returns the program or the model inside `folder`. For an image it returns the folder itself."""
    request = InstallRequest(source.name, device, order, str(folder))
    return Path(run_job(_MODULE, NAME, request, Installed, cancelled=cancelled, on_progress=on_progress).path)
