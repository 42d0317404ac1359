"""The parts of `packaging/` that need no download. `packaging/check` tries the installers themselves."""

import json
import os
import re
import subprocess
import sys

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name, parse_wheel_filename

from bundle import device_wheels
from bundle.licences import third_party_licences
from bundle.places import PACKAGING, ROOT
from bundle.programs import PackagingError, run
from bundle.trimming import trim
from edge_tuner.storage.projects import PROJECT_SUFFIXES
from linux.merging import merge


def fill(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def names(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}


def requirements(name):
    lines = (line.split("#")[0].strip() for line in (PACKAGING / name).read_text().splitlines())
    return [Requirement(line) for line in lines if line]


def dependencies():
    listed = re.search(r"^dependencies = \[(.*?)^]", (ROOT / "pyproject.toml").read_text(), re.S | re.M)[1]
    return [*map(Requirement, re.findall(r'^\s*"(.+?)",', listed, re.M))]


def test_the_pins_satisfy_what_the_project_asks_for():
    asked = [*dependencies(), *requirements("constraints.txt")]
    pins = {
        requirement.name: str(requirement.specifier).removeprefix("==")
        for requirement in requirements("pins.txt")
    }
    assert len(asked) > 10
    for requirement in asked:
        assert pins.get(canonicalize_name(requirement.name), "0") in requirement.specifier, (
            "run: packaging/build pins"
        )


def test_a_device_gets_every_dependency_but_the_laptops_own_at_its_pinned_version():
    lines = device_wheels.LIST.read_text().splitlines()[1:]
    listed = {
        (name, str(version)) for name, version, *_ in (parse_wheel_filename(x.split()[0]) for x in lines)
    }
    sent = {name for name, _ in listed}
    pins = {(pin.name, str(pin.specifier).removeprefix("==")) for pin in requirements("pins.txt")}
    asked = {canonicalize_name(requirement.name) for requirement in dependencies()}
    assert asked - sent == set(device_wheels.LAPTOP_ONLY), "run: packaging/build pins"
    assert {name for name, _ in pins - listed} == {*device_wheels.LAPTOP_ONLY, "shiboken6"}


def test_trimming_keeps_every_qt_module_that_the_app_imports(tmp_path):
    sources = "".join(path.read_text(encoding="utf-8") for path in ROOT.glob("edge_tuner/**/*.py"))
    modules = set(re.findall(r"PySide6\.Qt(\w+)", sources))
    layouts = ("Qt{}.abi3.so", "Qt/lib/libQt6{}.so.6", "Qt{}.pyd", "Qt6{}.dll")
    kept = {f"PySide6/{layout.format(module)}" for module in modules for layout in layouts}
    kept |= {"PySide6/Qt/plugins/platforms/libqxcb.so", "PySide6/plugins/platforms/qwindows.dll"}
    unused = {f"PySide6/{layout.format('Qml')}" for layout in layouts}
    unused |= {"PySide6/Qt/plugins/platforms/libqvnc.so", "PySide6/Qt/qml/a.qml", "numpy/lib/tests/test_a.py"}
    trim(fill(tmp_path, dict.fromkeys(kept | unused, "")))
    assert "Widgets" in modules
    assert names(tmp_path) == kept


def test_two_pythons_share_one_folder(tmp_path):
    site = fill(tmp_path / "site", {"a/b.py": "1", "a/c.cpython-310.so": "2", "a-1.dist-info/WHEEL": "310"})
    other = {"a/b.py": "1", "a/c.cpython-311.so": "3", "a-1.dist-info/WHEEL": "311"}
    merge(fill(tmp_path / "other", other), site)
    assert names(site) == {*other, "a/c.cpython-310.so"}


def test_a_file_that_differs_between_pythons_stops_the_build(tmp_path):
    with pytest.raises(PackagingError, match=r"b\.py differs"):
        merge(fill(tmp_path / "other", {"a/b.py": "1"}), fill(tmp_path / "site", {"a/b.py": "2"}))


def test_no_library_is_shipped_without_its_licence(tmp_path):
    record = {"a-1.dist-info/METADATA": "Name: a\nVersion: 1\n", "a-1.dist-info/RECORD": "a/LICENSE,,\n"}
    with pytest.raises(PackagingError, match="licence of a 1 was not found"):
        third_party_licences(fill(tmp_path, record))
    assert "Use it freely." in third_party_licences(fill(tmp_path, {"a/LICENSE": "Use it freely."}))


def test_a_preface_does_not_stand_in_for_a_missing_licence(tmp_path):
    record = {
        "soxr-1.dist-info/METADATA": "Name: soxr\nVersion: 1\n",
        "soxr-1.dist-info/RECORD": "COPYING,,\n",
    }
    with pytest.raises(PackagingError, match="licence of soxr 1 was not found"):
        third_party_licences(fill(tmp_path, record))
    assert re.search(
        r"You may replace it.*Its terms", third_party_licences(fill(tmp_path, {"COPYING": "Its terms"})), re.S
    )


def test_the_notices_name_what_is_compiled_into_a_wheel(tmp_path):
    bill = "a-1.dist-info/sboms/a.cyclonedx.json"
    parts = [
        {"name": "b", "version": "2", "licenses": [{"expression": "MIT"}]},
        {"name": "c", "version": "3"},
    ]
    files = {
        "a-1.dist-info/METADATA": "Name: a\nVersion: 1\n",
        "a-1.dist-info/RECORD": f"LICENSE,,\n{bill},,\n",
        "LICENSE": "Use it freely.",
        bill: json.dumps({"components": parts}),
    }
    assert "  b 2; MIT\n  c 3\n" in third_party_licences(fill(tmp_path, files))


def test_a_failed_program_is_quoted():
    with pytest.raises(PackagingError, match=r"status 1:\nno room"):
        run(sys.executable, "-c", "raise SystemExit('no room')")


def test_the_desktop_knows_the_suffix_of_a_new_project():
    assert f'pattern="*{PROJECT_SUFFIXES[0]}"' in (PACKAGING / "linux/files/mime.xml").read_text()


@pytest.mark.parametrize("flags", [[], ["-I"]])
def test_the_apps_own_programs_ignore_pythonpath_if_it_does(tmp_path, flags):
    fill(tmp_path, {"this.py": "print('a stranger')"})
    start = (
        "import subprocess, sys; sys.path.insert(0, sys.argv[1]); "
        "from edge_tuner.engines.own import own_program; subprocess.run(own_program('this'), check=True)"
    )
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    said = subprocess.check_output([sys.executable, *flags, "-c", start, ROOT], env=environment, text=True)
    assert ("a stranger" in said) == (not flags)
