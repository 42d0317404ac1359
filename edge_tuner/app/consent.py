"""What a project may ask for only with the user's agreement, which is asked for once."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Literal, NamedTuple

from msgspec import structs

from edge_tuner.app.sources import Host, is_attached
from edge_tuner.schema.endpoints import parse_endpoint
from edge_tuner.schema.model import ModelProfile
from edge_tuner.schema.project import Project
from edge_tuner.storage.settings import Settings, change_settings, read_settings

Topic = Literal["endpoints", "models", "images", "flags"]


class Consent(NamedTuple):
    topic: Topic
    value: str

    def given_in(self, settings: Settings) -> bool:
        return self.value in getattr(settings, f"trusted_{self.topic}")

    def __str__(self) -> str:
        doing = {
            "endpoints": "send requests to",
            "models": "run code from the files of",
            "images": "run the container image",
            "flags": "start engines with the flags",
        }
        return f"{doing[self.topic]} {self.value}"


def asked_by(project: Project, model: ModelProfile) -> list[Consent]:
    asked = [Consent("endpoints", parse_endpoint(url)) for url in project.endpoints if is_attached(project)]
    asked += [Consent("models", model.location * project.trust_remote_code), Consent("images", project.image)]
    return [each for each in (*asked, Consent("flags", project.tuning.extra_flags)) if each.value]


def allow(host: Host, consents: Iterable[Consent], *, remember: bool = True) -> Host:
    """The host with these allowed. Unless they are remembered, that lasts for one command."""
    settings = read_settings() if remember else host.settings
    changes: dict[str, tuple[str, ...]] = {}
    for topic, value in consents:
        key = f"trusted_{topic}"
        changes[key] = tuple(dict.fromkeys((*changes.get(key, getattr(settings, key)), value)))
    if not changes:
        return host
    return replace(
        host, settings=change_settings(**changes) if remember else structs.replace(settings, **changes)
    )
