"""What a project may ask for only with the user's agreement, which is asked for once."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from msgspec import structs

from edge_tuner.app.machines.pool import address_of
from edge_tuner.app.project.sources import Host, is_attached
from edge_tuner.schema.plan.model import ModelProfile
from edge_tuner.schema.project.project import Project
from edge_tuner.schema.run.endpoints import server_name
from edge_tuner.schema.worker_messages import Endpoint
from edge_tuner.storage.settings import Settings, change_settings, endpoints_of, read_settings

Topic = Literal["endpoints", "models", "images", "flags"]

_ACTIONS: dict[Topic, str] = {
    "endpoints": "send requests to",
    "models": "run code from the files of",
    "images": "run the container image",
    "flags": "start engines with the flags",
}


class Consent(NamedTuple):
    """One thing that a file asks for, and that could do harm if a stranger wrote the file.

    Projects and deployments list theirs. The window and the commands ask the user, whose settings keep
    what was allowed. As text it is the action, to follow "The project would".
    """

    topic: Topic
    value: str

    def given_in(self, settings: Settings) -> bool:
        return self.value in getattr(settings, _settings_field(self.topic))

    def __str__(self) -> str:
        return f"{_ACTIONS[self.topic]} {self.value}"


def project_consents(project: Project, model: ModelProfile) -> list[Consent]:
    """Returns all that a project needs the user's agreement for, whether or not that has been given."""
    consents = []
    if is_attached(project):
        consents += endpoint_consents(project.endpoints, project.device)
    if project.trust_remote_code:
        consents.append(Consent("models", model.location))
    consents.append(Consent("images", project.image))
    consents.append(Consent("flags", project.tuning.extra_flags))
    return [consent for consent in consents if consent.value]


def endpoint_consents(urls: Iterable[str], device: str) -> list[Consent]:
    return [Consent("endpoints", server_name(url, address_of(device))) for url in urls]


def project_endpoints(project: Project, settings: Settings) -> tuple[Endpoint, ...]:
    """Returns the servers that a project names, each with the key that the user has given for it."""
    return endpoints_of(project.endpoints, settings, address_of(project.device))


def store_consents(consents: Iterable[Consent]) -> Settings:
    """Adds the consents to the user's settings file, and returns the new settings."""
    return change_settings(**_extended_trust_lists(read_settings(), consents))


def allow(host: Host, consents: Iterable[Consent], *, for_good: bool = True) -> Host:
    """Returns the host with the consents given. Unless `for_good`, the settings file is left as it is."""
    given = list(consents)
    if not given:
        return host
    if for_good:
        settings = store_consents(given)
    else:
        settings = structs.replace(host.settings, **_extended_trust_lists(host.settings, given))
    return host.with_user_settings(settings)


def _settings_field(topic: Topic) -> str:
    return f"trusted_{topic}"


def _extended_trust_lists(settings: Settings, consents: Iterable[Consent]) -> dict[str, tuple[str, ...]]:
    """Returns each field of the settings that the consents touch, with their values added once."""
    lists: dict[str, tuple[str, ...]] = {}
    for topic, value in consents:
        field = _settings_field(topic)
        trusted = lists.get(field, getattr(settings, field))
        lists[field] = tuple(dict.fromkeys((*trusted, value)))
    return lists
