"""The voice assistant that a new project can begin with."""

import dataclasses

import pytest

from edge_tuner.app.project.services.assistant import assistant_setup
from edge_tuner.app.project.services.verdict import services_blocker
from edge_tuner.app.project.sources import read_host
from edge_tuner.machine.local import LOCAL
from edge_tuner.schema.project.project import THIS_MACHINE
from edge_tuner.schema.units import GIB, MIB
from edge_tuner.storage.devices import bundled_devices
from edge_tuner.storage.profiles import bundled_models
from tests.support.builders import cpu_device


@pytest.mark.parametrize("device", bundled_devices())
def test_it_fits_every_bundled_device_and_can_run_at_once(device):
    setup = assistant_setup(read_host(LOCAL, cpu_device()), device)
    assert (setup.fits, setup.tight) == (True, False)
    assert [service.task for service in setup.services.values()] == ["transcribe", "chat", "speak"]
    assert services_blocker(setup) is None


def test_a_small_board_gets_the_smaller_language_model():
    setup = assistant_setup(read_host(LOCAL, cpu_device(ram=2 * GIB, arch="aarch64")), THIS_MACHINE)
    assert setup.fits
    assert "0.5B" in setup.services["llm"].plan.model.name


@pytest.mark.parametrize(("size", "logged_mib"), [("0.5b", 462.96), ("1.5b", 1059.89)])
def test_its_models_tensors_add_up_to_what_llamacpp_logs(size, logged_mib):
    tensors = bundled_models()[f"qwen2.5-{size}-instruct-q4_k_m"].tensors
    assert (
        round(sum(group.stored_bytes * (len(group.layers) or 1) for group in tensors) / MIB, 2) == logged_mib
    )


@pytest.mark.parametrize(
    ("installed", "is_real"), [(["llamacpp"], False), (["llamacpp", "piper", "faster-whisper"], True)]
)
def test_it_is_on_real_engines_only_if_all_three_are_installed(installed, is_real):
    host = read_host(LOCAL, cpu_device())
    found = {name: host.installations[name]._replace(program=f"/opt/{name}") for name in installed}
    setup = assistant_setup(dataclasses.replace(host, installations=host.installations | found), THIS_MACHINE)
    assert [service.starts_real_engines for service in setup.services.values()] == [is_real] * 3


@pytest.mark.parametrize(("ram_gib", "listener"), [(32, "vllm"), (4, "simulated")])
def test_it_listens_with_vllm_only_where_that_leaves_room(ram_gib, listener):
    host = read_host(LOCAL, cpu_device(ram=ram_gib * GIB, host_os="linux"))
    installed = ("llamacpp", "piper", "vllm")
    found = {name: host.installations[name]._replace(program=f"/opt/{name}") for name in installed}
    setup = assistant_setup(dataclasses.replace(host, installations=host.installations | found), THIS_MACHINE)
    assert (setup.services["stt"].engine_name, setup.fits) == (listener, True)
