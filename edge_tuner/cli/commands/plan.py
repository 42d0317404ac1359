"""`edge-tuner plan` and `edge-tuner export`."""

from pathlib import Path
from typing import Annotated

import typer

from edge_tuner.app.deploying.exports import EXPORTS, Exported, export_summary, usual_format
from edge_tuner.app.project.override_rows import override_rows
from edge_tuner.app.project.relevance import has_class_rules
from edge_tuner.app.project.services.remedies import services_headroom_remedies, services_remedies
from edge_tuner.app.project.services.setup import AnySetup, ServicesSetup
from edge_tuner.app.project.services.verdict import (
    services_verdict,
    services_warnings,
    share_rows,
)
from edge_tuner.app.project.setup import Setup
from edge_tuner.app.project.user_files.project_file import save_project
from edge_tuner.app.project.verdict import (
    consent_blocker,
    measured_message,
    verdict,
)
from edge_tuner.app.tuning.calibrations import read_calibration_status
from edge_tuner.app.tuning.one_user import one_user_tokens_per_s
from edge_tuner.app.tuning.ranges import format_with_range, range_meaning
from edge_tuner.cli.options import Force, Json, LoadOptions, PlanOptions
from edge_tuner.cli.output import print_json, print_table, say, tell
from edge_tuner.cli.plan_checks import (
    as_options,
    raise_if_blocked,
    require_fit,
    warn_if_tight,
    warn_of_services,
    warnings_of,
)
from edge_tuner.cli.typed_setup import build_setup, project_file
from edge_tuner.deploy.description.shipment import ExportOptions
from edge_tuner.planning.planner import class_result
from edge_tuner.planning.power_modes import title_with_mode
from edge_tuner.planning.sharing.cores import core_sharing
from edge_tuner.planning.sharing.pools import SharedPool
from edge_tuner.schema.errors import BadInputError, suggest
from edge_tuner.schema.plan.plan import Plan, StagePlan
from edge_tuner.schema.units import count_of, format_token_rate
from edge_tuner.sizing.explanations import assumptions_sentence, tight_sentence, usage

_STAGE_KEYS = (
    "dtype",
    "max_num_seqs",
    "max_model_len",
    "max_num_batched_tokens",
    "enforce_eager",
    "weights_bytes",
    "gpu_weights_bytes",
    "kv_cache_memory_bytes",
    "checkpoints",
    "checkpoint_bytes",
    "gpu_memory_utilization",
    "gpu_layers",
    "cpu_expert_layers",
    "cpus",
)


