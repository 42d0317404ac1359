"""The same load, from Edge Tuner and from its peers. Each gives its cost and what it reported."""

import json
import os
import tempfile
from pathlib import Path
from typing import NamedTuple

from benchmarks.bench import EDGE_TUNER, Cost, cost_of

TOKENIZER = "HuggingFaceTB/SmolLM2-135M-Instruct"


class Load(NamedTuple):
    model: str
    requests: int
    output_tokens: int
    rate: float = 0
    concurrency: int = 0  # instead of a rate
    even: bool = False  # arrivals, which are otherwise Poisson
    seed: int = 0


class Reported(NamedTuple):
    cost: Cost
    completed: int
    ttfb_p50: float
    ttfb_p99: float
    tokens_per_s: float


def edge_tuner(url, load):
    pace = f"--concurrency {load.concurrency}" if load.concurrency else f"--rate {load.rate}"
    options = (
        f"run --endpoint {url} --set api=completions --requests {load.requests} --input-tokens 128 --json "
        f"--output-tokens {load.output_tokens} {pace} --arrival {'constant' if load.even else 'poisson'}"
    )
    cost = cost_of([*EDGE_TUNER, *options.split()])
    result = json.loads(cost.output)
    ttfb = result["ttfb_ms"]
    return Reported(
        cost, result["requests"]["completed"], ttfb["p50"], ttfb["p99"], result["output_tokens_per_s"]
    )


def vllm_bench(url, load):
    """On completions, since on chat it stops its clock at a chunk that only names the role."""
    pace = f"--max-concurrency {load.concurrency}" if load.concurrency else f"--request-rate {load.rate}"
    options = (
        f"bench serve --backend openai --base-url {url} --model {load.model} --tokenizer {TOKENIZER} "
        f"--dataset-name random --random-input-len 128 --random-output-len {load.output_tokens} --ignore-eos "
        f"--num-prompts {load.requests} {pace} --burstiness {'inf' if load.even else 1} --seed {load.seed} "
        "--save-result --result-filename peer.json --disable-tqdm"
    )
    with tempfile.TemporaryDirectory() as folder:
        cost = cost_of([os.environ["EDGE_TUNER_VLLM"], *options.split()], folder)
        result = json.loads(Path(folder, "peer.json").read_text())
    if load.even:  # it starts its clock one gap before its first request, and Edge Tuner at that request
        result["output_throughput"] *= result["duration"] / (result["duration"] - 1 / load.rate)
    return Reported(
        cost, *map(result.get, ("completed", "median_ttft_ms", "p99_ttft_ms", "output_throughput"))
    )


def aiperf(url, load):
    options = (
        f"profile --url {url} --model {load.model} --tokenizer {TOKENIZER} --endpoint-type completions "
        f"--streaming --isl 128 --osl {load.output_tokens} --request-rate {load.rate} "
        f"--request-count {load.requests} --ui-type none "
        "--no-gpu-telemetry --no-server-metrics --artifact-dir ."
    )
    with tempfile.TemporaryDirectory() as folder:
        cost = cost_of([os.environ["AIPERF"], *options.split()], folder)
        result = json.loads(Path(folder, "profile_export_aiperf.json").read_text())
    ttfb, count = result["time_to_first_token"], result["request_count"]["avg"]
    return Reported(cost, count, ttfb["p50"], ttfb["p99"], result["output_token_throughput"]["avg"])
