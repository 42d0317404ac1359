"""Exports a Kustomize folder, and reads its objects."""

import re
import subprocess

import yaml

from tests.support.processes import cli
from tests.support.services import ASSISTANT, CHAT_GGUF

ORIN = ("--device", "jetson-orin-nano-8gb")
CHAT = ("--model", CHAT_GGUF)
VOICE_ASSISTANT = (
    *(f"--service={name}={model}" for name, model in ASSISTANT.items()),
    *("--pipeline", ",".join(ASSISTANT)),
)


def export(folder, *options):
    cli("export", *options, "--format", "kubernetes", "-o", folder)
    return folder


def build(folder, engines):
    """Returns the objects that Kustomize makes of a folder."""
    done = subprocess.run(
        [engines / "kubernetes/bin/kustomize", "build", folder], capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")
    return list(yaml.safe_load_all(done.stdout))


def only(objects, kind):
    (found,) = [entry for entry in objects if entry["kind"] == kind]
    return found


def pod_of(objects):
    return only(objects, "DaemonSet")["spec"]["template"]["spec"]


def containers_of(spec):
    """Returns a pod's containers by their names, in the order in which they start."""
    return {entry["name"]: entry for entry in spec.get("initContainers", []) + spec["containers"]}


def expand(text, variables):
    """Expands `$(NAME)` as Kubernetes does: `$$` is a dollar, and an unknown name stays as it is."""
    return re.sub(
        r"\$\$|\$\(([^)]*)\)",
        lambda found: "$" if found[1] is None else variables.get(found[1], found[0]),
        text,
    )
