"""Asks a running server what it serves, so that its model and its task are known before attaching.

The project's machine does the asking, since it will send the requests: `localhost` is that machine.
"""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from edge_tuner.machine.machine import Machine
from edge_tuner.machine.parts.servers import ServerListing
from edge_tuner.schema.errors import EdgeTunerError, KeyRefusedError, UnreachableError
from edge_tuner.schema.plan.model import CHAT
from edge_tuner.schema.project.project import Project
from edge_tuner.schema.run.endpoints import parse_endpoint
from edge_tuner.schema.worker_messages import Endpoint


def list_server(machine: Machine, url: str, api_key: str = "") -> ServerListing:
    """Blocks until the server has answered, and raises `EdgeTunerError` if it does not."""
    return machine.servers.listing(Endpoint(parse_endpoint(url), api_key))


def common_listing(machine: Machine, keys_by_url: Mapping[str, str]) -> ServerListing:
    """Returns what all of the servers list. An error's text ends with what to do in the attach dialog."""
    listings = []
    for url, key in keys_by_url.items():
        try:
            listings.append(list_server(machine, url, key))
        except UnreachableError:
            raise
        except KeyRefusedError:
            problem = "refused this key. Check" if key else "asks for a key. Type"
            raise EdgeTunerError(f"{url} {problem} it under API key.") from None
        except EdgeTunerError as error:
            seen_from = "" if machine.is_local else f" as {machine.label} sees it"
            advice = f"Check the URL{seen_from}, and that the server is running and has a model."
            raise EdgeTunerError(f"{str(error).rstrip('.')}. {advice}") from None
    models = _in_all([listing.models for listing in listings])
    if not models and any(listing.models for listing in listings):
        raise EdgeTunerError("These servers have no model in common. Attach to them one at a time.")
    return ServerListing(models, _in_all([listing.tasks for listing in listings]))


def with_served_task(project: Project, machine: Machine, endpoint: Endpoint) -> Project:
    """Returns the project with the task of its server, if that shows one speech task alone. This blocks.

    A server that cannot be asked leaves it as it is, and the run then says why.
    """
    tasks = machine.servers.tasks(endpoint)
    return replace(project, task=tasks[0]) if len(tasks) == 1 and CHAT not in tasks else project


def _in_all(lists: Sequence[Sequence[str]]) -> list[str]:
    return [name for name in dict.fromkeys(lists[0]) if all(name in names for names in lists)]
