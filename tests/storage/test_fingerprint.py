"""The fingerprint follows the code that a device runs, and nothing else."""

import io
import shutil
import subprocess
import sys
import zipfile

from edge_tuner.deploy.private_copy.app import app_archive
from edge_tuner.storage.fingerprint import STAMP, fingerprint, headless_files
from edge_tuner.storage.places import PACKAGE


def fingerprint_in(folder):
    code = "from edge_tuner.storage.fingerprint import fingerprint; print(fingerprint())"
    start = f"import sys; sys.path.insert(0, {str(folder)!r}); {code}"
    return subprocess.check_output([sys.executable, "-I", "-c", start], text=True).strip()


def test_an_installed_package_has_the_checkouts_fingerprint_until_its_code_changes(tmp_path):
    zipfile.ZipFile(io.BytesIO(app_archive())).extractall(tmp_path)
    package = tmp_path / "edge_tuner"
    assert (package / STAMP).read_text() == fingerprint()
    (package / STAMP).unlink()
    shutil.copytree(PACKAGE / "gui", package / "gui")
    module = package / "schema/errors.py"
    module.write_bytes(module.read_bytes().replace(b"\n", b"\r\n"))
    assert fingerprint_in(tmp_path) == fingerprint()
    module.write_bytes(module.read_bytes().replace(b"= 2", b"= 4"))
    assert fingerprint_in(tmp_path) != fingerprint()


def test_a_device_gets_every_bundled_file_but_the_windows_icons_and_style():
    root = PACKAGE.parent
    sent = headless_files()
    paths = (path for folder in ("profiles", "resources") for path in (root / folder).rglob("[!.]*.*"))
    left_out = {path.suffix for path in paths if f"bundled/{path.relative_to(root)}" not in sent}
    assert left_out == {".svg", ".qss"}
