"""The container images that the Open Home Foundation publishes of its Wyoming servers."""

from edge_tuner.kinds.images import UNPRIVILEGED, Images, NoImageError, User
from edge_tuner.schema.plan.device import DeviceProfile
from edge_tuner.schema.plan.plan import LaunchSpec

PYTHON_IN_IMAGE = "/usr/src/.venv/bin/python3"

# The system accepts a connection even for a server that hangs, so this asks a question. It reads the whole
# answer, or the server would log a broken connection at every check.
_DESCRIBE = (
    "import socket, sys; server = socket.create_connection(('127.0.0.1', {port})); "
    'server.sendall(b\'{{"type": "describe"}}\\n\'); server.shutdown(socket.SHUT_WR); '
    "sys.exit(b'\"info\"' not in server.makefile('rb').read())"
)


def has_makers_layout(image: str, repository: str) -> bool:
    """Returns whether an image is the makers' own, or a local build of their files under its usual name."""
    name = repository.rpartition("/")[2]
    return repository in image or image.removeprefix("localhost/").partition(":")[0] == name


class WyomingImages(Images):
    """Each release of a server has an image with its number as the tag, for x86-64 and for Arm."""

    alive_timeout_s = 120  # Piper answers nothing until it has spoken all the texts that it was given.

    def __init__(self, repository: str, version: str) -> None:
        self._repository = repository
        self._version = version

    def default(self, device: DeviceProfile, version: str) -> str:
        if device.has_gpu:
            raise NoImageError(
                "It is planned for the GPU, and its makers publish only an image for the CPU. "
                "Set its gpu_layers to 0. On x86-64, you can instead build their Dockerfile.gpu as "
                f"localhost/{self._repository.rpartition('/')[2]}:gpu and name that as its image."
            )
        return f"docker.io/{self._repository}:{self._version}"

    def user(self, image: str) -> User | None:
        return UNPRIVILEGED if has_makers_layout(image, self._repository) else None

    def ready_command(self, image: str, spec: LaunchSpec, port: int) -> tuple[str, ...]:
        python = PYTHON_IN_IMAGE if has_makers_layout(image, self._repository) else "python3"
        return (python, "-S", "-c", _DESCRIBE.format(port=port))
