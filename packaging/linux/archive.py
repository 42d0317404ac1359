"""Builds the archive for other distributions: a folder that has its own Python, and runs from anywhere."""

import shutil
from pathlib import Path

from bundle.licences import conda_licences, third_party_licences
from bundle.places import VERSION, output, scratch
from bundle.programs import need_programs, run
from linux.libraries import fill_site
from linux.machines import AMD64
from linux.staging import FILES, TAR_OPTIONS, write, write_desktop_files

_PYTHON = "3.13"
_PINS = Path(__file__).with_name("python.txt")
_STANDARD_LIBRARY = f"lib/python{_PYTHON}"
_UNUSED = (
    *("**/__pycache__", "site-packages", "config-*", "ensurepip", "idlelib", "test", "tkinter", "turtledemo"),
    *("lib-dynload/_test*", "lib-dynload/_tkinter*", "lib-dynload/_sqlite3*", "sqlite3"),
    *("lib-dynload/readline*", "lib-dynload/_curses*", "curses"),
)
# OpenSSL reads its settings from the prefix that is written into it, so only root may be able to make that.
_WRITTEN_PREFIX = "/opt/edge-tuner-python"


def build() -> Path:
    need_programs({"xz": "xz-utils"})
    with scratch() as folder:
        top = folder / f"edge-tuner-{VERSION}"
        python_licences = _install_python(top / "python", folder / "conda")
        site = top / "python" / _STANDARD_LIBRARY / "site-packages"
        fill_site(site, AMD64, [_PYTHON])
        write(top / "third-party-licences.txt", third_party_licences(site) + python_licences)
        for script in (FILES / "archive").iterdir():
            write(top / script.name, script.read_bytes(), executable=True)
        write_desktop_files(top / "share")
        archive = output(f"{top.name}-linux-{AMD64.gnu}.tar.xz")
        run("tar", *TAR_OPTIONS, "-I", "xz -3 -T0", "-cf", archive, "-C", folder, top.name)
    return archive


def _install_python(folder: Path, conda: Path) -> str:
    """Returns the licences of conda-forge's packages."""
    run(
        "micromamba",
        "create",
        "-qy",
        "--no-rc",
        "-p",
        conda,
        "--relocate-prefix",
        _WRITTEN_PREFIX,
        "-f",
        _PINS,
    )
    shutil.copytree(conda / _STANDARD_LIBRARY, folder / _STANDARD_LIBRARY)
    for pattern in _UNUSED:
        for path in list((folder / _STANDARD_LIBRARY).glob(pattern)):
            shutil.rmtree(path) if path.is_dir() else path.unlink()
    for library in conda.glob("lib/*.so*"):
        shutil.copy(library, folder / "lib", follow_symlinks=False)
    write(folder / "bin/python3", (conda / "bin/python3").read_bytes(), executable=True)
    return conda_licences(conda)
