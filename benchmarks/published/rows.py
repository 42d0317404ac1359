"""Published speeds of one request at a time, and the rule that holds some of them out of the fit."""

import csv
import hashlib
import json
import re
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).parent
SHARED = HERE.parents[2] / "shared/data/published_speeds.json"

_USUAL_PASS_TOKENS = 512
# The speeds of these were known while the form of the costs was chosen, so they cannot test it.
_NEVER_HELD_OUT = {
    ("jetson-orin-nano-8gb", "Llama-3.2-1B"),
    ("jetson-orin-nano-8gb", "SmolLM2-135M"),
    ("Core i3-1315U", "Llama-3.2-3B"),
    ("Core i5-4278U", "Llama-3.2-3B"),
    # These showed what attention costs on a CPU.
    ("CIX P1", "TinyLlama-1.1B"),
    ("Core 5 320", "TinyLlama-1.1B"),
    ("QCS6490", "TinyLlama-1.1B"),
    ("Snapdragon 8cx Gen 3", "TinyLlama-1.1B"),
    # And these, what a recurrent state costs there.
    ("raspberry-pi-5-8gb", "Qwen3.5-2B"),
    ("rk3588-16gb", "gemma-3-1b"),
    ("rk3588-16gb", "Qwen3.5-0.8B"),
    ("rk3588-16gb", "Qwen3.5-4B"),
    ("rk3588-16gb", "Qwen3.5-9B"),
}
_SAME_SHAPE = {
    "GLM-4.7-Flash 30B-A3B": "GLM-4.7-Flash",
    "Qwen2.5-Coder-7B": "Qwen2.5-7B",
    "Qwen2.5-Coder-14B": "Qwen2.5-14B",
    "DeepSeek-R1-14B": "Qwen2.5-14B",
    "Llama-3-8B": "Llama-3.1-8B",
}
_SHARED_DEVICES = {
    "Raspberry Pi 400": "Raspberry Pi 4",
    "RTX 3060 desktop on Pi CM5": "RTX 3060 on raspberry-pi-5-8gb",
    "Apple M4": "Apple M4",
    "Apple M2 Max": "Apple M2 Max",
}


class Row(NamedTuple):
    source: str
    device: str  # a bundled profile, a chip, or "GPU on PROFILE"
    power_mode: str
    backend: str  # cpu, or a GPU's
    threads: int  # 0 where the engine chose
    engine: str
    model: str  # a line of shapes.csv
    quantization: str
    file_bytes: int  # 0 where it follows from the quantization
    context_tokens: int  # before the first generated token; 0 for a short prompt
    decode_tok_s: float
    prompt_tokens: int
    prompt_tok_s: float  # 0 where it was not published

    @property
    def chip(self):
        return self.device.partition(" on ")[0]

    @property
    def pass_tokens(self):
        """llama.cpp's own benches, which have the long prompts on GPUs, raise its --ubatch-size to match."""
        return 2048 if self.prompt_tokens == 2048 and self.backend != "cpu" else _USUAL_PASS_TOKENS

    @property
    def group(self):
        """All quantizations, modes, engines and back ends of one model on one chip stay together."""
        return self.chip, self.model

    @property
    def is_held_out(self):
        """A third of the groups, by a hash of their names. The rule was fixed before the first fit."""
        return self.group not in _NEVER_HELD_OUT and share_of(self.group, 3) == 0


def share_of(names, shares):
    return int.from_bytes(hashlib.sha256("|".join(names).encode()).digest(), "big") % shares


def own_rows():
    with (HERE / "speeds.csv").open(encoding="utf-8") as file:
        return [
            Row(**{name: kind(line[name] or kind()) for name, kind in Row.__annotations__.items()})
            for line in csv.DictReader(file)
        ]


def shared_rows():
    """Leaves out NPUs, which no engine here uses."""
    published = json.loads(SHARED.read_text(encoding="utf-8"))
    return [_from_shared(entry) for entry in published if entry["backend"] != "npu"]


def _from_shared(entry):
    known = {**entry["assumed"], **{key: value for key, value in entry.items() if value is not None}}
    note = entry["note"]
    mode = re.search(r"(\w+) mode\b", note)
    threads = re.search(r"(\d+) (threads|A76 cores)", note)
    return Row(
        source="shared",
        device=_SHARED_DEVICES.get(entry["device"]) or entry["profile"] or entry["chip"],
        power_mode=mode[1] if mode else "",
        backend=re.split(r"[-+]", entry["backend"])[0],
        threads=int(threads[1]) if threads else 0,
        engine=entry["engine"] if entry["engine"] in ("vllm", "ollama") else "llamacpp",
        model=_SAME_SHAPE.get(entry["model"], entry["model"]),
        quantization=entry["quantization"] or "Q4_K_M",
        file_bytes=0 if entry["engine"] == "vllm" else known["weights_bytes"],  # vLLM's sizes are nominal
        context_tokens=2048 if "2048 in" in note else 0,
        decode_tok_s=entry["decode_tok_s"],
        prompt_tokens=entry["prefill_tokens"] or 512,
        prompt_tok_s=entry["prefill_tok_s"] or 0,
    )
