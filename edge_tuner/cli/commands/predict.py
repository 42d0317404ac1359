"""`edge-tuner predict` and `calibrate`."""

from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from edge_tuner.app.project.services.setup import AnySetup
from edge_tuner.app.project.setup import Setup
from edge_tuner.app.tuning import ranges
from edge_tuner.app.tuning.calibrations import (
    CalibrationStatus,
    export_calibration,
    import_calibration,
    read_calibration_statuses,
)
from edge_tuner.app.tuning.forecasts import Forecast, forecast
from edge_tuner.app.tuning.readiness import why_not_predicted
from edge_tuner.app.tuning.searches import calibration_order
from edge_tuner.cli.devices import typed_host
from edge_tuner.cli.options import Force, Json, LoadOptions, PlanOptions
from edge_tuner.cli.output import print_json, print_table, say, tell
from edge_tuner.cli.plan_checks import require_fit, warn_of_device_file
from edge_tuner.cli.run_console import RunConsole
from edge_tuner.cli.run_preparation import with_engine_checked
from edge_tuner.cli.search_output import made_calibrations, print_calibrations
from edge_tuner.cli.typed_setup import build_setup
from edge_tuner.planning.power_modes import known_mode, title_with_mode
from edge_tuner.results import wording
from edge_tuner.results.summaries.turns import where_time_goes
from edge_tuner.schema.errors import BadInputError
from edge_tuner.schema.project.project import is_far
from edge_tuner.schema.units import format_bytes, format_token_rate
from edge_tuner.schema.worker_messages import ONLY_SERVICE, with_service_name


def predict(options: PlanOptions, load: LoadOptions, force: Force = False, as_json: Json = False) -> None:
    """Simulate a run on a virtual clock, and report. No engine is started."""
    setup = build_setup(options, load, allow_off=True)
    services = list(setup.services.values())
    warn_of_device_file(setup)
    if not (force or why_not_predicted(setup)):
        require_fit(setup, can_force=True)
    found = forecast(setup)
    summary = found.summary
    for warning in filter(None, (found.caveat, found.calibration_status.warning, *summary.warnings)):
        tell(f"Warning: {warning}")
    if as_json:
        print_json(_forecast_json(found, setup))
        return
    kinds = ", ".join(service.kind.label for service in services)
    device = title_with_mode(services[0].plan.device)
    say(f"Predicted for {kinds} on {device}, not measured. {found.calibration_status}")
    say(found.range_meaning)
    say(wording.outcomes(found, summary))
    if timings := ranges.timing_rows(found.task, found.outcomes):
        print_table(timings, wording.TIMING_HEADER)
    if summary.phases:
        say(where_time_goes(summary.phases))
    if summary.services:
        print_table(ranges.service_rows(found.outcomes), wording.SERVICE_HEADER[:-1])
    memory = "Memory", format_bytes(sum(service.plan.predicted_bytes for service in services))
    print_table([*_fact_rows(found), memory])
    if losses := ranges.losses_sentence(found.outcomes):
        say(losses)


def _fact_rows(found: Forecast) -> list[wording.Row]:
    """Returns the facts that a run would show, with ranges in place of the main ones."""
    facts = {name: value for name, value in wording.fact_rows(found, found.summary) if name != "Energy"}
    within_target = ranges.format_with_range(found.outcomes.figure("attainment"), ranges.format_share)
    facts["Within target"] = f"{within_target} of all"
    if wording.PER_USER in facts:
        per_user = found.outcomes.figure("user_tokens_per_s")
        facts[wording.PER_USER] = f"{ranges.format_with_range(per_user, format_token_rate)} under this load"
    if "Throughput" in facts:
        facts["Throughput"] = ranges.throughput(found.task, found.outcomes)
    facts.pop(wording.ONE_USER, None)  # That row is of this workload's lone requests, if it has any.
    alone = {
        with_service_name(name, ranges.format_with_range(one.one_user, format_token_rate))
        for name, one in (found.services or {ONLY_SERVICE: found}).items()
        if one.one_user
    }
    return [*((wording.ONE_USER, text) for text in sorted(alone)), *facts.items()]


def _forecast_json(found: Forecast, setup: AnySetup) -> dict[str, object]:
    setups = setup.services
    status = found.calibration_status
    services = {name: _forecast_json(own, setups[name]) for name, own in found.services.items()}
    return {
        "simulated": True,
        "task": found.task,
        "served_model": ", ".join(service.plan.model.name for service in setups.values()),
        "engine": ", ".join(dict.fromkeys(service.kind.name for service in setups.values())),
        "basis": status.basis,
        "calibration_error": status.calibration and status.calibration.error,
        "scheduler": setup.project.simulation.scheduler,
        "predicted_bytes": sum(service.plan.predicted_bytes for service in setups.values()),
        "reshaping": found.reshaping,
        "power_mode": next(iter(setups.values())).plan.device.power_mode or None,
        **wording.summary_json(found.summary),
        "one_user_tokens_per_s": found.one_user and found.one_user.likely,
        "ranges": {
            **ranges.ranges_json(found.task, found.outcomes),
            "one_user_tokens_per_s": found.one_user and found.one_user.ends,
        },
        "range_meaning": found.range_meaning,
        **({"services": services} if services else {}),
    }


def calibrate(
    options: PlanOptions,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="Also write it here, to copy elsewhere."),
    ] = None,
    show: Annotated[bool, typer.Option("--show", help="Measure nothing, and take the stored one.")] = False,
    imported: Annotated[
        Path | None,
        typer.Option("--import", metavar="FILE", help="Keep one that was made on another machine."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Measure what the real engine's steps cost here, so that predictions rest on that."""
    if imported:
        host = typed_host(options.device if is_far(options.device or "") else None)
        calibration, device = import_calibration(imported, host)
        like = "this one" if host.machine.is_local else host.machine.label
        mode = known_mode(calibration.device, calibration.power_mode)
        flags = f"--device {device} --power-mode {mode.name}" if mode else f"--device {device}"
        tell(f"Plan with it by giving {flags}." if device else f"It is of a machine like {like}.")
        imported_status = {ONLY_SERVICE: CalibrationStatus(calibration)}
        print_calibrations(imported_status, device or host.device_name, as_json=as_json)
        return
    setup = build_setup(options, allow_off=show, prepare=(lambda same: same) if show else with_engine_checked)
    if output and not isinstance(setup, Setup):
        raise BadInputError(
            "A calibration's file holds one model. Name that with --model, in place of the services."
        )
    if show:
        statuses = read_calibration_statuses(setup)
        statuses = {name: status for name, status in statuses.items() if status.calibration} or statuses
    else:
        with closing(RunConsole(preload=False)) as console:
            console.use(setup.host.machine)
            search = console.search(calibration_order(setup), setup)
        statuses = made_calibrations(search)
    if output and isinstance(setup, Setup):
        export_calibration(statuses[ONLY_SERVICE].required(), output, setup)
    print_calibrations(statuses, setup.project.device, as_json=as_json)
