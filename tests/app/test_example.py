import pytest
from msgspec.structs import replace

from edge_tuner.app.project.edits import edited
from edge_tuner.app.project.example import example_on_device, example_setup
from edge_tuner.app.project.setup import set_up, set_up_after_change
from edge_tuner.app.project.sources import read_host, resolve_project
from edge_tuner.machine.local import LOCAL
from edge_tuner.storage.devices import bundled_devices, read_device
from tests.support.builders import cpu_device


def switched(setup, device):
    project = replace(setup.project, device=device)
    return example_on_device(setup, set_up_after_change(project, setup.host, resolve_project(project, LOCAL)))


@pytest.mark.parametrize("device", bundled_devices())
def test_the_example_keeps_to_the_headroom_on_every_bundled_device(device):
    opened_there = example_setup(read_host(LOCAL, read_device(bundled_devices()[device])))
    chosen_later = switched(example_setup(read_host(LOCAL, cpu_device())), device)
    for plan in (opened_there.plan, chosen_later.plan):
        assert (plan.fits, plan.tight, plan.refusals) == (True, False, ())


def test_the_second_engine_comes_back_where_there_is_room():
    on_phone = switched(example_setup(read_host(LOCAL, cpu_device())), "phone-pixel-8")
    assert len(on_phone.plan.engines) == 1
    assert len(switched(on_phone, "dgx-spark").plan.engines) == 2


@pytest.mark.parametrize("engines", [1, 3])
def test_a_count_of_engines_that_the_user_chose_is_kept(engines):
    example = example_setup(read_host(LOCAL, cpu_device()))
    own = set_up(edited(example.project, "", engines=engines), example.host, example.resolved)
    for device in ("phone-pixel-8", "dgx-spark"):
        assert len(switched(own, device).plan.engines) == engines
