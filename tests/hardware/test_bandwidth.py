"""A probed machine's bandwidth: from its GPU's driver, from the user, or measured once."""

import pynvml
import pytest
from msgspec.structs import replace

from edge_tuner.app.tuning.bandwidth import with_measured_memory
from edge_tuner.hardware.bandwidth import keep_measured, with_measured_bandwidth
from edge_tuner.hardware.gpus.nvml import read_gpus
from edge_tuner.hardware.probe import probe
from edge_tuner.hardware.stated import RAM_VARIABLE
from edge_tuner.machine.local import LOCAL
from edge_tuner.machine.parts import hardware
from edge_tuner.schema.errors import BadInputError
from edge_tuner.schema.plan.disturbance import BUSY_VARIABLE
from edge_tuner.schema.units import GIB
from edge_tuner.session.engines.machine_lock import MachineLock
from tests.support.builders import cpu_device, jetson, setup_for


def forbid_measuring(monkeypatch):
    monkeypatch.setattr(hardware, "measure_in_child", lambda _: pytest.fail("it measured"))


def test_an_unknown_machine_is_measured_once_and_later_probes_have_the_figure(monkeypatch):
    gb_s = with_measured_memory(setup_for(cpu_device(ram_bandwidth_gb_s=0))).plan.device.ram_measured_gb_s
    assert gb_s > 0
    forbid_measuring(monkeypatch)
    assert LOCAL.hardware.measure_bandwidth() == probe().ram_measured_gb_s == gb_s


def test_a_known_chip_is_not_measured(monkeypatch):
    forbid_measuring(monkeypatch)
    setup = setup_for(jetson(8 * GIB, gpu_name="Orin", ram_bandwidth_gb_s=0))
    assert with_measured_memory(setup) is setup


def test_nothing_is_measured_beside_real_engines_or_other_work(monkeypatch):
    forbid_measuring(monkeypatch)
    with MachineLock().hold():
        assert LOCAL.hardware.measure_bandwidth() == 0
    monkeypatch.setenv(BUSY_VARIABLE, "0")
    assert LOCAL.hardware.measure_bandwidth() == 0


def test_a_measurement_holds_only_for_its_own_hardware():
    keep_measured(cpu_device(), 21.5)
    assert with_measured_bandwidth(cpu_device()).ram_measured_gb_s == 21.5
    assert with_measured_bandwidth(replace(cpu_device(), cpu_model="Other")).ram_measured_gb_s == 0


@pytest.mark.parametrize("text", ["fast", "-1", "nan"])
def test_a_stated_bandwidth_must_be_a_number(monkeypatch, text):
    monkeypatch.setenv(RAM_VARIABLE, text)
    with pytest.raises(BadInputError, match=RAM_VARIABLE):
        probe()


def test_a_gpu_has_the_bandwidth_of_its_bus(nvml, monkeypatch):
    """The answers are synthetic, with the figures of a desktop RTX 4060."""
    monkeypatch.setattr(pynvml, "nvmlDeviceGetMemoryBusWidth", lambda _: 128)
    monkeypatch.setattr(pynvml, "nvmlDeviceGetNumGpuCores", lambda _: 3072)
    clocks = {pynvml.NVML_CLOCK_MEM: 8501, pynvml.NVML_CLOCK_GRAPHICS: 3105}
    monkeypatch.setattr(pynvml, "nvmlDeviceGetMaxClockInfo", lambda _, clock: clocks[clock])
    (gpu,) = read_gpus()
    assert (gpu.bandwidth_gb_s, gpu.tflops) == (272, pytest.approx(15.1, rel=0.05))
