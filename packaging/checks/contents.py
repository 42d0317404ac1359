"""What must be among an installed copy's files."""

from pathlib import Path

from bundle.places import ROOT
from checks.expecting import expect

_BUNDLED = ("profiles/**/*.*", "resources/**/*.*", "docs/*.md", "docs/images/*.*")
_NOTICES = (
    *("\nnumpy ", "\npyside6-essentials ", "GNU LESSER GENERAL PUBLIC LICENSE", "Version 2.1, February 1999"),
    *("comes with libsndfile", "libmp3lame", "libmpg123", "SoX Resampler Library", "tiny-skia", "Bitstream"),
)


def check_bundled_files(site: Path) -> None:
    wanted = {path.relative_to(ROOT) for pattern in _BUNDLED for path in ROOT.glob(pattern)}
    missing = sorted(str(name) for name in wanted if not (site / "edge_tuner/bundled" / name).is_file())
    expect(
        wanted and not missing, f"its {len(wanted)} profiles, resources and manual files are there", missing
    )
    # Without it soundfile would take this system's, and a trial would pass that fails on other systems.
    expect(any(site.glob("_soundfile_data/libsndfile*")), "it has a libsndfile of its own")
    expect((site / "pip/__main__.py").is_file(), "it has pip, which fetches the libraries for a device")


def check_licences(path: Path, *others: str) -> None:
    """`others` names the software that only this installer includes."""
    text = path.read_text(encoding="utf-8")
    missing = [words for words in (*_NOTICES, *(f"\n{name} " for name in others)) if words not in text]
    expect(not missing, "the licences are there", missing)
