"""A llama.cpp that only pretends to score, and small files of one model for it."""

import hashlib
import sys
from pathlib import Path
from typing import NamedTuple

from edge_tuner.models.content import content_hash, fingerprint
from edge_tuner.models.gguf.profile import read_gguf_file
from edge_tuner.schema.run.quality import Material, QualityResult, ScoredFile
from tests.support.gguf_models import qwen3, write_sparse
from tests.support.processes import json_lines

_FILE_TYPES = {"F16": (1, "F16"), "Q8_0": (7, "Q8_0"), "Q4_K_M": (15, "Q4_K"), "Q2_K": (10, "Q2_K")}


def write_variant(folder, quantization, name="tiny", **sizes):
    """Writes one quantization of a small Qwen3, and returns its path."""
    file_type, tensor_type = _FILE_TYPES[quantization]
    described = qwen3(layers=2, **sizes)
    tensors = {
        tensor: ("F32" if own_type == "F32" else tensor_type, shape)
        for tensor, (own_type, shape) in described.tensors.items()
    }
    metadata = described.metadata | {"general.file_type": file_type}
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{name}-{quantization}.gguf"
    return write_sparse(path, described._replace(metadata=metadata, tensors=tensors))


def loss_of(model, reference):
    """Returns the KL divergence that the stand-in gives over an even number of chunks."""
    return (1 - model.stat().st_size / reference.stat().st_size) / 10


class FakeLlamaCpp(NamedTuple):
    folder: Path

    @classmethod
    def write(cls, folder):
        folder.mkdir(parents=True, exist_ok=True)
        scripts = {"llama-server": "fake_llama_server.py", "llama-perplexity": "fake_perplexity.py"}
        for program, script in scripts.items():
            (folder / program).write_text(
                f"#!{sys.executable}\n{Path(__file__).with_name(script).read_text()}"
            )
            (folder / program).chmod(0o755)
        return cls(folder)

    @property
    def server(self):
        return self.folder / "llama-server"

    def behave(self, behaviour):
        (self.folder / "behaviour").write_text(behaviour)

    def calls(self):
        return json_lines(self.folder / "perplexity.jsonl")


def scored(quantization, size_bytes):
    sha256 = hashlib.sha256(quantization.encode()).hexdigest()
    return ScoredFile(
        name=f"tiny-{quantization}", sha256=sha256, quantization=quantization, size_bytes=size_bytes
    )


def scored_file(path):
    """Describes a real file as a measurement would."""
    model = read_gguf_file(path)
    return ScoredFile(
        name=model.name,
        sha256=content_hash([path]),
        fingerprint=fingerprint([path]),
        quantization=model.quantization,
        size_bytes=model.file_bytes,
    )


def result_of(model, reference, kl_divergence, made="2026-01-01"):
    return QualityResult(
        format=1,
        made=made,
        engine="llama.cpp 1",
        model=model,
        reference=reference,
        sample=Material(name="the bundled text", sha256="0" * 64),
        scored=1000,
        interval=(0.9 * kl_divergence, 1.1 * kl_divergence),
        kl_divergence=kl_divergence,
        same_top_token=0.9,
    )
