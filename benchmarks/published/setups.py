"""Turns a row into a set-up, as a user would make it: a profile of the device, and one of the model."""

import csv
from functools import cache
from types import SimpleNamespace

from msgspec.structs import replace

from benchmarks.published.rows import HERE
from edge_tuner.app.project.edits import edited
from edge_tuner.app.project.setup import set_up
from edge_tuner.app.project.sources import ResolvedProject, read_host
from edge_tuner.machine.local import LOCAL
from edge_tuner.schema.plan.device import Cluster, DeviceProfile
from edge_tuner.schema.plan.layers import Attention, LayerGroup, RecurrentState
from edge_tuner.schema.plan.model import GGUF, SAFETENSORS, Geometry, ModelProfile
from edge_tuner.schema.plan.weights import WeightRoles, Weights
from edge_tuner.schema.project.project import Project
from edge_tuner.schema.units import GIB
from edge_tuner.storage.chips import in_power_mode
from edge_tuner.storage.devices import bundled_devices, read_device

SHORT_PROMPT_TOKENS = 16
OUTPUT_TOKENS = 128

# The usual bits of the head, and of the layers of a checkpoint whose size is not published.
_HEAD_BITS = {"Q4_K_M": 6.56, "Q4_0": 6.56, "Q5_0": 6.56, "4-bit": 6.56, "W4A16": 16, "NVFP4": 16}
_CHECKPOINT_BITS = {"W4A16": 4.16, "NVFP4": 4.5}
_ONLY_EXPERTS_UNDER_8_BITS = ("MXFP4", "UD-Q4_K_XL", "UD-Q5_K_XL")
# Cores, clock in MHz, flags, and the bandwidth in GB/s where the table of chips lacks it.
_ARM = ("asimd", "asimddp", "i8mm")
_OLDER_ARM = ("asimd", "asimddp")
_CPUS = {
    "Raspberry Pi 4": (4, 1800, ("asimd",), 0),
    "CIX P1": (8, 2500, _ARM, 0),
    "Ryzen AI 5 340": (6, 4800, ("avx2",), 0),
    "Intel N150": (4, 3600, ("avx2",), 0),
    "Core i3-1315U": (2, 4500, ("avx2",), 41.6),
    "Core i5-4278U": (2, 3100, ("avx2",), 25.6),
    "Core 5 320": (2, 4600, ("avx2",), 59.7),
    "Snapdragon 8cx Gen 3": (4, 2995, _OLDER_ARM, 68.3),
    "QCS6490": (4, 2400, _OLDER_ARM, 22),
}
# The count and the clock of the slower cores, where a row used those too.
_SLOWER_CORES = {"Snapdragon 8cx Gen 3": (4, 2438), "QCS6490": (4, 1958)}


def setup_of(row):
    device = device_of(row)
    context_tokens = max(row.context_tokens, row.prompt_tokens) + 4 * OUTPUT_TOKENS
    values = {
        "engines": 1,
        "max_num_seqs": 1,
        "max_model_len_stage0": context_tokens,
        "max_cpus": row.threads,
    }
    if row.prompt_tok_s:
        values["max_num_batched_tokens"] = row.pass_tokens
    project = edited(Project(engine=row.engine), device.hardware_class, **values)
    return set_up(project, _host(), ResolvedProject(device, model_of(row), True))


@cache
def _host():
    return read_host(LOCAL)


def device_of(row):
    """Memory is made ample where its size is not the bundled one, since every row did run."""
    device = _named_device(row.device, row.backend)
    if row.power_mode:
        device = in_power_mode(device, row.power_mode)
    if row.backend == "cpu":
        return replace(device.without_gpu(), ram_total_bytes=128 * GIB, ram_available_bytes=128 * GIB)
    if device.cuda:
        return device
    memory = device.accelerator.partition("_")[2]
    ample = dict.fromkeys(("ram_total_bytes", "ram_available_bytes", "gpu_mem_bytes"), 192 * GIB)
    return replace(device, accelerator=f"{row.backend}_{memory}", **ample)


@cache
def _named_device(name, backend):
    if name in bundled_devices():
        return read_device(bundled_devices()[name])
    if name == "Jetson T4000":
        sizes = dict.fromkeys(("ram_total_bytes", "ram_available_bytes", "gpu_mem_bytes"), 62 * GIB)
        return replace(_named_device("jetson-agx-thor-128gb", backend), **sizes)
    if name.startswith("Apple"):
        mac = _cpu_device(name, 16, 0, _ARM)
        return replace(mac, arch="arm64", host_os="darwin", accelerator="metal_unified", gpu_name=name)
    if name in _CPUS:
        return _cpu_device(name, *_CPUS[name])
    gpu, _, host = name.partition(" on ")
    return replace(
        _named_device(host, "cpu") if host else _cpu_device("Desktop", 8, 4000, ("avx2",)),
        accelerator=f"{backend}_discrete",
        gpu_name={"RT": "NVIDIA", "Ar": "Intel"}.get(gpu[:2], "AMD") + f" {gpu}",
        gpu_mem_bytes=48 * GIB,
        gpu_capability=(8, 6) if backend == "cuda" else None,
    )


