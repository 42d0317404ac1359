"""Turns the addresses at which a far machine serves into ones that work from this machine."""

from typing import TYPE_CHECKING, cast
from urllib.parse import urlsplit

from msgspec.structs import replace

from edge_tuner.machine.machine import ChildGone, Machine
from edge_tuner.machine.ssh.address import Address
from edge_tuner.machine.ssh.host_name import host_name_of
from edge_tuner.schema.errors import PortTakenError
from edge_tuner.schema.run.endpoints import is_loopback
from edge_tuner.schema.worker_messages import Event, ReplayStarted, RunEnded

if TYPE_CHECKING:
    from edge_tuner.machine.far.forwarding import Forward
    from edge_tuner.machine.far.ssh_machine import SshMachine

_LOOPBACK_WITHIN = {"0.0.0.0": "127.0.0.1", "::": "::1"}  # by each way of saying "every address"


class GatewayAccess:
    """Keeps a far gateway's ports forwarded for as long as it serves.

    Whoever links to a worker makes one, and passes every event through `take`, which may block.
    """

    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._forwards: dict[tuple[str, int], Forward] = {}  # by the host and the port on the device

    def take(self, event: Event | ChildGone) -> Event | ChildGone:
        if isinstance(event, RunEnded | ChildGone):
            self.close()
        elif isinstance(event, ReplayStarted) and event.url and not self._machine.is_local:
            return self._as_seen_from_here(event)
        return event

    def close(self) -> None:
        while self._forwards:
            self._forwards.popitem()[1].close()

    def _as_seen_from_here(self, started: ReplayStarted) -> ReplayStarted:
        reach = self._forwarded if started.forward else self._direct
        return replace(
            started,
            url=reach(started.url),
            wyoming_urls={service: reach(url) for service, url in started.wyoming_urls.items()},
            about_reach=self._about_reach(started),
        )

    def _about_reach(self, started: ReplayStarted) -> str:
        label = self._machine.label
        urls = (started.url, *started.wyoming_urls.values())
        if not started.forward:
            only_there = [url for url in urls if is_loopback(url)]
            return f"Only programs on {label} can reach {' and '.join(only_there)}." if only_there else ""
        forwarded = f"That is forwarded from {label} to this computer, while the two are connected."
        open_to_others = [self._direct(url) for url in urls if not is_loopback(url)]
        return (
            f"{forwarded} Other machines use {' and '.join(open_to_others)}." if open_to_others else forwarded
        )

    def _direct(self, url: str) -> str:
        place = urlsplit(url)
        if place.hostname not in _LOOPBACK_WITHIN:
            return url
        host = host_name_of(Address.parse(self._machine.address))
        return place._replace(
            netloc=f"[{host}]:{place.port}" if ":" in host else f"{host}:{place.port}"
        ).geturl()

    def _forwarded(self, url: str) -> str:
        """A port keeps its number if that is free here. After a reconnect, it is the same as before."""
        place = urlsplit(url)
        assert place.hostname is not None
        assert place.port is not None
        host = _LOOPBACK_WITHIN.get(place.hostname, place.hostname)
        if (host, place.port) not in self._forwards:
            self._forwards[host, place.port] = self._open(host, place.port)
        return place._replace(netloc=f"127.0.0.1:{self._forwards[host, place.port].port}").geturl()

    def _open(self, device_host: str, port: int) -> "Forward":
        machine = cast("SshMachine", self._machine)
        try:
            return machine.forward(port, port, device_host)
        except PortTakenError:
            return machine.forward(port, 0, device_host)
