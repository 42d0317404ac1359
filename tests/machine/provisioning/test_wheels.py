"""The bundled list has a wheel of every library for the devices that people own."""

import re

import pytest
from msgspec.structs import replace

from edge_tuner.deploy.private_copy.wheels import (
    DevicePython,
    NoWheelsError,
    _marker_environment,
    listed_wheels,
    wheels_for,
)

JETPACK_6 = DevicePython("/usr/bin/python3.10", (3, 10, 12), True, "linux", "aarch64", "2.35")


def names_for(**changes):
    return {
        wheel.file_name.split("-")[0]: wheel.file_name for wheel in wheels_for(replace(JETPACK_6, **changes))
    }


@pytest.mark.parametrize("machine", ["aarch64", "x86_64"])
@pytest.mark.parametrize("minor", range(10, 15))
def test_each_python_gets_wheels_for_its_own_processor_and_version(minor, machine):
    names = names_for(version=(3, minor, 1), machine=machine, system_version="2.28")
    assert f"-cp3{minor}-cp3{minor}-" in names["numpy"]
    assert all(name.endswith((f"_{machine}.whl", "-none-any.whl")) for name in names.values())
    assert not any("macosx" in name for name in names.values())
    assert "manylinux" in names["soundfile"], "its plain wheel lacks libsndfile"


def test_markers_are_read_for_the_device():
    assert {"async_timeout", "uvloop", "hf_xet"} <= names_for().keys()
    assert not {"async_timeout", "colorama"} & names_for(version=(3, 13, 5)).keys()


def test_no_marker_in_the_list_falls_back_on_the_laptop():
    markers = re.sub("'.*?'", "", " ".join(wheel.marker for wheel in listed_wheels()))
    assert set(re.findall(r"\w+", markers)) - {"and", "or"} <= _marker_environment(JETPACK_6).keys()


def test_a_mac_gets_its_own_wheels():
    names = names_for(platform="darwin", machine="arm64", system_version="14.5", version=(3, 13, 1))
    assert re.search("macosx.*arm64", names["msgspec"])


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"system_version": "2.27"}, "glibc 2.27"),
        ({"system_version": ""}, "without glibc"),
        ({"machine": "riscv64"}, "on riscv64"),
        ({"version": (3, 30, 0)}, "Python 3.30.0"),
        ({"is_ordinary": False}, "free-threaded"),
    ],
)
def test_a_system_without_wheels_is_named(changes, words):
    with pytest.raises(NoWheelsError, match=words):
        names_for(**changes)
