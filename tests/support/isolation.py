"""Keeps tests away from the settings, runs, engines and models of the user who runs them."""

from edge_tuner.schema.plan.disturbance import BUSY_VARIABLE


def isolate_from_user(monkeypatch, folder, ollama_models):
    """Gives the app a home inside `folder`, and no engine. `ollama_models` is an empty folder."""
    missing = str(folder / "missing")
    monkeypatch.setenv("EDGE_TUNER_HOME", str(folder / "home"))
    for program in ("VLLM", "LLAMACPP", "OLLAMA", "PIPER", "FASTER_WHISPER", "DOCKER", "SSH"):
        monkeypatch.setenv(f"EDGE_TUNER_{program}", missing)
    monkeypatch.setenv("EDGE_TUNER_SEARCH", missing)
    monkeypatch.setenv("OLLAMA_MODELS", str(ollama_models))
    monkeypatch.setenv(BUSY_VARIABLE, "2")  # which no load reaches
    for variable in ("EDGE_TUNER_COMMAND", "EDGE_TUNER_VLLM_OMNI"):
        monkeypatch.delenv(variable, raising=False)
