"""Downloads a Hub model into the cache, reporting as JSON lines.

It is a program of its own because the Hub's library cannot be cancelled, and a process can.
"""

import json
import shutil
import sys
import time
from typing import Any

from edge_tuner.models.cache import cache_folder
from edge_tuner.models.hub import HubCheckpoint, hub_errors
from edge_tuner.schema.errors import EdgeTunerError
from edge_tuner.schema.units import format_bytes

_REPORT_EVERY_S = 0.1


def _report(**fields: object) -> None:
    print(json.dumps(fields), flush=True)


class _Progress:
    def __init__(self, total_bytes: int) -> None:
        self._total_bytes = total_bytes
        self._reported_at = 0.0
        self.done_bytes = 0

    def add(self, size: int) -> None:
        self.done_bytes += size
        if time.monotonic() - self._reported_at > _REPORT_EVERY_S or self.done_bytes >= self._total_bytes:
            self._reported_at = time.monotonic()
            _report(done_bytes=min(self.done_bytes, self._total_bytes), total_bytes=self._total_bytes)


def download(hub_id: str, subfolder: str, gguf: str, revision: str = "") -> None:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from tqdm import tqdm

    checkpoint = HubCheckpoint(hub_id, subfolder)
    wanted = {checkpoint.prefix + file: checkpoint.files[file] for file in checkpoint.files_to_serve(gguf)}
    cache_folder().mkdir(parents=True, exist_ok=True)
    missing = {
        file: size
        for file, size in wanted.items()
        if not isinstance(try_to_load_from_cache(hub_id, file, revision=revision or None), str)
    }
    total_bytes = sum(missing.values())
    if total_bytes > (free := shutil.disk_usage(cache_folder()).free):
        raise EdgeTunerError(
            f"{hub_id} needs {format_bytes(total_bytes)}; {cache_folder()} has {format_bytes(free)} free."
        )
    progress = _Progress(total_bytes)
    progress.add(0)

    class Bar(tqdm):  # type: ignore[misc]
        def __init__(self, *_: object, initial: int = 0, **__: Any) -> None:
            super().__init__(disable=True)
            progress.add(initial)

        def update(self, n: int = 1) -> None:
            progress.add(n)

    for file, size in missing.items():
        expected = progress.done_bytes + size
        hf_hub_download(hub_id, file, revision=revision or None, tqdm_class=Bar)
        progress.add(expected - progress.done_bytes)


if __name__ == "__main__":
    try:
        with hub_errors(sys.argv[1]):
            download(*sys.argv[1:])
    except EdgeTunerError as failure:
        _report(error=str(failure))
        sys.exit(failure.exit_status)
