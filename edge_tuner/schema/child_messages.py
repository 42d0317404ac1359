"""The messages that all of the app's child processes share: the worker, the installer and the downloader."""

from collections.abc import Callable

from msgspec import Struct

from edge_tuner.schema.errors import BadInputError, DoesNotFitError, EdgeTunerError
from edge_tuner.schema.units import format_bytes

VERSION = 3  # It rises whenever a message of any child changes.

_ERROR_CLASSES = {error.exit_status: error for error in (BadInputError, DoesNotFitError)}


class Hello(Struct, frozen=True, tag=True):
    """A child's first message. The files on disk may be of a newer release than the running parent."""

    version: int


class Progress(Struct, frozen=True, tag=True):
    """How far a download or an installation has come."""

    step: str
    done_bytes: int = 0
    total_bytes: int = 0  # 0 for a step whose length is unknown

    def __str__(self) -> str:
        if not self.total_bytes:
            return self.step
        percent = 100 * self.done_bytes // self.total_bytes
        return f"{self.step}: {percent}% of {format_bytes(self.total_bytes)}"


OnProgress = Callable[[Progress], object]


class Failure(Struct, frozen=True, tag=True):
    """The last message of a child that cannot go on. The parent raises it again as an error."""

    message: str
    exit_status: int

    @classmethod
    def of(cls, error: EdgeTunerError) -> "Failure":
        return cls(str(error), error.exit_status)

    def as_error(self) -> EdgeTunerError:
        error = _ERROR_CLASSES.get(self.exit_status, EdgeTunerError)(self.message)
        error.exit_status = self.exit_status
        return error
