"""What a kind knows of the container images that hold its engine."""

from collections.abc import Mapping
from typing import ClassVar, NamedTuple

from edge_tuner.schema.errors import BadInputError
from edge_tuner.schema.plan.device import DeviceProfile
from edge_tuner.schema.plan.plan import EnginePlan, LaunchSpec


class User(NamedTuple):
    """A user in a container, by numbers. The image need not have an account for it."""

    uid: int
    gid: int


UNPRIVILEGED = User(65532, 65532)  # what minimal images call nonroot


class NoImageError(BadInputError):
    """The makers of an engine publish no image for a device. The message says what to do instead."""


class Images:
    """The rules of a kind that has no image of its own, and of whose images nothing is known.

    A kind's `images` is an instance of a subclass. The exports that run containers ask it all that differs
    among kinds. An `image` may be the makers' own, or any that the user has named.
    """

    ready_path: ClassVar[str] = ""  # of a route that answers 200 once the engine serves
    alive_path: ClassVar[str] = ""
    alive_timeout_s: ClassVar[int] = 10  # for which a busy engine may leave a check of its life unanswered
    metrics_path: ClassVar[str] = ""
    model_copies: ClassVar[int] = 1  # how many files with the model's weights a start reads or writes

    def default(self, device: DeviceProfile, version: str) -> str:
        """Returns the makers' image for a device, or raises NoImageError.

        `version` is that of the engine which the plan was made for. It is empty if none was installed.
        """
        raise NoImageError("No image is known for its engine. Name one with --image, or use --format folder.")

    def environment(self, image: str, device: DeviceProfile) -> Mapping[str, str]:
        """Returns the variables that the image needs beyond those of the launch."""
        return {}

    def user(self, image: str) -> User | None:
        """Returns a user other than root that the image is known to work for, if there is one."""
        return None

    def ready_command(self, image: str, spec: LaunchSpec, port: int) -> tuple[str, ...]:
        """Returns a command of the image that succeeds once the engine serves, or none if it has none."""
        return ()

    def alive_command(self, image: str, spec: LaunchSpec, port: int) -> tuple[str, ...]:
        """Returns a command that fails only if the engine should be started again."""
        return self.ready_command(image, spec, port)

    def named_as(self, spec: LaunchSpec, model_name: str) -> LaunchSpec:
        """Returns a launch whose clients can use this name, if they would otherwise need the model's path."""
        return spec

    def without_cpu_numbers(self, spec: LaunchSpec, engine: EnginePlan) -> LaunchSpec:
        """Returns a launch with as many threads, for a tool that chooses the CPUs by itself."""
        return spec


def python_http_check(port: int, path: str) -> tuple[str, ...]:
    """Returns a command for an image that has Python. Unlike urllib, http.client heeds no proxy setting."""
    code = (
        f"import http.client, sys; server = http.client.HTTPConnection('127.0.0.1', {port}); "
        f"server.request('GET', '{path}'); sys.exit(server.getresponse().status != 200)"
    )
    return ("python3", "-S", "-c", code)
