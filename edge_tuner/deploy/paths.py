"""Where an export's files go."""

from itertools import count, takewhile
from pathlib import Path

_FILE_SUFFIXES = (".yaml", ".yml", ".json", ".sh", ".cmd")


def names_a_file(target: Path) -> bool:
    return target.suffix in _FILE_SUFFIXES and not target.is_dir()


def _numbered(target: Path, index: int, suffix: str) -> Path:
    return (
        target.with_stem(f"{target.stem}-{index}")
        if names_a_file(target)
        else target / f"engine-{index}{suffix}"
    )


def export_paths(target: Path, engines: int, suffix: str) -> list[Path]:
    """A target with a file's suffix names the file, numbered if there are several. Any other is a folder."""
    return (
        [target]
        if engines == 1 and names_a_file(target)
        else [_numbered(target, index, suffix) for index in range(engines)]
    )


def left_over(target: Path, written: list[Path]) -> list[Path]:
    """The files of an earlier export with more engines, which are not ours to delete."""
    return list(
        takewhile(Path.exists, (_numbered(target, index, written[0].suffix) for index in count(len(written))))
    )
