"""The container routes of Jetsons, against the stand-in for Docker."""

import subprocess

import pytest
from msgspec.structs import replace

from edge_tuner.app.device.doctor import diagnose_engines, inspect_engines
from edge_tuner.app.installing.routes import read_catalogue
from edge_tuner.app.project.sources import read_host
from edge_tuner.engines.installing.table import ROUTES
from edge_tuner.kinds.table import KINDS
from edge_tuner.machine.installing.changes import remove_installation
from edge_tuner.machine.local import LOCAL
from edge_tuner.schema.errors import EdgeTunerError
from edge_tuner.storage.devices import find_device, read_device
from tests.installers.test_routes import install_offer, offer_for
from tests.support.containers import ARM_DIGEST, after, docker
from tests.support.publisher import program, publisher

__all__ = ["docker", "publisher"]

ROUTE = "llamacpp-jetson-container"
NVIDIA = "ghcr.io/nvidia-ai-iot/llama_cpp"


def board(name, release):
    return replace(read_device(find_device(name)), system_release=release)


NANO = board("orin-nano", "JetPack 6 (Jetson Linux 36.4.3)")


@pytest.fixture(autouse=True)
def on_jetpack_6(publisher, docker, tmp_path):
    docker.describe_host(jetpack=6)
    (tmp_path / "llama-server").write_bytes(program("fake_llama_server.py"))
    (tmp_path / "llama-server").chmod(0o755)


@pytest.mark.parametrize(
    ("name", "first_two"),
    [
        ("orin-nano", [ROUTE, "jetson-container"]),
        ("orin-nx", ["jetson-container", ROUTE]),
        ("thor", ["jetson-container", ROUTE]),
    ],
)
def test_llamacpp_comes_first_on_an_orin_nano_and_second_on_larger_boards(name, first_two):
    statuses = read_catalogue(read_host(LOCAL, board(name, ""))).routes
    assert [status.name for status in statuses[:2]] == first_two


@pytest.mark.parametrize(
    ("device", "tag"),
    [
        (NANO, "b8708-r36.4-tegra-aarch64-cu126-22.04"),
        (board("orin-nano", ""), "b8708-r36.4-tegra-aarch64-cu126-22.04"),
        (board("orin-nano", "JetPack 7 (Jetson Linux 39.2)"), "latest-jetson-orin"),
        (board("thor", "JetPack 7 (Jetson Linux 38.4)"), "latest-jetson-thor"),
    ],
)
def test_a_board_gets_the_image_for_its_chip_and_its_driver(device, tag):
    assert offer_for(device, ROUTE).engine.origin == f"{NVIDIA}:{tag}"
    assert KINDS["llamacpp"].install_command(device) == f"docker pull {NVIDIA}:{tag}"


def test_the_image_is_asked_with_the_gpu_and_is_used_for_llamacpp_alone(docker):
    install_offer(NANO, offer_for(NANO, ROUTE))
    asked = docker.last("run")
    assert (after(asked, "--runtime"), after(asked, "--network")) == (["nvidia"], ["host"])
    host = read_host(LOCAL, NANO)
    images = {name: installation.image for name, installation in host.installations.items()}
    assert images == dict.fromkeys(KINDS, "") | {"llamacpp": f"{NVIDIA}@{ARM_DIGEST}"}
    assert host.reports[host.installations["llamacpp"].key].gpu


def test_a_pulled_image_outlives_a_prune_and_goes_with_its_installation(docker):
    install_offer(NANO, offer_for(NANO, ROUTE))
    subprocess.run([docker.program, "image", "prune"], check=True)
    assert docker.images() == [[f"{NVIDIA}:edge-tuner-aaaaaaaaaaaa"]]
    remove_installation(KINDS["llamacpp"])
    assert docker.images() == []


@pytest.mark.parametrize(
    ("tags", "left"), [("theirs:1", "theirs:1"), ("", f"{NVIDIA}:edge-tuner-aaaaaaaaaaaa")]
)
def test_an_image_that_the_user_already_had_is_never_deleted(docker, tmp_path, tags, left):
    (tmp_path / f"{ARM_DIGEST[7:]}.image").write_text(tags)
    install_offer(NANO, offer_for(NANO, ROUTE))
    remove_installation(KINDS["llamacpp"])
    assert docker.images() == [[left]]


@pytest.mark.parametrize("route", [ROUTE, "jetson-container"])
def test_without_nvidias_runtime_nothing_is_pulled_and_the_remedy_is_named(docker, tmp_path, route):
    docker.describe_host(jetpack=6, runtimes=["runc"])
    with pytest.raises(EdgeTunerError, match="nvidia-ctk runtime configure --runtime=docker"):
        ROUTES[route].survey(NANO, tmp_path)
    assert {call[0] for call in docker.calls()} == {"info"}


def test_doctor_names_the_remedy_when_the_runtime_has_gone(docker):
    install_offer(NANO, offer_for(NANO, ROUTE))
    docker.describe_host(jetpack=6, runtimes=["runc"])
    host = read_host(LOCAL, NANO)
    host = inspect_engines(host, host.installations.values(), again=True)
    (llamacpp,) = (engine for engine in diagnose_engines(host) if engine.engine == "llamacpp")
    assert not llamacpp.usable
    assert "nvidia-ctk runtime configure" in llamacpp.problems[0]
