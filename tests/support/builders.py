"""Devices, checkpoints, traces and plans for tests."""

import dataclasses
import json
import math

import gguf
import msgspec
import numpy as np
from msgspec.structs import replace

from edge_tuner.app.project.edits import edited
from edge_tuner.app.project.services.setup import with_read_files
from edge_tuner.app.project.setup import set_up
from edge_tuner.app.project.sources import ResolvedProject, read_host
from edge_tuner.machine.local import LOCAL
from edge_tuner.schema.plan.device import Cluster, DeviceProfile
from edge_tuner.schema.plan.model import Geometry, ModelProfile
from edge_tuner.schema.plan.weights import Weights
from edge_tuner.schema.project.project import Project
from edge_tuner.schema.units import GIB
from edge_tuner.storage.profiles import bundled_models
from tests.support.isolation import CORE_GFLOPS, RAM_GB_S

TEXT, SPEECH = "smollm2-135m-instruct", "qwen3-tts-0.6b"


def cpu_device(cores=4, ram=32 * GIB, **fields):
    described = DeviceProfile(
        arch="x86_64",
        n_logical=cores,
        n_physical=cores,
        clusters=(Cluster(cpus=tuple(range(cores))),),
        ram_total_bytes=ram,
        ram_available_bytes=ram,
        supports_bf16=True,
        ram_bandwidth_gb_s=RAM_GB_S,
        core_gflops=CORE_GFLOPS,
    )
    return replace(described, **fields)


def gpu_device(vram, capability=(8, 6), **fields):
    gpu = {"gpu_mem_bytes": vram, "gpu_capability": capability, "supports_bf16": capability >= (8, 0)}
    return cpu_device(**{"accelerator": "cuda_discrete", **gpu, **fields})


def jetson(ram, **fields):
    return gpu_device(ram, (8, 7), ram=ram, cores=6, accelerator="cuda_unified", arch="aarch64", **fields)


def hybrid_laptop():
    """Six cores of two threads, and eight slower ones."""
    return replace(
        cpu_device(20, supports_bf16=False, n_physical=14),
        clusters=(
            Cluster(cpus=tuple(range(12)), label="Performance"),
            Cluster(cpus=tuple(range(12, 20)), label="Efficiency"),
        ),
        cores=(*((cpu, cpu + 1) for cpu in range(0, 12, 2)), *((cpu,) for cpu in range(12, 20))),
    )


def setup_for(device, model=TEXT, report=None, **values):
    """`report` is what every installed engine says of itself."""
    profile, host = bundled_models()[model] if isinstance(model, str) else model, read_host(LOCAL, device)
    if report:
        host = dataclasses.replace(host, reports={each.key: report for each in host.installations.values()})
    project = edited(Project(), device.hardware_class, **values)
    return with_read_files(set_up(project, host, ResolvedProject(None, profile, True)))


def plan_for(device, model=TEXT, **values):
    return setup_for(device, model, **values).plan


def write_device(path, device):
    path.write_bytes(msgspec.json.encode(device))
    return path


CONFIG = {
    "model_type": "llama",
    "num_hidden_layers": 2,
    "num_attention_heads": 8,
    "num_key_value_heads": 2,
    "hidden_size": 256,
    "max_position_embeddings": 1024,
}


def write_safetensors(path, **tensors):
    """Each tensor is its dtype and its shape."""
    header, size = {"__metadata__": {"format": "pt"}}, 0
    for name, (dtype, shape) in tensors.items():
        end = size + math.prod(shape) * {"F32": 4, "BF16": 2, "F16": 2, "I32": 4, "U8": 1}[dtype]
        header[name], size = {"dtype": dtype, "shape": shape, "data_offsets": [size, end]}, end
    encoded = json.dumps(header).encode()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(len(encoded).to_bytes(8, "little") + encoded + bytes(size))


def write_checkpoint(folder, config=CONFIG):
    write_safetensors(folder / "model.safetensors", weight=("BF16", [1000, 256]))
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "tokenizer.json").write_text("{}")
    return folder


def write_trace(path, rows):
    """Each row is a time in ms, a prompt length, a reply length and, optionally, block ids."""
    names = ("timestamp", "input_length", "output_length", "hash_ids")
    path.write_text("".join(json.dumps(dict(zip(names, row, strict=False))) + "\n" for row in rows))
    return path


def write_gguf(path, **split):
    """With the format's own library."""
    writer = gguf.GGUFWriter(path, "llama", **split)
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q4_K_M)
    writer.add_block_count(2)
    writer.add_context_length(1024)
    writer.add_embedding_length(256)
    writer.add_head_count(8)
    writer.add_head_count_kv([1, 2])
    writer.add_token_list([f"token{number}" for number in range(2000)])
    writer.add_token_scores([0.5] * 2000)
    for name in ("a", "b"):
        writer.add_tensor(name, np.zeros((64, 256), np.float16))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


# The shape of an 8B model at four bits.
GGUF = ModelProfile(
    weights_format="gguf",
    name="8b",
    hub_id="acme/8b-GGUF",
    file="8b-Q4_K_M.gguf",
    quantization="Q4_K_M",
    geometry=Geometry(layers=32, kv_heads=8, head_dim=128),
    file_bytes=5 * GIB,
    stages=(Weights(fixed_bytes=5 * GIB),),
)


def write_tree(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(str(text))
    return root
