"""The event loop that a session runs on."""

import asyncio
import gc
import sys
from collections.abc import Coroutine
from contextlib import suppress


def _allow_many_connections() -> None:
    """The usual limit of 1,024 open files would fail requests that the engine never saw."""
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(
            resource.RLIMIT_NOFILE, (max(soft, min(65_536, hard) if hard > 0 else 10_240), hard)
        )


def run_loop(main: Coroutine[object, object, None]) -> None:
    gc.freeze()  # so that a collection in mid-request need not walk the imported modules
    gc.set_threshold(20_000)  # about one young collection every few seconds, not several a second
    if sys.platform == "win32":
        asyncio.run(main)
    else:
        import uvloop

        _allow_many_connections()
        uvloop.run(main)
