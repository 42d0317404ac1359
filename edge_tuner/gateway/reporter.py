"""Makes the gateway's report of what it is serving, and of the state of its device."""

import asyncio
import math
import socket
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from pathlib import PurePath
from typing import NamedTuple

from msgspec.structs import replace

from edge_tuner import __version__
from edge_tuner.gateway.gate import Gate
from edge_tuner.gateway.served_service import ServedService
from edge_tuner.hardware.probe import probe
from edge_tuner.hardware.sensors import Sensors
from edge_tuner.schema.errors import EdgeTunerError
from edge_tuner.schema.run.serving_report import (
    DeploymentIdentity,
    ReportedDevice,
    ReportedModel,
    ReportedService,
    ServingReport,
)

_FRESH_S = 0.2  # However many clients ask, the sensors are read no more often than this.
_LISTED_WITHIN_S = 1


class ServedFolder(NamedTuple):
    """What only a deployment folder can tell of its services."""

    identity: DeploymentIdentity
    revisions: Mapping[str, str]  # by service


class Reporter:
    """The gateway has one. It reads nothing until it is asked, and then reads off the event loop."""

    def __init__(self, gate: Gate, folder: ServedFolder | None) -> None:
        self._gate = gate
        self._folder = folder
        self._started = datetime.now().astimezone().isoformat(timespec="milliseconds")
        self._sensors = Sensors()
        self._device: ReportedDevice | None = None
        self._read_at_s = -math.inf
        self._reading = threading.Lock()
        self._listed: dict[tuple[str, int], str] = {}  # what each service's engines last called their model

    async def report(self) -> ServingReport:
        device = await asyncio.to_thread(self._read_device)
        services = await asyncio.gather(*map(self._describe, self._gate.services))
        return ServingReport(
            version=__version__,
            started=self._started,
            deployment=self._folder.identity if self._folder else None,
            services=tuple(services),
            device=device,
            taken_requests=self._gate.taken_requests,
            open_requests=self._gate.open_requests,
        )

    async def _describe(self, service: ServedService) -> ReportedService:
        order = service.order
        model = ReportedModel(id=service.upstream.public_model)
        if order.endpoints_run_plan:  # An attached server tells only its model's name.
            model = ReportedModel(id=await self._listed_model(service))
        elif not order.endpoints:
            model = replace(
                model,
                revision=self._folder.revisions[service.name] if self._folder else "",
                file=PurePath(order.plan.model.file).name,
                size_bytes=service.session.weights_bytes,
                fingerprint=service.session.weights_fingerprint,
            )
        return ReportedService(
            name=service.name,
            task=service.task,
            model=model,
            engine=order.engine_name,
            engine_version=order.engine_version,
            restarts=sum(service.health.restarts),
        )

    async def _listed_model(self, service: ServedService) -> str:
        """Returns what the engines call their model now. Their tool may have replaced them since the start.

        They are not asked while they work. If they disagree, the one that has changed counts.
        """
        clients = [engine.client for engine in service.session.engines]
        for index, client in enumerate(() if self._gate.open_requests else clients):
            with suppress(EdgeTunerError, asyncio.TimeoutError):
                listed, *_ = await asyncio.wait_for(client.list_models(), _LISTED_WITHIN_S)
                self._listed[service.name, index] = listed.name
        names = [
            self._listed.get((service.name, index), client.model) for index, client in enumerate(clients)
        ]
        changed = (name for name, client in zip(names, clients, strict=True) if name != client.model)
        return next(changed, names[0])

    def _hardware(self) -> str:
        """Beside engines that another tool starts, the gateway is in a container that hides the GPU."""
        is_in_container = any(service.order.endpoints_run_plan for service in self._gate.services)
        return "" if is_in_container else probe().title

    def _read_device(self) -> ReportedDevice:
        with self._reading:
            last = self._device
            if last and time.monotonic() - self._read_at_s < _FRESH_S:
                return last
            hardware = last.hardware if last else self._hardware()
            sensors = self._sensors.read()
            earlier_throttles = last.throttled_readings if last else 0
            self._device = ReportedDevice(
                host=socket.gethostname(),
                hardware=hardware,
                sensors=sensors,
                throttled_readings=earlier_throttles + bool(sensors.throttled),
            )
            self._read_at_s = time.monotonic()
            return self._device
