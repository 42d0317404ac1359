"""Compares the planned cache with llama.cpp's own figure, across architectures. It must be within 3%.

Usage: python -m benchmarks.caches FOLDER, with the folder that scripts/setup-engines prints.
LLMFIT may name llmfit's program (`pip install llmfit`), whose estimate is then shown too.
The first table has the cache geometries of public models. The second has every architecture of Edge
Tuner's table that this llama.cpp knows, each in a random shape.
"""

import json
import os
import random
import re
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from benchmarks.architectures import MODELS, random_header
from benchmarks.bench import judge, scratch_home
from benchmarks.standin import UnknownArchitectureError, write_standin
from edge_tuner.app.project.edits import edited
from edge_tuner.app.project.setup import set_up
from edge_tuner.app.project.sources import ResolvedProject, read_host
from edge_tuner.machine.local import LOCAL
from edge_tuner.models.gguf.architectures import ARCHITECTURES
from edge_tuner.models.resolve import resolve_model
from edge_tuner.schema.plan.device import DeviceProfile
from edge_tuner.schema.project.project import Project
from edge_tuner.schema.units import GIB, MIB

SHOWN = {"max_num_seqs": 1, "max_model_len_stage0": 32_768}
SETTINGS = [
    SHOWN,
    {"max_num_seqs": 1, "max_model_len_stage0": 300},
    {"max_num_seqs": 2, "max_model_len_stage0": 2048},
    {"max_num_seqs": 3, "max_model_len_stage0": 5000, "kv_dtype": "q8_0"},
    {"max_num_seqs": 8, "max_model_len_stage0": 16_384, "max_num_batched_tokens": 128, "kv_dtype": "q4_0"},
    {"max_num_seqs": 4, "max_model_len_stage0": 12_000, "max_num_batched_tokens": 3000},
    {"max_num_seqs": 2, "max_model_len_stage0": 8192, "extra_flags": "--swa-full --flash-attn off"},
]
_DEVICE = DeviceProfile(arch="x86_64", n_logical=4, n_physical=4, ram_total_bytes=1024 * GIB)
_MOST_REPEATS = 50
_SIZING_FLAGS = "--parallel --ctx-size --batch-size --ubatch-size --cache-type-k --cache-type-v"


class Comparison(NamedTuple):
    planned_mib: float
    engine_mib: float

    @property
    def error_percent(self):
        return 100 * (self.planned_mib / self.engine_mib - 1)


def compare(path, fit_params, settings):
    """Plans the file, and asks llama.cpp what it allocates for the plan's own launch line."""
    project = edited(Project(), _DEVICE.hardware_class, **settings)
    setup = set_up(project, read_host(LOCAL, _DEVICE), ResolvedProject(None, resolve_model(str(path)), True))
    line = setup.spec(0).arguments
    flags = [word for flag in _SIZING_FLAGS.split() if flag in line for word in line[line.index(flag) :][:2]]
    command = [fit_params, "-m", path, *flags, *setup.plan.extra_flags, "-fitp", "on", "-v"]
    for _ in range(_MOST_REPEATS):  # it may exit before its log is written
        log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
        if "sched_reserve" in log:
            sizes = re.findall(r"llama_(?:kv_cache|memory_recurrent): size = *([\d.]+) MiB", log)
            return Comparison(setup.plan.first_stage.kv_cache_memory_bytes / MIB, sum(map(float, sizes)))
    raise RuntimeError(f"llama.cpp did not log its caches:\n{log[-1500:]}")


def llmfit_mib(hub_id):
    """Returns None where llmfit is not here, or does not have the model."""
    if not (hub_id and "LLMFIT" in os.environ):
        return None
    length = str(SHOWN["max_model_len_stage0"])
    command = [os.environ["LLMFIT"], "--no-dashboard", "plan", hub_id, "--context", length, "--json"]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode or json.loads(done.stdout)["model_name"].lower() != hub_id.lower():
        return None
    estimates = json.loads(done.stdout)["kv_alternatives"]
    return 1024 * next(estimate["kv_cache_gb"] for estimate in estimates if estimate["kv_quant"] == "fp16")


def public_models(path, fit_params):
    """Gives each model's largest error."""
    print("| Model | Architecture | llama.cpp MiB | Edge Tuner MiB | llmfit MiB | Largest error |")
    for name, model in MODELS.items():
        write_standin(path, model.header, fit_params)
        compared = [compare(path, fit_params, settings) for settings in SETTINGS]
        error = max((comparison.error_percent for comparison in compared), key=abs)
        sizes = compared[0].engine_mib, compared[0].planned_mib, llmfit_mib(model.hub_id)
        cells = ["" if size is None else f"{size:,.0f}" for size in sizes]
        print("|", " | ".join((name, model.header["architecture"], *cells)), f"| {error:+.2f}% |", flush=True)
        yield error


def random_shapes(path, fit_params, seed):
    """Gives each architecture's largest error."""
    print("| Architecture | Largest error |")
    for architecture, family in sorted(ARCHITECTURES.items()):
        generator = random.Random(f"{seed} {architecture}")
        try:
            write_standin(path, random_header(architecture, family, generator), fit_params)
        except UnknownArchitectureError:
            print(f"| {architecture} | only Ollama has this name |")
            continue
        compared = [compare(path, fit_params, settings) for settings in generator.sample(SETTINGS, 3)]
        error = max((comparison.error_percent for comparison in compared), key=abs)
        print(f"| {architecture} | {error:+.2f}% |", flush=True)
        yield error


def main(engines, seed=0):
    fit_params = engines / "llama.cpp/bin/llama-fit-params"
    with scratch_home() as home:
        path = Path(home, "standin.gguf")
        errors = [*public_models(path, fit_params), *random_shapes(path, fit_params, seed)]
    return judge(f"Largest error of {len(errors)} models", max(errors, key=abs), 3, "%")


if __name__ == "__main__":
    sys.exit(not main(Path(sys.argv[1]).absolute()))
