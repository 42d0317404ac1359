"""Set-ups with several services, for tests."""

from functools import cache

from msgspec.structs import replace

from edge_tuner.app.project.services.edits import edited_services
from edge_tuner.app.project.services.setup import replanned, set_up_services
from edge_tuner.app.project.sources import ResolvedProject, read_host
from edge_tuner.machine.local import LOCAL
from edge_tuner.schema.project.project import Project, Service
from edge_tuner.storage.profiles import bundled_models

WHISPER = "whisper-tiny"
CHAT_GGUF = "qwen2.5-1.5b-instruct-q4_k_m"
VOICE = "piper-en_US-ljspeech-medium"
ASSISTANT = {"stt": WHISPER, "llm": CHAT_GGUF, "tts": VOICE}
TURN = tuple(ASSISTANT)

_host = cache(read_host)


def services_for(device, models=ASSISTANT, values=None, **project_fields):
    """`models` are bundled names or profiles, by service. `values` are tunables by `NAME.KEY`."""
    profiles = {
        name: bundled_models().get(model) if isinstance(model, str) else model
        for name, model in models.items()
    }
    project = replace(Project(services=dict.fromkeys(models, Service(model="any"))), **project_fields)
    resolved = {name: ResolvedProject(device, profile, True) for name, profile in profiles.items()}
    setup = set_up_services(project, _host(LOCAL, device), resolved)
    return replanned(setup, edited_services(setup, values)) if values else setup
