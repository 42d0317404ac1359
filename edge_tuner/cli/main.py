"""Runs a command, or without one opens the window."""

import importlib
import io
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from edge_tuner import __version__
from edge_tuner.app.machines.pool import connected_machines
from edge_tuner.cli.options import with_groups
from edge_tuner.cli.output import say, tell
from edge_tuner.cli.questions import ask_on_terminal
from edge_tuner.cli.standard_output import guard_standard_output
from edge_tuner.results.stored import is_run
from edge_tuner.schema.errors import BadInputError, EdgeTunerError, NotUtf8Error, suggest
from edge_tuner.storage.projects import read_project

# Each command, and the module in `commands` that has the function of that name.
_COMMANDS = {
    "probe": "probe",
    "choose": "choose",
    "plan": "plan",
    "export": "plan",
    "run": "run",
    "predict": "predict",
    "calibrate": "predict",
    "tune": "tune",
    "capacity": "tune",
    "serve": "serve",
    "verify": "verify",
    "workload": "workload",
    "jobs": "jobs",
    "runs": "results",
    "compare": "results",
    "report": "results",
    "models": "models",
    "quality": "quality",
    "doctor": "doctor",
    "setup": "setup",
    "connect": "connect",
}
_DISPLAY_VARIABLES = ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")
_EXAMPLES = ("probe", "plan", "run", "export -o deploy", "--help")


def _show_version(wanted: bool) -> None:
    if wanted:
        say(f"Edge Tuner {__version__}")
        raise typer.Exit


def _common_options(
    _version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Plan, measure and export model-serving set-ups for Jetsons and laptops.

    With no command, or with only a project file, the window opens.
    """


def _fetch_what_ended_meanwhile(_result: object, **_options: object) -> None:
    """Any command that has reached a device also brings back the jobs that ended there with no client."""
    for machine in connected_machines():
        from edge_tuner.cli.far_jobs import fetch_new_runs, fetch_new_searches

        with suppress(EdgeTunerError):  # The command has done its own work, and the next one tries again.
            fetch_new_runs(machine)
            fetch_new_searches(machine)


def _build_command_line(first_argument: str) -> typer.Typer:
    """Loads only the command that is named, since a run shares the device with what it measures."""
    command_line = typer.Typer(
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    command_line.callback(result_callback=_fetch_what_ended_meanwhile)(_common_options)
    for name in [first_argument] if first_argument in _COMMANDS else _COMMANDS:
        module = importlib.import_module(f"edge_tuner.cli.commands.{_COMMANDS[name]}")
        command_line.command()(with_groups(getattr(module, name)))
    return command_line


def _program_name() -> str:
    """Returns what the user typed to start the app. The launchers of checkouts and archives pass that on."""
    return os.environ.get("EDGE_TUNER_COMMAND", "edge-tuner")


def _names_a_command(arguments: list[str]) -> bool:
    return bool(arguments) and (arguments[0] in _COMMANDS or arguments[0].startswith("-"))


def _path_to_open(arguments: list[str]) -> Path | None:
    """Returns the project or run to open in the window. Anything else is taken for a mistyped command."""
    if not arguments:
        return None
    path = Path(arguments[0])
    # Unlike `Path.exists`, this does not raise for a name that the system refuses.
    is_a_path = bool(path.suffix) or os.path.exists(path)  # noqa: PTH110
    if len(arguments) > 1 or not is_a_path:
        raise BadInputError(f"There is no command {arguments[0]!r}. {suggest(arguments[0], _COMMANDS)}")
    return path


def _has_display() -> bool:
    return sys.platform != "linux" or any(os.environ.get(name) for name in _DISPLAY_VARIABLES)


def _open_window(path: Path | None) -> int:
    """Shows the window until it is closed, and returns the exit status."""
    if not _has_display():
        if path and not is_run(path):
            read_project(path)  # a fault in the file is the more useful error
        examples = "".join(f"\n  {_program_name()} {example}" for example in _EXAMPLES)
        raise EdgeTunerError(
            f"There is no display to open the window on. The commands do the same job:{examples}"
        )
    try:
        from edge_tuner.gui.main import show_window
    except ImportError as error:
        raise EdgeTunerError(
            f"The window cannot open, because Qt does not load ({error}). The commands work without it."
        ) from None
    return show_window(path)


def dispatch() -> None:
    """Does what `sys.argv` asks for. An error of the app ends it with one message and its exit status."""
    guard_standard_output()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")  # an ASCII terminal has no ×
    arguments = sys.argv[1:]
    try:
        if not _names_a_command(arguments):
            sys.exit(_open_window(_path_to_open(arguments)))
        ask_on_terminal()
        command_line = _build_command_line(arguments[0])
        command_line(prog_name=_program_name())
    except EdgeTunerError as error:
        _end_with(error)
    except UnicodeEncodeError as error:
        _end_with(NotUtf8Error(error))


def _end_with(error: EdgeTunerError) -> None:
    tell(f"Error: {error}")
    sys.exit(error.exit_status)
