"""Keeps tests away from the settings, runs, engines and models of the user who runs them."""

from edge_tuner.hardware.stated import CORE_VARIABLE, RAM_VARIABLE
from edge_tuner.schema.plan.disturbance import BUSY_VARIABLE

# Simulated engines are then quick, and equally so on any machine, and no prediction stops to measure.
RAM_GB_S = 64.0
CORE_GFLOPS = 480.0


def isolate_from_user(monkeypatch, folder, ollama_models):
    """Gives the app a home inside `folder`, and no engine. `ollama_models` is an empty folder."""
    missing = str(folder / "missing")
    monkeypatch.setenv("EDGE_TUNER_HOME", str(folder / "home"))
    for program in ("VLLM", "LLAMACPP", "OLLAMA", "PIPER", "FASTER_WHISPER", "DOCKER", "SSH"):
        monkeypatch.setenv(f"EDGE_TUNER_{program}", missing)
    monkeypatch.setenv("EDGE_TUNER_SEARCH", missing)
    monkeypatch.setenv("OLLAMA_MODELS", str(ollama_models))
    monkeypatch.setenv(BUSY_VARIABLE, "2")  # which no load reaches
    monkeypatch.setenv(RAM_VARIABLE, str(RAM_GB_S))
    monkeypatch.setenv(CORE_VARIABLE, str(CORE_GFLOPS))
    for variable in ("EDGE_TUNER_COMMAND", "EDGE_TUNER_VLLM_OMNI"):
        monkeypatch.delenv(variable, raising=False)
