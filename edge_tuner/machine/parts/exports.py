"""The parts of an export that depend on the disk and the PATH of the machine that it is for."""

import os
import shutil
from pathlib import Path

from edge_tuner.deploy.native import native_files
from edge_tuner.models.content import fingerprint, weights_files
from edge_tuner.models.hub.repository import current_revision
from edge_tuner.schema.plan.model import ModelProfile
from edge_tuner.schema.plan.plan import LaunchSpec, Plan
from edge_tuner.schema.run.audio import Recording
from edge_tuner.workloads.recordings.spoken import cached_speech


class Exports:
    def native_files(self, plan: Plan, specs: tuple[LaunchSpec, ...], names: list[str]) -> list[str]:
        """Returns the text of each engine's file. A container's mounts follow the machine's own links."""
        return native_files(plan, specs, names)

    def revision(self, model: ModelProfile, *, ask_hub: bool) -> str:
        """Returns the commit of the model that a run on the machine would use. It may be empty."""
        return current_revision(model, ask_hub=ask_hub)

    def weights_fingerprint(self, model: ModelProfile) -> str:
        """Returns nothing if the model's weights are not on the machine."""
        return fingerprint(weights_files(model))

    def spoken(self, texts: list[str]) -> dict[str, Recording]:
        """Returns a recording of each of the texts that a voice has spoken for a run on the machine."""
        return {text: recording for text in texts if (recording := cached_speech(text))}

    def folder_to_add_to_path(self, name: str, program: str) -> str:
        """Returns the program's folder, or nothing if the PATH already finds that program by this name."""
        on_path = shutil.which(name)
        is_found = on_path and Path(on_path).resolve() == Path(program).resolve()
        return "" if is_found else str(Path(program).parent)

    def own_command(self) -> str:
        """Returns what starts Edge Tuner in a shell on the machine."""
        return os.environ.get("EDGE_TUNER_COMMAND", "edge-tuner")
