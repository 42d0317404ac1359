"""Checkpoints that real vLLM starts on with `--load-format dummy`. Their weights take no disk."""

import itertools
import json
import math
import shutil

from edge_tuner.models.hub.cache import cached_snapshot

DUMMY_WEIGHTS = "--load-format dummy"
_TOKENIZER_SOURCE = "HuggingFaceTB/SmolLM2-135M-Instruct"


def write_sparse_checkpoint(folder, config, shapes):
    """`shapes` gives each tensor's shape by its name. All are in bfloat16."""
    header = {}
    size = 0
    for name, shape in shapes.items():
        end = size + 2 * math.prod(shape)
        header[name] = {"dtype": "BF16", "shape": shape, "data_offsets": [size, end]}
        size = end
    encoded = json.dumps(header).encode()
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    with (folder / "model.safetensors").open("wb") as file:
        file.write(len(encoded).to_bytes(8, "little") + encoded)
        file.truncate(8 + len(encoded) + size)
    return folder


def add_tokenizer(folder, vocabulary_size=0):
    """Copies SmolLM2's tokenizer, and grows it with made-up merges to the size of a larger vocabulary."""
    source = cached_snapshot(_TOKENIZER_SOURCE)
    shutil.copy(source / "tokenizer_config.json", folder)
    tokenizer = json.loads((source / "tokenizer.json").read_text())
    vocabulary = tokenizer["model"]["vocab"]
    for first, second in itertools.product(list(vocabulary)[300:1000], repeat=2):
        if len(vocabulary) >= vocabulary_size:
            break
        if first + second not in vocabulary:
            vocabulary[first + second] = len(vocabulary)
            tokenizer["model"]["merges"].append(f"{first} {second}")
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    return folder
