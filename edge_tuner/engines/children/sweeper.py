"""A scratch folder that goes when its work ends, even if the process that made it is killed.

A child waits for its input to close, which happens however its parent dies, and then deletes the folder.
"""

import asyncio
import os
import shutil
import sys
import tempfile
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from edge_tuner.engines.own import NO_CONSOLE, own_program
from edge_tuner.schema.errors import EdgeTunerError

_PATIENCE_S = 10  # Windows deletes no file that a program still has open.
_PAUSE_S = 0.1


@asynccontextmanager
async def scratch_folder(parent: Path) -> AsyncIterator[Path]:
    """Gives a new folder inside `parent`. What a power cut has left in there is deleted first."""
    await asyncio.to_thread(shutil.rmtree, parent, ignore_errors=True)
    try:
        parent.mkdir(parents=True, exist_ok=True)
        folder = Path(tempfile.mkdtemp(dir=parent))
    except OSError as error:
        raise EdgeTunerError(f"Cannot write in {parent}: {error.strerror}.") from None
    sweeper = await asyncio.create_subprocess_exec(
        *own_program(__name__),
        str(folder),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.DEVNULL,
        stderr=asyncio.subprocess.DEVNULL,
        start_new_session=True,
        creationflags=NO_CONSOLE,
    )
    try:
        yield folder
    finally:
        assert sweeper.stdin is not None
        sweeper.stdin.close()
        await asyncio.shield(asyncio.gather(sweeper.wait(), asyncio.to_thread(_delete, folder)))


def _delete(folder: Path) -> None:
    deadline = time.monotonic() + _PATIENCE_S
    shutil.rmtree(folder, ignore_errors=True)
    while folder.exists() and time.monotonic() < deadline:
        time.sleep(_PAUSE_S)
        shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    os.read(0, 1)
    _delete(Path(sys.argv[1]))
