"""Lays out the files that are not libraries: launchers, and what a desktop reads."""

from pathlib import Path

from bundle import icon

FILES = Path(__file__).with_name("files")
DESKTOP_ENTRY = "applications/edge-tuner.desktop"
METAINFO = "metainfo/app.edge_tuner.edge_tuner.metainfo.xml"
MIME_TYPE = "application/x-edge-tuner-project"


def write(path: Path, content: str | bytes, *, executable: bool = False) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    path.chmod(0o755 if executable else 0o644)


def write_desktop_files(share: Path) -> None:
    write(share / DESKTOP_ENTRY, (FILES / "edge-tuner.desktop").read_bytes())
    write(share / METAINFO, (FILES / "metainfo.xml").read_bytes())
    write(share / "mime/packages/edge-tuner.xml", (FILES / "mime.xml").read_bytes())
    write(share / "icons/hicolor/scalable/apps/edge-tuner.svg", icon.SVG.read_bytes())
    for size in icon.SIZES_PX:
        write(share / f"icons/hicolor/{size}x{size}/apps/edge-tuner.png", icon.png(size))


# Whoever builds, and with whatever umask, root owns the files and everyone can read them.
TAR_OPTIONS = ("--sort=name", "--owner=0", "--group=0", "--numeric-owner", "--mode=u+rw,go=rX")
