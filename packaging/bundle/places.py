"""Where builds read, work and write."""

import os
import runpy
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PACKAGING = ROOT / "packaging"
DIST = ROOT / "dist"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "edge-tuner-dev" / "packaging"
VERSION: str = runpy.run_path(str(ROOT / "edge_tuner" / "__init__.py"))["__version__"]


@contextmanager
def scratch() -> Iterator[Path]:
    """An empty folder outside the checkout, removed afterwards."""
    with tempfile.TemporaryDirectory(prefix="edge-tuner-packaging-") as folder:
        yield Path(folder)


def output(name: str) -> Path:
    """A free path in `dist/`."""
    DIST.mkdir(exist_ok=True)
    (DIST / name).unlink(missing_ok=True)
    return DIST / name
