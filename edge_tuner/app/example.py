"""The project that the window opens on. It runs at the first click, with no download."""

from msgspec.structs import replace

from edge_tuner.app.edits import edited
from edge_tuner.app.setup import Setup, set_up
from edge_tuner.app.sources import Host, read_subject
from edge_tuner.kinds.stand_ins import Simulated
from edge_tuner.planning.cores import usable_tiers
from edge_tuner.storage.places import bundled
from edge_tuner.storage.projects import read_project


def example(host: Host) -> Setup:
    project = read_project(bundled("profiles/projects/example.yaml"))
    subject = read_subject(project)
    setup = set_up(project, host, subject)
    project = replace(project, engine=setup.kind.name if subject.weights_here else Simulated.name)
    if not setup.plan.fits or sum(len(tier.cores) for tier in usable_tiers(host.device)) < 2:
        project = edited(project, setup.hardware_class, engines=1)
    setup = set_up(project, host, subject)
    return setup if setup.plan.fits else set_up(replace(project, engine=Simulated.name), host, subject)
