"""Checks the bundled catalogue against llama.cpp itself, and against the sizes that Hugging Face lists.

Usage: python -m benchmarks.catalogue FOLDER, with the folder that scripts/setup-engines prints.
Each model is written as a stand-in with all its tensors. llama.cpp must load it and allocate the planned
cache, and `llama-quantize --dry-run` says how large its own mix of each quantization would be.
"""

import re
import statistics
import subprocess
import sys
from pathlib import Path

from benchmarks.bench import judge, scratch_home
from benchmarks.caches import SHOWN, compare
from benchmarks.standin import write_with_tensors
from edge_tuner.models.catalogue.profiles import header_of, stored_bytes, tensor_bytes
from edge_tuner.storage.catalogue.files import catalogue_models

# llama.cpp wants these keys, which change no size, and so a derived entry need not have them.
_NEEDED = {
    "attention.layer_norm_rms_epsilon": 1e-6,
    "rope.dimension_sections": [11, 11, 10, 0],
    "expert_gating_func": 1,
}
_DRY_RUN_LINE = re.compile(r"^\[ *\d+/ *\d+\] +(\S+) +- .*?(?:-> .*\((\w+)\))?\s*$", re.MULTILINE)
_TOOL_NAMES = {"MXFP4": "MXFP4_MOE"}
# A derived model's header is what such a file has beside its tensors, so its size proves nothing.
_UNMIXED = ("Q8_0", "MXFP4")
_SETTINGS = SHOWN | {"max_model_len_stage0": 8192}


def write_standin_of(path, metadata, shapes, vocabulary_size):
    architecture = metadata["general.architecture"]
    header = _NEEDED | {key.removeprefix(f"{architecture}."): value for key, value in metadata.items()}
    header["architecture"] = header.pop("general.architecture")
    write_with_tensors(path, header, shapes, vocabulary_size)


def mixed_types(quantize, path, quantization, *flags):
    """Returns the type that llama.cpp gives to each tensor, or None for one that it leaves as it is."""
    command = [quantize, "--dry-run", *flags, path, _TOOL_NAMES.get(quantization, quantization)]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=True)
    return {name: chosen.upper() or None for name, chosen in _DRY_RUN_LINE.findall(done.stderr)}


def mixing_error_percent(quantize, path, model, file):
    """Compares the size of llama.cpp's own mix with the listed one."""
    types = mixed_types(quantize, path, file.quantization.removeprefix("UD-"))
    tensors = header_of(model, file).tensors
    mixed_bytes = sum(stored_bytes(tensor.shape, types[tensor.name] or tensor.type) for tensor in tensors)
    return 100 * ((mixed_bytes + file.header_bytes) / file.size_bytes - 1)


def main(engines):
    programs = engines / "llama.cpp/bin"
    cache_errors = []
    mixing_errors = []
    entry_errors = []
    print("| Model | Cache | llama.cpp's mix against the listed size |")
    with scratch_home() as home:
        path = Path(home, "standin.gguf")
        for model in catalogue_models():
            shapes = {tensor.name: tensor.shape for tensor in header_of(model, model.usual_file).tensors}
            write_standin_of(path, model.metadata, shapes, model.vocabulary_size)
            cache_errors.append(compare(path, programs / "llama-fit-params", _SETTINGS).error_percent)
            errors = {
                file.quantization: mixing_error_percent(programs / "llama-quantize", path, model, file)
                for file in model.files
                if not (model.is_derived and file.quantization in _UNMIXED)
            }
            mixing_errors += errors.values()
            entry_errors += (
                100 * ((tensor_bytes(model, file) + file.header_bytes) / file.size_bytes - 1)
                for file in model.files
            )
            cells = ", ".join(f"{quantization} {error:+.2f}%" for quantization, error in errors.items())
            print(f"| {model.title} | {cache_errors[-1]:+.2f}% | {cells} |", flush=True)
    sizes = sorted(map(abs, mixing_errors))
    print(
        f"llama.cpp's mix of {len(sizes)} files: median error {statistics.median(sizes):.4f}%, "
        f"{sum(size < 0.01 for size in sizes)} within 0.01%, largest {sizes[-1]:.2f}%"
    )
    caches_agree = judge(
        f"Largest cache error of {len(cache_errors)} models", max(cache_errors, key=abs), 3, "%"
    )
    sizes_agree = judge(f"Largest gap of {len(entry_errors)} entries", max(entry_errors, key=abs), 3, "%")
    return caches_agree and sizes_agree


if __name__ == "__main__":
    sys.exit(not main(Path(sys.argv[1]).absolute()))
