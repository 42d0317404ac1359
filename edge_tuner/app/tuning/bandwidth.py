"""Has a machine's memory measured, when a rough prediction would otherwise rest on a guess."""

import dataclasses

from msgspec.structs import replace

from edge_tuner.app.project.services.setup import AnySetup, ServicesSetup
from edge_tuner.app.project.setup import Setup
from edge_tuner.app.tuning.calibrations import read_calibration_status
from edge_tuner.schema.errors import EdgeTunerError
from edge_tuner.simulation.rough.processors import knows_ram_bandwidth


def with_measured_memory(setup: AnySetup) -> AnySetup:
    """The first call for a machine takes about a second. Where it cannot measure now, nothing changes."""
    if not any(map(_rests_on_a_guess, setup.services.values())):
        return setup
    try:
        gb_s = setup.host.machine.hardware.measure_bandwidth()
    except EdgeTunerError:
        return setup

    def measured(service: Setup) -> Setup:
        device = replace(service.plan.device, ram_measured_gb_s=gb_s)
        return dataclasses.replace(service, plan=replace(service.plan, device=device))

    if isinstance(setup, ServicesSetup):
        services = {name: measured(service) for name, service in setup.services.items()}
        return dataclasses.replace(setup, services=services)
    return measured(setup)


def _rests_on_a_guess(setup: Setup) -> bool:
    if setup.resolved.other_device or setup.host.off_note or knows_ram_bandwidth(setup.plan.device):
        return False
    return not read_calibration_status(setup).calibration
