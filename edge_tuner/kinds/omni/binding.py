"""Keeps each stage of vLLM-Omni on its own cores where the stages compute on a GPU.

vLLM's own variable for this is read only by its CPU back end. But vLLM-Omni starts each stage as a new
interpreter, with the stage's `env` set. When torch is imported, its OpenMP library binds the main thread
to the first of `OMP_PLACES`, and every thread that is started later inherits that.
"""

from edge_tuner.schema.plan.plan import Plan, StagePlan

PLACING_VARIABLES = ("OMP_PLACES", "OMP_PROC_BIND")
BINDING_VARIABLES = (*PLACING_VARIABLES, "OMP_NUM_THREADS")


def gpu_stage_environment(plan: Plan, stage: StagePlan) -> dict[str, str]:
    """Returns the variables that bind a GPU stage's threads, or none where the plan gives it no cores."""
    if not (plan.device.cuda and stage.cpus):
        return {}
    # One place holds all the cores. With a place for each, every inherited thread would be on the first.
    place = "{" + ",".join(map(str, stage.cpus)) + "}"
    # torch would start a thread for each core of the machine. vLLM serves with one, and warns of more.
    return {"OMP_PLACES": place, "OMP_PROC_BIND": "true", "OMP_NUM_THREADS": "1"}
