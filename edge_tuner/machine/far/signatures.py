"""How a call to a part travels, worked out from the method's own signature."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, get_type_hints

from msgspec import Raw

from edge_tuner.machine.far.messages import decode, encode

# These arguments are functions of the caller's. They stay where they are, and messages stand in for them.
ON_PROGRESS = "on_progress"
CANCELLED = "cancelled"


@dataclass(frozen=True)
class Signature:
    parameters: inspect.Signature  # without `self`
    argument_types: Mapping[str, Any]  # of those that travel
    result_type: Any

    def takes(self, name: str) -> bool:
        return name in self.parameters.parameters

    def encode_arguments(self, given: Mapping[str, object]) -> dict[str, Raw]:
        return {name: Raw(encode(value)) for name, value in given.items() if name in self.argument_types}

    def decode_arguments(self, encoded: Mapping[str, Raw]) -> dict[str, Any]:
        return {name: decode(value, self.argument_types[name]) for name, value in encoded.items()}


def public_methods(part: type) -> dict[str, Callable[..., Any]]:
    methods = inspect.getmembers(part, inspect.isfunction)
    return {name: method for name, method in methods if not name.startswith("_")}


@cache
def signature_of(part: type, name: str) -> Signature:
    method = public_methods(part)[name]
    hints = get_type_hints(method)
    parameters = list(inspect.signature(method).parameters.values())
    if not isinstance(inspect.getattr_static(part, name), staticmethod):
        del parameters[0]
    travelling = [
        parameter.name for parameter in parameters if parameter.name not in (ON_PROGRESS, CANCELLED)
    ]
    return Signature(
        inspect.Signature(parameters), {name: hints[name] for name in travelling}, hints["return"]
    )
