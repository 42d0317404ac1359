"""llama.cpp's own release. It holds code for each generation of CPU, and picks one as it starts."""

from pathlib import Path

from edge_tuner.installers.archives import unpack
from edge_tuner.installers.downloads import fetch, host_of, size_of
from edge_tuner.installers.releases import github_api, release_files
from edge_tuner.installers.source import glibc_obstacle, is_linux
from edge_tuner.kinds.llamacpp.kind import TESTED_BUILD
from edge_tuner.kinds.route import Route
from edge_tuner.schema.child_messages import OnProgress, Progress
from edge_tuner.schema.errors import EdgeTunerError
from edge_tuner.schema.installs.orders import InstallOrder
from edge_tuner.schema.plan.device import DeviceProfile
from edge_tuner.schema.plan.gpu_backends import label_or_cpu

_REPOSITORY = "ggml-org/llama.cpp"
_TAG = f"b{TESTED_BUILD}"
_PROCESSORS = {"x86_64": "x64", "aarch64": "arm64", "arm64": "arm64"}
_LINUX_BUILDS = {"": "ubuntu", "vulkan": "ubuntu-vulkan", "rocm": "ubuntu-rocm-*"}
_DISK_PER_DOWNLOAD = 5  # assumed


class LlamaCppRelease(Route):
    name = "llamacpp-release"
    preference = 30
    label = "llama.cpp from its own release"

    def hosts(self, device: DeviceProfile) -> tuple[str, ...]:
        return (host_of(github_api()),)

    def obstacle(self, device: DeviceProfile) -> str:
        if device.arch not in _PROCESSORS:
            return f"There is no build for {device.arch}."
        if not is_linux(device):
            return ""
        return glibc_obstacle(34 if device.arch == "x86_64" else 38)

    def uses_gpu(self, device: DeviceProfile) -> bool:
        return device.has_gpu and bool(_backend_for(device))

    def survey(self, device: DeviceProfile, scratch: Path) -> InstallOrder:
        files = release_files(_REPOSITORY, _TAG, *self._file_patterns(device))
        return InstallOrder(
            title=f"llama.cpp {TESTED_BUILD} for {label_or_cpu(_backend_for(device))}",
            origin=f"{_REPOSITORY}, at {host_of(files[0].url)}",
            download_bytes=size_of(files),
            disk_bytes=_DISK_PER_DOWNLOAD * size_of(files),
            downloads=files,
        )

    def _file_patterns(self, device: DeviceProfile) -> list[str]:
        """Returns the pattern of the program's archive, and then that of CUDA's libraries if needed."""
        stem = f"llama-{_TAG}-bin"
        processor = _PROCESSORS[device.arch]
        backend = _backend_for(device)
        if backend == "cuda":
            cuda = "13.*" if (device.gpu_capability or ()) >= (10, 0) else "12.*"  # 12 suits older drivers
            return [f"{stem}-win-cuda-{cuda}-x64.zip", f"cudart-llama-bin-win-cuda-{cuda}-x64.zip"]
        if device.host_os == "windows":
            return [f"{stem}-win-{backend or 'cpu'}-{processor}.zip"]
        if not is_linux(device):
            return [f"{stem}-macos-{'arm64' if backend == 'metal' else processor}.tar.gz"]
        return [f"{stem}-{_LINUX_BUILDS[backend]}-{processor}.tar.gz"]

    def install(self, order: InstallOrder, folder: Path, on_progress: OnProgress) -> Path:
        archives = fetch(order.downloads, folder, "Downloading llama.cpp", on_progress)
        program_archive, *library_archives = archives
        on_progress(Progress("Unpacking"))
        unpack(program_archive, folder / "release")
        names = (self.kind.program, f"{self.kind.program}.exe")
        program = next((path for name in names for path in folder.rglob(name)), None)
        if not program:
            raise EdgeTunerError(f"{program_archive.name} holds no {self.kind.program}.")
        for archive in library_archives:
            unpack(archive, program.parent)
        for archive in archives:
            archive.unlink()
        return program


def _backend_for(device: DeviceProfile) -> str:
    """Returns the back end of the release's build for this device, or nothing for its CPU build.

    The Vulkan build has the CPU's code too, so a device gets it even for a GPU that is unused by default.
    """
    if device.host_os == "darwin":
        return device.gpu_backend
    is_x86 = device.arch == "x86_64"
    if device.cuda:
        return "cuda" if device.host_os == "windows" and is_x86 else ""
    if device.gpu_backend == "rocm" and is_linux(device) and is_x86:
        return "rocm"  # It needs the system's own ROCm, which the probe has found.
    has_gpu = device.has_gpu or bool(device.spare_gpus)
    return "vulkan" if has_gpu and (is_x86 or is_linux(device)) else ""
