"""The installer's own Python: conda-forge's, laid out so that it needs no environment to be activated."""

import shutil
from pathlib import Path

from bundle.licences import conda_licences
from bundle.programs import run

VERSION = "3.13"  # the first whose asyncio keeps time to the millisecond on Windows
TAG = VERSION.replace(".", "")
SITE = "libraries"  # the folder of wheels, beside Python's own
_PINS = Path(__file__).with_name("python.txt")

_UNUSED = (
    *("Lib/test", "Lib/idlelib", "Lib/tkinter", "Lib/turtledemo", "Lib/ensurepip", "Lib/venv"),
    *("Lib/site-packages", "Lib/sqlite3", "Lib/pydoc_data", "Lib/**/__pycache__"),
    *("DLLs/*test*", "DLLs/xx*", "DLLs/*.ico", "DLLs/_tkinter.pyd", "DLLs/_sqlite3.pyd"),
    "DLLs/_wmi.pyd",  # `platform` does without it, and it can stall for seconds (or abort, under Wine)
    "api-ms-win-*.dll",  # for Windows 8 and older
)


def install(folder: Path, scratch: Path) -> str:
    """Returns the licences of what it has put in `folder`."""
    prefix = scratch / "conda"
    run("micromamba", "create", "-qy", "--no-rc", "--platform", "win-64", "-p", prefix, "--file", _PINS)
    for name in ("Lib", "DLLs"):
        shutil.copytree(prefix / name, folder / name)
    for pattern in ("python*.exe", "*.dll", "Library/bin/*.dll"):
        for path in prefix.glob(pattern):
            shutil.copy(path, folder)
    for pattern in _UNUSED:
        for path in list(folder.glob(pattern)):
            shutil.rmtree(path) if path.is_dir() else path.unlink()
    # With this file, Python ignores PYTHONPATH, the registry, the user's packages and the current folder.
    (folder / f"python{TAG}._pth").write_text(f"Lib\nDLLs\n..\\{SITE}\n")
    return conda_licences(prefix)
