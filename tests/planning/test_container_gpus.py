"""A plan for a container uses only a GPU that Docker can hand to one."""

import pytest
from msgspec.structs import replace

from edge_tuner.app.project.consent import Consent, allow
from edge_tuner.app.project.relevance import why_unused
from edge_tuner.app.project.setup import set_up
from edge_tuner.app.project.sources import ResolvedProject, read_host
from edge_tuner.machine.local import LOCAL
from edge_tuner.schema.plan.device import Accelerator
from edge_tuner.schema.project.project import Project, Tuning
from tests.support.builders import GGUF, cpu_device
from tests.support.gpus import bundled

STRIX_HALO = bundled("strix-halo-128gb")
SMALL_GPU = Accelerator(kind="gpu", vendor="intel", name="Intel UHD Graphics", usable=True, reason="Small.")


def in_container(device, **tuning):
    project = Project(image="acme/llama.cpp:1", tuning=Tuning(**tuning))
    host = allow(read_host(LOCAL, cpu_device()), [Consent("images", project.image)], for_good=False)
    return set_up(project, host, ResolvedProject(device, GGUF, True))


@pytest.mark.parametrize(
    ("device", "backend"),
    [
        (bundled("apple-m4-16gb"), "auto"),
        (bundled("apple-m4-16gb"), "metal"),
        (replace(STRIX_HALO, host_os="windows"), "auto"),
        (replace(STRIX_HALO, host_os="wsl2"), "rocm"),
        (cpu_device(host_os="windows", accelerators=(SMALL_GPU,)), "vulkan"),
    ],
)
def test_outside_linux_another_makers_gpu_is_left_out_with_the_reason(device, backend):
    setup = in_container(device, gpu_backend=backend)
    assert not setup.plan.device.has_gpu
    assert "--device none" in setup.native_file(0)
    (warning,) = (warning for warning in setup.plan.warnings if "GPU" in warning)
    assert "container" in warning
    assert why_unused(setup, "gpu_layers")


@pytest.mark.parametrize(
    ("device", "option"),
    [
        (STRIX_HALO, "--device /dev/dri"),
        (replace(STRIX_HALO, host_os=""), "--device /dev/dri"),
        (replace(bundled("nvidia-laptop-8gb"), host_os="wsl2"), "--gpus all"),
    ],
)
def test_a_gpu_that_is_planned_for_is_handed_to_the_container(device, option):
    setup = in_container(device)
    assert setup.plan.first_stage.gpu_layers
    assert option in setup.native_file(0)
    assert not any("container" in warning for warning in setup.plan.warnings)
