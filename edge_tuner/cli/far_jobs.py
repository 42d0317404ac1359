"""What a command does and says about jobs that go on without it."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, cast

from edge_tuner.app.runs.executor import SynchronousExecutor
from edge_tuner.app.runs.mirror import mirror_new_runs
from edge_tuner.app.tuning.mirror import mirror_searches
from edge_tuner.cli.output import tell
from edge_tuner.cli.search_output import tell_of_fetched_searches
from edge_tuner.machine.machine import Machine
from edge_tuner.schema.errors import EdgeTunerError, UnreachableError
from edge_tuner.schema.units import count_of

if TYPE_CHECKING:
    from edge_tuner.app.runs.controller import RunController
    from edge_tuner.machine.far.ssh_machine import SshMachine

_PATIENCE_S = 600
_STOP_PATIENCE_S = 3


class UnsentStopError(EdgeTunerError):
    """The user interrupted a command while its link was down."""

    exit_status = 130


def jobs_advice(machine: Machine) -> str:
    return f"`edge-tuner jobs --device {machine.address} --follow` follows it, and `--stop` stops it."


def fetch_new_runs(machine: Machine) -> None:
    if not machine.is_local:
        tell_of_mirrors(machine, *mirror_new_runs(machine))


def fetch_new_searches(machine: Machine) -> None:
    tell_of_fetched_searches(machine, *mirror_searches(machine))


def tell_of_mirrors(machine: Machine, folders: Sequence[Path], problems: Sequence[str]) -> None:
    if folders:
        where = folders[0] if len(folders) == 1 else folders[0].parent
        tell(f"Fetched {count_of(len(folders), 'run')} from {machine.label}, into {where}")
    for problem in problems:
        tell(f"Warning: {problem}")


def wait_for_link(controller: "RunController[Any]", executor: SynchronousExecutor) -> None:
    """Returns when the link is back. If it cannot be, or the user will not wait, the job is left to go on."""
    machine = cast("SshMachine", controller.machine)
    tell(f"{controller.link_down} {'The job goes on there. ' if controller.job else ''}Reconnecting.")

    def wait(longest_s: float, *, heeding_stop: bool) -> None:
        deadline = time.monotonic() + longest_s
        executor.wait_until(
            lambda: (
                not controller.link.is_retrying
                or (heeding_stop and controller.stopping)
                or time.monotonic() > deadline
            )
        )

    wait(_PATIENCE_S, heeding_stop=True)
    if controller.stop_is_unsent:
        wait(_STOP_PATIENCE_S, heeding_stop=False)
    if controller.stop_is_unsent:
        _give_up(controller, UnsentStopError, f"The stop could not be sent to {machine.label}.")
    if controller.link_down:
        try:
            machine.connect()  # Unlike the link's own attempts, this one may ask for a password.
        except EdgeTunerError as error:
            _give_up(controller, UnreachableError, str(error))
        # The link's report of that is on its way.
        executor.wait_until(lambda: not controller.link_down or machine.link.status != "up")
    if not controller.link_down:
        tell(f"The link to {machine.label} is back.")


def _give_up(controller: "RunController[Any]", error_class: type[EdgeTunerError], why: str) -> NoReturn:
    if controller.job:
        why += f" The job may still be going on there. {jobs_advice(controller.machine)}"
        controller.leave()
    raise error_class(why)
