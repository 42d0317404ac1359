"""What the app and the process that answers it on the device say to each other, in MessagePack."""

from collections.abc import Iterator
from functools import cache
from typing import Any

import msgspec
from msgspec import Raw, Struct

from edge_tuner.engines.children.protocol import ProtocolError
from edge_tuner.kinds.table import kind_of_name, name_of_kind
from edge_tuner.machine.far.wire import MOST_PAYLOAD_BYTES
from edge_tuner.schema.child_messages import Progress
from edge_tuner.schema.errors import EdgeTunerError, NotUtf8Error
from edge_tuner.schema.units import format_bytes

_Detail = str | int | float | bool | None | list[str]


class CarriedError(Struct, frozen=True):
    """An error on its way across the link."""

    classes: tuple[str, ...]  # its own class, and then the bases
    message: str
    details: dict[str, _Detail]  # its plain attributes, with the exit status

    @classmethod
    def of(cls, error: EdgeTunerError) -> "CarriedError":
        classes = tuple(_full_name(base) for base in type(error).__mro__)
        details = {name: value for name, value in vars(error).items() if _is_detail(value)}
        message = str(error).encode(errors="backslashreplace").decode()
        return cls(classes, message, details | {"exit_status": error.exit_status})

    def as_error(self) -> EdgeTunerError:
        """Picks among the classes that are loaded here. No caller can be waiting for any other."""
        loaded = {_full_name(known): known for known in _with_subclasses(EdgeTunerError)}
        error_class = next((loaded[name] for name in self.classes if name in loaded), EdgeTunerError)
        error = error_class.__new__(error_class)  # Each class has arguments of its own.
        error.args = (self.message,)
        vars(error).update(self.details)
        return error


class Call(Struct, frozen=True, tag=True):
    id: int
    part: str
    method: str
    arguments: dict[str, Raw]


class Cancel(Struct, frozen=True, tag=True):
    """Makes the call's `cancelled` true. The call still ends with an answer."""

    id: int


class Attach(Struct, frozen=True, tag=True):
    """Asks for the worker's events. They carry this id, which tells them from those of an earlier link."""

    id: int


class ToWorker(Struct, frozen=True, tag=True):
    id: int
    command: Raw


class Detach(Struct, frozen=True, tag=True):
    id: int


Request = Call | Cancel | Attach | ToWorker | Detach


class Progressed(Struct, frozen=True, tag=True):
    id: int
    progress: Progress


class Returned(Struct, frozen=True, tag=True):
    id: int
    result: Raw


class Raised(Struct, frozen=True, tag=True):
    id: int
    error: CarriedError


class FromWorker(Struct, frozen=True, tag=True):
    id: int
    event: Raw


class WorkerGone(Struct, frozen=True, tag=True):
    """The last reply to an `Attach`."""

    id: int
    error: CarriedError | None  # None after a `Detach`


Reply = Progressed | Returned | Raised | FromWorker | WorkerGone


def encode(value: object) -> bytes:
    try:
        encoded = msgspec.msgpack.encode(value, enc_hook=name_of_kind)
    except UnicodeEncodeError as error:
        raise NotUtf8Error(error) from None
    except (TypeError, ValueError, OverflowError, msgspec.EncodeError) as error:
        raise ProtocolError(f"{type(value).__name__} cannot be sent over the link: {error}.") from None
    if len(encoded) > MOST_PAYLOAD_BYTES:
        limit = format_bytes(MOST_PAYLOAD_BYTES)
        raise ProtocolError(f"{type(value).__name__} cannot be sent over the link: it is over {limit}.")
    return encoded


def decode(encoded: bytes | Raw, wanted: Any) -> Any:
    try:
        return _decoder(wanted).decode(encoded)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise ProtocolError(f"A message from the other end of the link cannot be read: {error}.") from None


@cache
def _decoder(wanted: Any) -> msgspec.msgpack.Decoder[Any]:
    return msgspec.msgpack.Decoder(wanted, dec_hook=kind_of_name)


def _full_name(error_class: type) -> str:
    return f"{error_class.__module__}.{error_class.__qualname__}"


def _with_subclasses(base: type[EdgeTunerError]) -> Iterator[type[EdgeTunerError]]:
    yield base
    for subclass in base.__subclasses__():
        yield from _with_subclasses(subclass)


def _is_detail(value: object) -> bool:
    if isinstance(value, list):
        return all(isinstance(item, str) for item in value)
    return isinstance(value, str | int | float | None)
