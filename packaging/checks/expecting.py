"""States what must hold, and reports each thing that does."""

import time
from collections.abc import Callable
from typing import TypeVar

from bundle.programs import PackagingError, say

_Found = TypeVar("_Found")
PATIENCE_S = 300  # enough for an emulated processor on a busy machine


def expect(holds: object, claim: str, seen: object = "") -> None:
    if not holds:
        raise PackagingError(f"It is not true that {claim}. {seen}")
    say(f"  ok: {claim}")


def wait_for(look: Callable[[], _Found | None], claim: str, explain: Callable[[], str] = str) -> _Found:
    """Returns the first thing that `look` finds."""
    deadline = time.monotonic() + PATIENCE_S
    while not (found := look()):
        if time.monotonic() > deadline:
            raise PackagingError(f"After {PATIENCE_S} s it is not true that {claim}. {explain()}")
        time.sleep(0.2)
    say(f"  ok: {claim}")
    return found
