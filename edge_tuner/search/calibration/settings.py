"""The settings for which a calibration holds."""

from edge_tuner.schema.plan.plan import Plan


def cost_settings(plan: Plan) -> dict[str, str]:
    """Returns the settings of a plan that change what a step costs, by their names in a sentence."""
    stage = plan.first_stage
    settings = {
        "precision": stage.dtype,
        "KV precision": stage.kv_dtype,
        "mode": "eager" if stage.enforce_eager else "graph",
        "GPU back end": "" if plan.device.gpu_backend == "cuda" else plan.device.gpu_backend,
        "count of GPU layers": str(stage.gpu_layers or ""),
        "count of layers with experts on the CPU": str(stage.cpu_expert_layers or ""),
        "list of extra flags": " ".join(plan.users_flags),
        **{key.replace("_", " "): str(value) for key, value in stage.engine_settings.items()},
    }
    return {name: value for name, value in settings.items() if value}
