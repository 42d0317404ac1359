"""Scores rough predictions on the published rows that were held out of the fit. It needs ../shared.

Usage: python -m benchmarks.published [--rows]

Each row is planned and predicted as `edge-tuner predict` does it. LLMFIT may name llmfit's program
(`pip install llmfit`), which is then given the same peak bandwidth and asked for its decoding speed.
"""

import json
import os
import subprocess
import sys
from pathlib import Path
from statistics import median
from typing import NamedTuple

from msgspec.structs import replace

from benchmarks.bench import scratch_home
from benchmarks.published.rows import Row, own_rows, shared_rows
from benchmarks.published.setups import OUTPUT_TOKENS, SHORT_PROMPT_TOKENS, setup_of, shapes
from edge_tuner.app.runs.workloads import workload_of
from edge_tuner.schema.plan.rates import Spread
from edge_tuner.schema.project.load import Load
from edge_tuner.search.prediction.prediction import predict
from edge_tuner.simulation.rough.ranges import rough_spread
from edge_tuner.simulation.rough.steps import stage_processors

TARGETS = {"Decoding, median": 1.2, "Decoding, worst": 2.2, "Prompts, median": 1.5}
# llmfit's nearest names for the quantizations that it lacks.
_LLMFIT_QUANTIZATIONS = {
    **dict.fromkeys(("W4A16", "NVFP4", "4-bit"), "Q4_0"),
    "BF16": "F16",
    "Q5_0": "Q5_K_M",
    "UD-Q3_K_S": "Q3_K_M",
    "UD-Q4_K_XL": "Q4_K_M",
    "UD-Q5_K_XL": "Q5_K_M",
    "UD-Q8_K_XL": "Q8_0",
}


class Score(NamedTuple):
    """Predicted over published speeds. 0 stands for a speed that was not published, or not predicted."""

    row: Row
    decoding: float
    prompt: float
    llmfit: float
    spread: Spread


def one_request(setup, input_tokens):
    load = Load(concurrency=1, requests=1, warmup=0, input_tokens=input_tokens, output_tokens=OUTPUT_TOKENS)
    load = replace(load, stall_s=3600, drain_s=3600)  # A small board takes minutes over a long prompt.
    return predict(replace(setup.project, workload=load), setup.plan, workload_of(setup, load))


def score_of(row, folder):
    setup = setup_of(row)
    decode_tok_s = 1000 / one_request(setup, row.context_tokens or SHORT_PROMPT_TOKENS).tpot_ms.p50
    prompt = 0
    if row.prompt_tok_s:
        prompt = (
            1000 * row.prompt_tokens / one_request(setup, row.prompt_tokens).ttfb_ms.p50 / row.prompt_tok_s
        )
    peer = llmfit_tok_s(row, setup.plan, folder) if "LLMFIT" in os.environ else 0
    return Score(
        row, decode_tok_s / row.decode_tok_s, prompt, peer / row.decode_tok_s, rough_spread(setup.plan)
    )


def llmfit_tok_s(row, plan, folder):
    """A CPU is described as a GPU with unified memory, since only there does llmfit go by the bandwidth."""
    main, cores = stage_processors(plan, plan.engines[0], 0)
    hardware = {
        "total_ram_gb": 256,
        "unified_memory": True,
        "gpu_memory_bandwidth_gbps": main.bytes_per_s / 1e9,
        "ddr_bandwidth_gbps": cores.bytes_per_s / 1e9,
    }
    profile = Path(folder, "device.json")
    profile.write_text(json.dumps({"schema_version": 1, "name": "device", "hardware": hardware}))
    quantization = _LLMFIT_QUANTIZATIONS.get(row.quantization, row.quantization)
    asked = [shapes()[row.model].hub_id, "--context", str(row.context_tokens or 512), "--quant", quantization]
    command = [os.environ["LLMFIT"], "--no-dashboard", "--profile", profile, "plan", *asked, "--json"]
    ended = subprocess.run(command, capture_output=True, text=True, check=False)
    return 0 if ended.returncode else json.loads(ended.stdout)["current"]["estimated_tps"] or 0


def times_off(ratios):
    return [max(ratio, 1 / ratio) for ratio in ratios if ratio]


def print_line(name, ratios):
    if errors := times_off(ratios):
        print(f"| {name} | {len(errors)} | {median(errors):.2f} | {max(errors):.2f} |")


def print_coverage(name, pairs):
    inside = [max(ratio, 1 / ratio) <= factor for ratio, factor in pairs if ratio]
    print(f"{name}: {sum(inside)} of {len(inside)} are within the range")


def main():
    with scratch_home() as folder:
        scores = [score_of(row, folder) for row in own_rows() + shared_rows() if row.is_held_out]
    for row, *ratios, _ in scores if "--rows" in sys.argv else ():
        names = row.device, row.power_mode, row.backend, row.engine, row.model, row.quantization
        print(*names, *(f"{ratio:.2f}" for ratio in ratios), sep="\t")
    shared = [score for score in scores if score.row.source == "shared"]
    both = [score for score in scores if score.llmfit]
    print("| Held-out speeds | Rows | Median, times off | Worst |\n| --- | ---: | ---: | ---: |")
    print_line("Decoding", (score.decoding for score in scores))
    print_line("Decoding, rows of ../shared", (score.decoding for score in shared))
    print_line("Decoding, rows that llmfit answers", (score.decoding for score in both))
    print_line("llmfit on those", (score.llmfit for score in both))
    print_line("Prompts", (score.prompt for score in scores))
    print_line("Prompts, rows of ../shared", (score.prompt for score in shared))
    print_coverage("Decoding", ((score.decoding, score.spread.decoding) for score in scores))
    print_coverage("Prompts", ((score.prompt, score.spread.prompt) for score in scores))
    decoding = times_off(score.decoding for score in scores)
    figures = median(decoding), max(decoding), median(times_off(score.prompt for score in scores))
    met = [figure <= target for figure, target in zip(figures, TARGETS.values(), strict=True)]
    for (name, target), is_met in zip(TARGETS.items(), met, strict=True):
        print(f"{name}, target {target}: {'met' if is_met else 'MISSED'}")
    return all(met)


if __name__ == "__main__":
    sys.exit(not main())
