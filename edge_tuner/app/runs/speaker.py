"""Plans the engine that speaks a transcriber's texts, for a project that has no voice of its own."""

from contextlib import suppress

from edge_tuner.app.project.setup import Setup, set_up
from edge_tuner.app.project.sources import Host, resolve_project
from edge_tuner.kinds.table import KINDS
from edge_tuner.schema.errors import EdgeTunerError
from edge_tuner.schema.plan.model import SPEAK
from edge_tuner.schema.project.project import Project

_BUNDLED_VOICE = "piper-en_US-ljspeech-medium"


def speaker_setup(host: Host) -> Setup | None:
    """Returns a real engine on the voice that was installed with it, or else on the bundled voice.

    It returns None where no such engine is installed.
    """
    voices = (voice.path for kind, voice in host.receipts.models.items() if SPEAK in KINDS[kind].tasks)
    for model in (*voices, _BUNDLED_VOICE):
        with suppress(EdgeTunerError):
            project = Project(device=host.device_name, model=model)
            setup = set_up(project, host, resolve_project(project, host.machine))
            if setup.starts_real_engines:
                return setup
    return None
