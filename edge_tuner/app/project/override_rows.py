"""An engine's derived settings, as the Plan page and `plan` show them."""

from msgspec.structs import astuple, replace

from edge_tuner.schema.plan.plan import EnginePlan, Override
from edge_tuner.schema.units import name_cpus, parse_cpus


def override_rows(engine: EnginePlan) -> list[tuple[str, ...]]:
    """Returns each setting with its class value, its fitted value and the reason."""
    return [astuple(_with_cpus_named(override)) for override in engine.overrides]


def _with_cpus_named(override: Override) -> Override:
    """A plan stores a bare list of CPUs, which would read as their count."""
    if not override.setting.endswith("CPUs"):
        return override
    return replace(
        override, class_value=_named(override.class_value), fitted_value=_named(override.fitted_value)
    )


def _named(cpus: str) -> str:
    return name_cpus(parse_cpus(cpus)) if cpus[:1].isdigit() else cpus
