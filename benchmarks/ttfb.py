"""Reported TTFB against the truth, beside `vllm bench serve` where EDGE_TUNER_VLLM names vLLM."""

import json
import os
import subprocess
import sys
from pathlib import Path
from statistics import median
from urllib.request import urlopen

from benchmarks.bench import EDGE_TUNER, judge, scratch_home

RATE, REQUESTS, TOKENS = "100", "2000", "64"


def edge_tuner(url, _folder):
    load = ["--rate", RATE, "--requests", REQUESTS, "--output-tokens", TOKENS]
    result = json.loads(
        subprocess.check_output(
            [*EDGE_TUNER, "run", "--endpoint", url, *load, "--json"], stderr=subprocess.DEVNULL
        )
    )
    assert result["requests"]["completed"] == int(REQUESTS), result
    return result["ttfb_ms"]["p50"]


def vllm_bench(url, folder):
    options = (
        f"bench serve --backend openai-chat --endpoint /v1/chat/completions --base-url {url} --model timed "
        "--tokenizer HuggingFaceTB/SmolLM2-135M-Instruct --dataset-name random --random-input-len 128 "
        f"--random-output-len {TOKENS} --request-rate {RATE} --num-prompts {REQUESTS} "
        "--save-result --result-filename peer.json"
    )
    subprocess.run(
        [os.environ["EDGE_TUNER_VLLM"], *options.split()], cwd=folder, check=True, capture_output=True
    )
    return json.loads(Path(folder, "peer.json").read_text())["median_ttft_ms"]


def main():
    tools = {"Edge Tuner": edge_tuner} | (
        {"vllm bench serve": vllm_bench} if "EDGE_TUNER_VLLM" in os.environ else {}
    )
    errors = {}
    with (
        scratch_home() as folder,
        subprocess.Popen([sys.executable, "-m", "benchmarks.timed_server"], stdout=subprocess.PIPE) as server,
    ):
        try:
            url = f"http://127.0.0.1:{int(server.stdout.readline())}"
            for name, tool in tools.items():
                reported = tool(url, folder)
                with urlopen(f"{url}/truth") as answer:
                    true = median(json.load(answer))
                errors[name] = reported - true
                print(f"{name}: p50 {reported:.2f} ms, truly {true:.2f} ms, ratio {reported / true:.3f}")
        finally:
            server.terminate()
    return judge("Error of TTFB p50", errors["Edge Tuner"], 3, "ms")


if __name__ == "__main__":
    sys.exit(not main())