def plan(
    options: PlanOptions,
    save: Annotated[
        Path | None, typer.Option(metavar="PROJECT", help="Also save these settings as a project.")
    ] = None,
    workload: Annotated[
        str | None,
        typer.Option(metavar="NAME|FILE|FOLDER", help="With --save: the workload that the project keeps."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Say whether a model fits, or several together, and with what settings."""
    if workload is not None and not save:
        raise BadInputError("Here --workload only names what a saved project keeps. Add --save.")
    load = None if workload is None else LoadOptions(workload=workload)
    setup = build_setup(options, load, saving=save is not None, allow_off=True)
    if save:
        save_project(setup, save, project_file(options))
        tell(f"Saved {save}")
    if as_json:
        print_json(plan_json(setup))
    elif isinstance(setup, ServicesSetup):
        _print_services(setup)
    else:
        _print_plan(setup)
        _print_warnings(setup)
    require_fit(setup)


def export(
    options: PlanOptions,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="PATH", help="A file, or a folder.")],
    format_name: Annotated[
        str | None,
        typer.Option(
            "--format",
            metavar="|".join(EXPORTS),
            help="What to write. The default is native, or folder for several services.",
        ),
    ] = None,
    gateway_image: Annotated[
        str, typer.Option(metavar="IMAGE", help="Run the gateway, from this image of Edge Tuner.")
    ] = "",
    lan: Annotated[
        bool, typer.Option("--lan", help="Serve other machines too. They need a key, which you make.")
    ] = False,
    lan_wyoming: Annotated[
        bool, typer.Option("--lan-wyoming", help="Open the Wyoming ports to other machines, with no key.")
    ] = False,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Write the file that each engine starts from, or a folder to deploy."""
    if format_name is not None and format_name not in EXPORTS:
        raise BadInputError(f"There is no format {format_name!r}. {suggest(format_name, EXPORTS)}")
    setup = build_setup(options, allow_off=True)
    format_name = format_name or usual_format(setup)
    chosen = EXPORTS[format_name]
    export_options = ExportOptions(gateway_image=gateway_image, lan=lan, lan_wyoming=lan_wyoming)
    _require_taken_options(format_name, export_options)
    for service in setup.services.values() if chosen.starts_engines else ():
        if any(consent.topic in ("images", "flags") for consent in service.missing_consents):
            raise_if_blocked(consent_blocker(service))
    raise_if_blocked(chosen.blocker(setup))
    may_write = setup.fits or force or not chosen.writes_engine_files
    exported = chosen.write(setup, output, export_options) if may_write else Exported([], ())
    paths = exported.paths
    if as_json:
        print_json({"files": [str(path) for path in paths], **plan_json(setup)})
    elif paths:
        say(export_summary(chosen, setup, output, exported))
        if chosen.writes_engine_files and isinstance(setup, ServicesSetup):
            warn_of_services(setup)
        elif chosen.writes_engine_files and isinstance(setup, Setup):
            warn_if_tight(setup.plan)
            _print_warnings(setup)
    if not paths:
        require_fit(setup, can_force=True)


def _require_taken_options(format_name: str, options: ExportOptions) -> None:
    for field in options.__struct_fields__:
        if getattr(options, field) and field not in EXPORTS[format_name].options:
            takers = " and ".join(name for name, other in EXPORTS.items() if field in other.options)
            flag = "--" + field.replace("_", "-")
            raise BadInputError(f"{flag} has no effect on the format {format_name}. It is for {takers}.")


def _print_warnings(setup: Setup) -> None:
    for warning in warnings_of(setup):
        tell(f"Warning: {warning}")


def plan_json(setup: AnySetup) -> dict[str, object]:
    return _services_json(setup) if isinstance(setup, ServicesSetup) else _one_model_json(setup)


def _services_json(setup: ServicesSetup) -> dict[str, object]:
    """The figures at the top are those of the fullest memory. `pools` has those of each."""
    pools = [_pool_json(pool) for pool in setup.pools]
    return {
        "hardware_class": setup.device.hardware_class,
        "power_mode": setup.device.power_mode or None,
        **(_pool_json(setup.pools[0]) if pools else {}),
        "fits": setup.fits,
        "tight": setup.tight,
        "certain": all(pool.is_certain for pool in setup.pools) if setup.fits else setup.pools[0].is_certain,
        "verdict": services_verdict(setup).text,
        "warnings": services_warnings(setup),
        "remedies": services_remedies(setup),
        "pipeline": setup.project.pipeline,
        "core_sharing": core_sharing(setup.project).value,
        "pools": pools,
        "services": {name: _one_model_json(service) for name, service in setup.services.items()},
    }


def _pool_json(pool: SharedPool) -> dict[str, object]:
    return {"memory": pool.pool.name, **_memory_json(pool), "held_bytes": pool.held_bytes}


def _memory_json(account: Plan | SharedPool) -> dict[str, object]:
    return {
        "shortfall_bytes": account.shortfall_bytes,
        "predicted_bytes": account.predicted_bytes,
        "usable_bytes": account.room_bytes,
        "set_aside_bytes": account.set_aside_bytes,
        "left_bytes": account.tightness.left_bytes if account.tightness else None,
        "limit": account.limit,
        "certain": account.is_certain,
        "assumptions": account.assumptions,
    }


def _one_model_json(setup: Setup) -> dict[str, object]:
    derived = setup.plan
    status = read_calibration_status(setup)
    one_user = one_user_tokens_per_s(setup, status)
    return {
        "hardware_class": setup.hardware_class,
        "power_mode": derived.device.power_mode or None,
        "engine": setup.engine_name,
        "fits": derived.fits,
        "tight": derived.tight,
        "verdict": verdict(setup).text,
        **_memory_json(derived),
        "runtime_basis": derived.runtime_basis,
        "cache_basis": derived.cache_basis,
        "speed_basis": status.basis,
        "one_user_tokens_per_s": one_user and one_user.likely,
        "ranges": {"one_user_tokens_per_s": one_user and one_user.ends},
        "warnings": warnings_of(setup),
        "remedies": derived.remedies,
        "engines": [
            {
                "predicted_bytes": engine.footprint.total_bytes,
                "kv_tokens": engine.kv_tokens,
                "gpu": engine.gpu,
                "stages": list(map(_stage_json, engine.stages)),
            }
            for engine in derived.engines
        ],
        "class_rules": class_result(setup.inputs).to_json(),
    }


def _stage_json(stage: StagePlan) -> dict[str, object]:
    return {key: getattr(stage, key) for key in _STAGE_KEYS} | {"kv_dtype": stage.kv_dtype or stage.dtype}


def _print_services(setup: ServicesSetup) -> None:
    order = f", as the pipeline {', '.join(setup.project.pipeline)}" if setup.project.pipeline else ""
    services = count_of(len(setup.services), "service")
    say(f"{services} on {title_with_mode(setup.device)} ({setup.device.hardware_class}){order}")
    say(f"{services_verdict(setup).text}.")
    for pool in setup.pools:
        say(f"{'Predicted' if pool.fits else 'Needed'}: {usage(pool)}.")
        if pool.fits:
            for sentence in filter(None, (tight_sentence(pool), assumptions_sentence(pool))):
                say(sentence)
    if remedies := services_headroom_remedies(setup):
        say(f"Any one of these keeps to the headroom:{as_options(remedies)}")
    say("")
    print_table(share_rows(setup), ("Share", "Value", "Why"))
    for name in setup.shares:
        service = setup.services[name]
        simulated = ", which a run would simulate" if service.simulated else ""
        say(f"\n{name}: {service.plan.model.name}, {_engines_in_words(service)}{simulated}")
        _print_speed(service)
        _print_engines(service)
    for warning in services_warnings(setup):
        tell(f"Warning: {warning}")


def _engines_in_words(setup: Setup) -> str:
    return count_of(len(setup.plan.engines), f"{setup.kind.label} engine")


def _print_plan(setup: Setup) -> None:
    derived = setup.plan
    engines = _engines_in_words(setup)
    say(f"{derived.model.name} on {title_with_mode(derived.device)} ({setup.hardware_class}), {engines}")
    if setup.simulated:
        say("A run would use the simulated engine.")
    say(f"{verdict(setup).text}. {'Predicted' if derived.fits else 'Needed'}: {usage(derived)}.")
    if derived.fits:  # For a plan that does not, the error says these things.
        for sentence in filter(None, (tight_sentence(derived), assumptions_sentence(derived))):
            say(sentence)
    if derived.headroom_remedies:
        say(f"Any one of these keeps to the headroom:{as_options(derived.headroom_remedies)}")
    if measured := measured_message(setup):
        say(measured)
    _print_speed(setup)
    _print_engines(setup)


def _print_speed(setup: Setup) -> None:
    status = read_calibration_status(setup)
    if one_user := one_user_tokens_per_s(setup, status):
        say(f"One user alone gets about {format_with_range(one_user, format_token_rate)}. {status}")
        say(range_meaning(status, [status.spread(setup.plan)]))


def _print_engines(setup: Setup) -> None:
    derived = setup.plan
    remark = " (the class rules' column applies)" if derived.rules == "class" else ""
    for engine in derived.engines:
        say(f"\nEngine {engine.index}{remark}")
        # A later engine shows only what differs from the first.
        already_shown = override_rows(derived.engines[0]) if engine.index else []
        rows = [row for row in override_rows(engine) if row not in already_shown]
        if rows and has_class_rules(setup):
            print_table(rows, ("Setting", "Class rules", "Fitted", "Why"))
        elif rows:
            print_table([(name, value, why) for name, _, value, why in rows], ("Setting", "Value", "Why"))
