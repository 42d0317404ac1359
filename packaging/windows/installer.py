"""Builds setup.exe. No Windows code is run."""

import io
import re
import shutil
import zipfile
from importlib.metadata import distribution
from pathlib import Path

from PIL import Image

from bundle import icon, licences, trimming, wheels
from bundle.places import VERSION, output, scratch
from bundle.programs import need_programs, run
from windows import python
from windows.removals import removals

HERE = Path(__file__).parent
LICENCES = "Third-party licences.txt"
# Windows loads one copy for a process, and Qt's is too old for other wheels. Python brings the newest.
_CPP_RUNTIME = re.compile(r"(msvcp|vcruntime|concrt)140(_\w+)?\.dll")


def build() -> Path:
    setup = output(f"edge-tuner-{VERSION}-windows-x64-setup.exe")
    with scratch() as folder:
        _lay_out(tree := folder / "tree", folder)
        compile_installer(tree, VERSION, setup)
    return setup


def compile_installer(tree: Path, version: str, setup: Path) -> None:
    """Of the files in `tree`, to which it adds the icon."""
    need_programs({"makensis": "nsis"})
    icon.write_ico(tree / "edge-tuner.ico")
    listing = tree.with_suffix(".nsh")
    listing.write_text("".join(f"{line}\n" for line in removals(tree, python.TAG)), encoding="utf-8")
    defined = {
        "VERSION": version,
        "NUMBERS": ".".join([*re.findall(r"\d+", version), *"000"][:4]),
        "SIZE_KIB": sum(path.stat().st_size for path in tree.rglob("*") if path.is_file()) // 1024,
        "TREE": tree,
        "REMOVALS": listing,
        "PANEL": _write_panel(tree.with_suffix(".bmp")),
        "OUTPUT": setup,
    }
    run(
        "makensis",
        "-V2",
        "-WX",
        "-INPUTCHARSET",
        "UTF8",
        *(f"-D{name}={value}" for name, value in defined.items()),
        HERE / "installer.nsi",
    )


def _write_panel(path: Path) -> Path:
    """The picture beside the last page, at twice its size for dense screens."""
    panel, mark = Image.new("RGB", (328, 628), "white"), Image.open(io.BytesIO(icon.png(192))).convert("RGBA")
    panel.paste(mark, (68, 40), mark)
    panel.save(path)
    return path


def _lay_out(tree: Path, work: Path) -> None:
    wheels.unpack(site := tree / python.SITE, wheels.WINDOWS_AMD64, python.VERSION)
    notices = licences.third_party_licences(site)
    trimming.trim(site)
    for path in list(site.rglob("*.dll")):
        if _CPP_RUNTIME.fullmatch(path.name):
            path.unlink()
    notices += python.install(tree / "python", work) + _write_command(tree / "bin" / "edge-tuner.exe")
    (tree / LICENCES).write_text(notices, encoding="utf-8", newline="\r\n")
    shutil.copy(HERE / "user_path.py", tree / "python")


def _write_command(path: Path) -> str:
    """Returns the launcher's licence. With a batch file in its place, cmd would read each argument again."""
    distlib, script = distribution("distlib"), io.BytesIO()
    with zipfile.ZipFile(script, "w") as archive:
        archive.writestr(zipfile.ZipInfo("__main__.py"), "from edge_tuner.__main__ import main\n\nmain()\n")
    launcher = Path(str(distlib.locate_file("distlib/t64.exe"))).read_bytes()
    path.parent.mkdir()
    path.write_bytes(launcher + b"#!<launcher_dir>\\..\\python\\python.exe -X utf8\n" + script.getvalue())
    texts = [Path(str(file.locate())) for file in distlib.files or () if file.name == "LICENSE.txt"]
    return licences.section(f"distlib {distlib.version}, for the launcher edge-tuner.exe", texts)