def _cpu_device(name, fast_cores, mhz, flags, bandwidth_gb_s=0):
    slower_cores, slower_mhz = _SLOWER_CORES.get(name, (0, 0))
    cores = fast_cores + slower_cores
    clusters = (
        Cluster(max_khz=1000 * mhz, cpus=tuple(range(fast_cores))),
        Cluster(max_khz=1000 * slower_mhz, cpus=tuple(range(fast_cores, cores))),
    )
    return DeviceProfile(
        host_os="linux",
        arch="aarch64" if "asimd" in flags else "x86_64",
        cpu_model=name,
        cpu_flags=flags,
        n_logical=cores,
        n_physical=cores,
        clusters=tuple(cluster for cluster in clusters if cluster.cpus),
        ram_total_bytes=64 * GIB,
        ram_available_bytes=64 * GIB,
        ram_bandwidth_gb_s=bandwidth_gb_s,
    )


@cache
def shapes():
    with (HERE / "shapes.csv").open(encoding="utf-8") as file:
        return {line["model"]: _shape(**line) for line in csv.DictReader(file)}


def _shape(model, hub_id, billions, expert_billions, **sizes):
    counts = {"parameters": float(billions) * 1e9, "expert_parameters": float(expert_billions) * 1e9}
    return SimpleNamespace(
        model=model, hub_id=hub_id, **counts, **{name: int(size) for name, size in sizes.items()}
    )


def model_of(row):
    shape = shapes()[row.model]
    roles = _roles(row, shape)
    parts = (roles.embeddings, roles.head, *roles.layers, *roles.experts)
    weights = Weights(
        float_parameters=sum(part.float_parameters for part in parts),
        fixed_bytes=sum(part.fixed_bytes for part in parts),
    )
    full = Attention(kv_heads=shape.kv_heads, key_size=shape.key_size, value_size=shape.value_size)
    attending = shape.attention_layers + shape.window_layers
    groups = (
        LayerGroup(indexes=tuple(range(shape.attention_layers)), attention=full),
        LayerGroup(
            indexes=tuple(range(shape.attention_layers, attending)),
            attention=replace(full, window=shape.window),
        ),
        LayerGroup(indexes=tuple(range(attending, shape.layers)), state=_state_of(shape, attending)),
    )
    is_gguf = row.engine != "vllm"
    return ModelProfile(
        name=row.model,
        hub_id=shape.hub_id,
        file="model.gguf" if is_gguf else "",
        weights_format=GGUF if is_gguf else SAFETENSORS,
        quantization=row.quantization,
        geometry=Geometry(layers=shape.layers, kv_heads=shape.kv_heads, head_dim=shape.key_size),
        layers=tuple(group for group in groups if group.indexes),
        roles=roles,
        parameters=int(shape.parameters),
        expert_count=shape.experts,
        experts_per_token=shape.chosen,
        hidden_size=shape.hidden,
        attention_heads=shape.heads,
        vocabulary_size=shape.vocabulary,
        file_bytes=weights.loaded_bytes("bfloat16"),
        stages=(weights,),
    )


def _state_of(shape, attending):
    """Shares the whole recurrent state among the layers that do not attend."""
    if not shape.state_values:
        return None
    return RecurrentState(state_values=shape.state_values // (shape.layers - attending), mixer="delta")


def _roles(row, shape):
    """Divides a file's bytes among its roles, as that quantization usually does."""
    table = shape.vocabulary * shape.hidden
    dense = shape.parameters - shape.expert_parameters - table * (1 if shape.tied else 2)
    if row.quantization in _CHECKPOINT_BITS:
        head = Weights(float_parameters=table)
        embeddings = head
        dense_bits = expert_bits = _CHECKPOINT_BITS[row.quantization]
    else:
        mean_bits = 8 * row.file_bytes / shape.parameters
        spares_dense = shape.experts and row.quantization in _ONLY_EXPERTS_UNDER_8_BITS
        head_bits = 8.5 if spares_dense else max(mean_bits, _HEAD_BITS.get(row.quantization, 0))
        head = Weights(fixed_bytes=int(table * head_bits / 8))
        embeddings = head if shape.tied or spares_dense else Weights(fixed_bytes=int(table * mean_bits / 8))
        body_bits = 8 * (row.file_bytes - embeddings.fixed_bytes - (0 if shape.tied else head.fixed_bytes))
        dense_bits = 8.5 if spares_dense else body_bits / (dense + shape.expert_parameters)
        expert_bits = (body_bits - dense * dense_bits) / max(1, shape.expert_parameters)

    def by_layer(bits):
        return (Weights(fixed_bytes=int(bits / 8 / shape.layers)),) * shape.layers

    return WeightRoles(
        embeddings=embeddings,
        head=Weights() if shape.tied else head,
        layers=by_layer(dense * dense_bits),
        experts=by_layer(shape.expert_parameters * expert_bits) if shape.experts else (),
    )
