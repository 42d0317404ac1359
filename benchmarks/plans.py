"""Launches varied plans on real engines. Each that fits must start, serve, and use the predicted memory.

Usage: python -m benchmarks.plans FOLDER, with the folder that scripts/setup-engines prints.
Every plan is made with an empty store of measurements, and every sequence gets a full-length request at once.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

from benchmarks.bench import EDGE_TUNER, judge, scratch_home
from edge_tuner.schema.units import MIB

REPLY_TOKENS = 8
VLLM, Q8, F16 = "smollm2-135m-instruct", "smollm2-q8_0.gguf", "smollm2-f16.gguf"
# Model, engines, sequences, length, other settings.
PLANS = [
    (VLLM, 1, 1, 16, "dtype=float32"),
    (VLLM, 1, 2, 2048, "dtype=float32"),
    (VLLM, 1, 8, 500, "dtype=float32 max_num_batched_tokens=256"),
    (VLLM, 1, 1, 8192, "dtype=float32"),
    (VLLM, 1, 2, 512, "dtype=bfloat16 prefix_cache_bytes=512M"),
    (VLLM, 1, 1, 256, "dtype=float16"),
    (VLLM, 2, 2, 1024, "dtype=float32"),
    (Q8, 1, 1, 16, ""),
    (Q8, 1, 2, 2048, ""),
    (Q8, 1, 8, 300, "max_num_batched_tokens=128"),
    (Q8, 1, 2, 1024, "kv_dtype=q8_0"),
    (Q8, 2, 2, 512, ""),
    (F16, 1, 1, 4096, "max_num_batched_tokens=1024"),
    (F16, 2, 1, 256, "kv_dtype=q4_0"),
]


def command(*arguments):
    done = subprocess.run([*EDGE_TUNER, *map(str, arguments), "--json"], capture_output=True, text=True)
    if done.returncode:
        print(done.stderr, file=sys.stderr)
    return json.loads(done.stdout or "{}")


def launch(folder, model, engines, sequences, length, other):
    """The error of the prediction in percent, or infinity if the plan did not serve."""
    settings = [f"max_num_seqs={sequences}", f"max_model_len_stage0={length}", *other.split()]
    settings += ["api=completions", "stall_s=900", "drain_s=900"]
    options = ["--model", model if model == VLLM else folder / model, "--engines", engines]
    options += [word for setting in settings for word in ("--set", setting)]
    plan, count = command("plan", *options), engines * sequences
    assert (plan["fits"], plan["runtime_basis"]) == (True, "measured"), plan
    load = (
        "--requests",
        count,
        "--concurrency",
        count,
        "--input-tokens",
        length - REPLY_TOKENS,
        "--output-tokens",
        REPLY_TOKENS,
    )
    run = command("run", *options, *load)
    served = run.get("output_tokens") == count * REPLY_TOKENS and not (run["simulated"] or run["reshaping"])
    predicted, measured = plan["predicted_bytes"], run.get("peak_memory_bytes") or 0
    error = 100 * (measured / predicted - 1) if served else float("inf")
    cells = (
        plan["engine"],
        model.removeprefix("smollm2-"),
        engines,
        sequences,
        length,
        other,
        f"{predicted / MIB:,.0f}",
        f"{measured / MIB:,.0f}",
    )
    print("|", " | ".join(map(str, cells)), f"| {error:+.1f}% |", flush=True)
    return error


def main(folder):
    os.environ["EDGE_TUNER_VLLM"] = str(folder / "vllm/bin/vllm")
    os.environ["EDGE_TUNER_LLAMACPP"] = str(folder / "llama.cpp/bin/llama-server")
    print("| Engine | Model | Engines | Users | Length | Settings | Predicted MiB | Measured MiB | Error |")
    errors = []
    with scratch_home() as home:
        for plan in PLANS:
            Path(home, "memory.yaml").unlink(missing_ok=True)
            errors.append(launch(folder, *plan))
    return judge("Largest error", max(errors, key=abs), 10, "%")


if __name__ == "__main__":
    sys.exit(not main(Path(sys.argv[1]).absolute()))
