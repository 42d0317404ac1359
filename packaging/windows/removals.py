"""The uninstaller's list: each installed file by name, so that it never takes one of the user's."""

from collections.abc import Iterator
from pathlib import Path


def removals(tree: Path, python_tag: str) -> Iterator[str]:
    """NSIS commands. A folder follows its contents, and RMDir leaves one that is not empty."""

    def named(path: Path) -> str:
        return '"$INSTDIR\\{}"'.format("\\".join(path.relative_to(tree).parts).replace("$", "$$"))

    for path in sorted(tree.rglob("*"), reverse=True):
        if path.is_dir():
            if any(path.glob("*.py")):
                yield f"RMDir {named(path / '__pycache__')}"
            yield f"RMDir {named(path)}"
        else:
            yield f"Delete {named(path)}"
            if path.suffix == ".py":  # which Python compiles at its first use
                yield f"Delete {named(path.parent / '__pycache__' / f'{path.stem}.cpython-{python_tag}.pyc')}"
