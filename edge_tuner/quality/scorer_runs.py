"""Runs a kind's scorer once, under a guardian: beside the engine's own program, or in its container."""

import asyncio
import os
import re
import secrets
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

from edge_tuner.deploy.description.containers import Container, Mount
from edge_tuner.deploy.description.launches import gpu_access
from edge_tuner.deploy.mounts import container_path, read_only_mounts
from edge_tuner.deploy.targets.docker_run import container_arguments
from edge_tuner.engines.guardian import LOW_MEMORY_STATUS
from edge_tuner.engines.inspection import NO_SUCH_PROGRAM
from edge_tuner.engines.process import GuardedProcess
from edge_tuner.engines.queries import Command
from edge_tuner.installers.docker_engine import ask_engine
from edge_tuner.kinds.scorer import Scorer
from edge_tuner.kinds.table import KINDS
from edge_tuner.schema.errors import DoesNotFitError, EdgeTunerError
from edge_tuner.schema.worker_messages import SessionOrder

_ERROR_LINE = re.compile(r"error|fail|unable|cannot|assert", re.IGNORECASE)


def scorer_of(order: SessionOrder) -> Scorer:
    scorer = KINDS[order.plan.kind].scorer
    assert scorer, "Only a kind that has one is ordered to score."
    return scorer


def scorer_program(order: SessionOrder) -> str:
    """Returns what starts the scorer, or raises. Only one of the engine's own build says what that loses."""
    scorer = scorer_of(order)
    if order.plan.image:
        return scorer.program_in_image(order.plan.image)
    folders = Path(order.program).resolve().parent, Path(order.program).parent
    if found := shutil.which(scorer.program, path=os.pathsep.join(map(str, folders))):
        return found
    raise _missing(order, f"there is none beside {order.program}")


def path_for_scorer(order: SessionOrder, path: Path) -> str:
    return container_path(str(path)) if order.plan.image else str(path)


async def run_scorer(
    order: SessionOrder, arguments: Sequence[str], model: Path, folder: Path, on_chunk: Callable[[], object]
) -> list[str]:
    """Returns the lines that it printed, or raises why it failed. It may write only in `folder`.

    The program has ended by then, even if this is cancelled.
    """
    scorer = scorer_of(order)
    lines: list[str] = []

    def take_line(line: str) -> None:
        lines.append(line)
        if scorer.ends_chunk(line):
            on_chunk()

    command = await asyncio.to_thread(_command, order, arguments, model, folder)
    process = await GuardedProcess.start(
        command.words,
        take_line,
        environment=command.environment,
        cpus=() if order.plan.image else order.specs[0].cpus,
        memory_floor_bytes=order.memory_floor_bytes,
        clean_up=command.clean_up,
    )
    try:
        status = await asyncio.shield(process.ended)
    finally:
        await process.stop()
    if status == LOW_MEMORY_STATUS:
        raise DoesNotFitError(
            f"{scorer.program} was stopped on {order.plan.model.name}, since memory ran low. "
            "Close other programs, or take a smaller reference."
        )
    if status and order.plan.image and any(map(NO_SUCH_PROGRAM.search, lines)):
        raise _missing(order, f"the image {order.plan.image} has none")
    if status:
        raise scorer_failure(order, lines, f"ended with status {status}")
    return lines


def scorer_failure(order: SessionOrder, lines: Sequence[str], what_happened: str) -> EdgeTunerError:
    """Quotes the line that best explains the failure, with the kind's remedy where it has one."""
    opening = f"{scorer_of(order).program} {what_happened}, on {order.plan.model.name}."
    for failure in KINDS[order.plan.kind].log.failures:
        if line := next((line for line in lines if re.search(failure.pattern, line)), ""):
            return EdgeTunerError(f"{opening} It said: {line.strip()}\n{failure.remedy}")
    telling = [line for line in lines if _ERROR_LINE.search(line)] or lines
    return EdgeTunerError(f"{opening} It said: {telling[-1].strip()}" if telling else opening)


def _missing(order: SessionOrder, where: str) -> EdgeTunerError:
    scorer = scorer_of(order)
    advice = scorer.how_to_get(order.plan.image)
    return EdgeTunerError(f"Quality is measured with {scorer.program}, and {where}. {advice}")


def _command(order: SessionOrder, arguments: Sequence[str], model: Path, folder: Path) -> Command:
    scorer = scorer_of(order)
    plan = order.plan
    program = scorer_program(order)
    if not plan.image:
        inherited = {
            name: value for name, value in os.environ.items() if not name.startswith(scorer.ignored_variables)
        }
        return Command([program, *arguments], environment={**inherited, **scorer.environment(plan)})
    docker = ask_engine(order.program, plan.device)
    if problem := docker.problem(plan.device):
        raise EdgeTunerError(problem)
    mounts = [*read_only_mounts([str(model)]), Mount(str(folder), container_path(str(folder)), writable=True)]
    name = f"edge-tuner-{secrets.token_hex(6)}"
    container = Container(
        name=name,
        image=plan.image,
        program=program,
        arguments=tuple(arguments),
        environment=dict(scorer.environment(plan)),
        mounts=tuple(mounts),
        gpu=gpu_access(plan.device, docker),
    )
    start = container_arguments(container, docker)
    return Command([order.program, *start], clean_up=[order.program, "rm", "--force", name])
