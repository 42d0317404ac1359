"""Readies a workload's two replays on serving engines: the warm-up, and then the timed one."""

import asyncio
from collections.abc import Callable, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from edge_tuner.schema.project.load import Load
from edge_tuner.schema.project.project import Project
from edge_tuner.schema.run.records import RequestRecord
from edge_tuner.schema.run.workload import Request, Workload
from edge_tuner.session.live_service import LiveService
from edge_tuner.session.runs.replay import Replay, Sender
from edge_tuner.session.runs.senders import RequestSender, TurnSender
from edge_tuner.tasks.task import PreparedWorkload
from edge_tuner.workloads.reshape import fit_to_context


class Passes(NamedTuple):
    """The two replays of one workload. A `ReplayRun` plays them, and so does a `DeviceVisit`."""

    warm_up: Replay
    timed: Replay
    sender: Sender
    sent: Workload  # as the task has prepared it, and fitted to the context
    was_fitted: bool  # whether that changed it


async def service_passes(service: LiveService, workload: Workload, load: Load) -> Passes:
    prepared, writer = await _prepare(service, workload, load)
    sent = await _fitted(prepared, service, load)
    sender = RequestSender(service, writer, load.stall_s)
    warm_up = service.task.warm_up_like(sent.requests[0])
    return Passes(*await _replays(sent, warm_up, sender, service, load), sender, sent, sent is not prepared)


async def pipeline_passes(
    project: Project,
    services: Mapping[str, LiveService],
    turns: Workload,
    on_turn: Callable[[RequestRecord], None],
) -> Passes:
    """`on_turn` gets a turn's record at each change."""
    first = services[project.pipeline[0]]
    load = project.workload
    listener = None
    sent = turns
    if first.task.takes_audio:
        turns, listener = await _prepare(first, turns, load)
        sent = await _fitted(turns, first, load)
    sender = TurnSender(project, services, listener, on_turn)
    await sender.pipeline.learn_api()
    await sender.pipeline.prime()
    warm_up = replace(sent.requests[-1], arrival_s=0, conversation=0)
    return Passes(*await _replays(sent, warm_up, sender, first, load), sender, sent, sent is not turns)


async def _prepare(service: LiveService, workload: Workload, load: Load) -> PreparedWorkload:
    return await service.task.prepare(workload, load, service.order, service.clients, service.context_tokens)


async def _fitted(workload: Workload, service: LiveService, load: Load) -> Workload:
    return await asyncio.to_thread(fit_to_context, workload, service.context_tokens, load.too_long)


async def _replays(
    sent: Workload, warm_up: Request, sender: Sender, first: LiveService, load: Load
) -> tuple[Replay, Replay]:
    """`first` is the service that the requests come to."""
    clock = first.traffic.clock
    repeated = replace(sent, requests=(warm_up,) * load.warmup)
    at_once = Load(mode="concurrency", concurrency=first.order.size)
    return (
        Replay(repeated, at_once, sender, clock, warmup=True),
        await asyncio.to_thread(Replay, sent, load, sender, clock),
    )
