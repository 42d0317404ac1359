"""Renders the app's icon."""

import io
from pathlib import Path

import resvg_py
from PIL import Image

from bundle.places import ROOT

SVG = ROOT / "resources" / "icons" / "edge-tuner.svg"
SIZES_PX = (16, 24, 32, 48, 64, 128, 256)


def png(size_px: int) -> bytes:
    return bytes(resvg_py.svg_to_bytes(svg_path=str(SVG), width=size_px, height=size_px))


def write_ico(path: Path) -> None:
    """Each size is drawn from the vector, which is sharper than scaling the largest down."""
    *smaller, largest = (Image.open(io.BytesIO(png(size))) for size in SIZES_PX)
    largest.save(path, "ICO", sizes=[(size, size) for size in SIZES_PX], append_images=smaller)
