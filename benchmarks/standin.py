"""Writes a GGUF file that real engines load, for any header. Its weights are zero, and take no disk.

Nobody has to list an architecture's tensors: llama.cpp names each one that it misses, and the shape that
it expected, so the file is offered to `llama-fit-params` until that has no more complaints.
"""

import math
import os
import re
import subprocess

import gguf

from edge_tuner.workloads.prompts import common_words

_LEAST_VOCABULARY = 512
_SPACE = "\u0120"  # as a byte-level tokenizer writes it
_MOST_ATTEMPTS = 2000
_MOST_REPEATS = 50
_DELTA_NETS = ("qwen35", "qwen35moe", "qwen3next")
# llama.cpp loads these architectures without such tensors, and then cannot compute with them.
_UNASKED = {
    "gemma4": "attn_v.weight",
    "rwkv6": "time_mix_lerp_fused.weight",
    "phi3": "attn_qkv.weight",
    **dict.fromkeys(_DELTA_NETS, "attn_norm.weight attn_qkv.weight attn_gate.weight"),
    **dict.fromkeys(("falcon-h1", "granitehybrid", "nemotron_h", "nemotron_h_moe"), "ssm_conv1d.bias"),
}
_LAYER = re.compile(r"^blk\.(\d+)\.")


class UnknownArchitectureError(Exception):
    pass


def write_standin(path, header, fit_params, vocabulary=_LEAST_VOCABULARY):
    """`header` has the key `architecture`, and the others without its prefix."""
    tensors = _ask_for_tensors(path, header, fit_params)
    sized = {
        name: (*shape[:-1], vocabulary) if _is_by_token(name) else shape for name, shape in tensors.items()
    }
    write_with_tensors(path, header, sized, vocabulary)


def _is_by_token(name):
    return name.endswith("token_embd.weight") or name in ("output.weight", "output.bias")


def _ask_for_tensors(path, header, fit_params):
    """Returns the shape of each tensor. What one layer needs is tried for all later ones."""

    def from_here_on(name):
        layer = _LAYER.match(name)
        later = range(int(layer[1]), header["block_count"]) if layer else ()
        return [_LAYER.sub(f"blk.{index}.", name) for index in later] or [name]

    tensors = dict.fromkeys(_unasked_tensors(header), (1,))
    for _ in range(_MOST_ATTEMPTS):
        write_with_tensors(path, header, tensors, _LEAST_VOCABULARY)
        complaint = _complaint(fit_params, path)
        if not complaint:
            return tensors
        if missing := re.search(r"missing tensor '(.+?)'", complaint):
            tensors |= dict.fromkeys(from_here_on(missing[1]), (1,))
        elif wrong := re.search(r"tensor '(.+?)' has wrong shape; expected ([\d, ]+), got", complaint):
            shape = tuple(map(int, wrong[2].split(",")))
            tensors |= {name: shape for name in from_here_on(wrong[1]) if name in tensors}
        elif "wrong number of tensors" in complaint:
            used = set(re.findall(r"loading tensor (\S+)", _complaint(fit_params, path, "--verbose")))
            tensors = {name: shape for name, shape in tensors.items() if name in used}
        elif "unknown model architecture" in complaint:
            raise UnknownArchitectureError(header["architecture"])
        else:
            break
    raise RuntimeError(f"llama.cpp does not load this {header['architecture']}:\n{complaint[-1500:]}")


def _unasked_tensors(header):
    layers = range(header["block_count"] - header.get("nextn_predict_layers", 0))
    if header["architecture"] in _DELTA_NETS:  # whose other layers would take these for their attention
        layers = [index for index in layers if (index + 1) % header.get("full_attention_interval", 4)]
    names = _UNASKED.get(header["architecture"], "").split()
    head = ["output.weight"] if header["architecture"] == "deepseek2" else []  # Ollama asks for it
    return head + [f"blk.{index}.{name}" for index in layers for name in names]


def _complaint(fit_params, path, *flags):
    """Returns the log of a load that failed, or nothing. The program may exit before its log is written."""
    for _ in range(_MOST_REPEATS):
        done = subprocess.run(
            [fit_params, "-m", path, "-c", "256", "-fitp", "on", *flags],
            capture_output=True,
            text=True,
            env=os.environ | {"GGML_NO_BACKTRACE": "1"},
        )
        if done.returncode == 0:
            return ""
        if re.search(r"error loading model.*\n|GGML_ASSERT", done.stderr):
            break
    return f"{done.stderr}\nIt ended with status {done.returncode}."


def write_with_tensors(path, header, tensors, vocabulary):
    """`tensors` has the shape of each tensor, by its name. All are F32."""
    architecture = header["architecture"]
    writer = gguf.GGUFWriter(path, architecture)
    writer.add_file_type(gguf.LlamaFileType.ALL_F32)
    adders = {
        bool: writer.add_bool,
        int: writer.add_uint32,
        float: writer.add_float32,
        list: writer.add_array,
    }
    for key, value in header.items():
        if key != "architecture":
            adders[type(value)](key if key.startswith("xielu.") else f"{architecture}.{key}", value)
    _add_tokenizer(writer, vocabulary)
    data_bytes = 0
    for name, shape in tensors.items():
        size = 4 * math.prod(shape)
        writer.add_tensor_info(name, shape[::-1], None, size, raw_dtype=gguf.GGMLQuantizationType.F32)
        data_bytes += writer.ggml_pad(size, writer.data_alignment)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    writer.close()
    with path.open("ab") as file:
        file.truncate(writer.ggml_pad(file.tell(), writer.data_alignment) + data_bytes)


def _add_tokenizer(writer, size):
    """The tokens are made-up words to answer with, the words of our prompts if there is room, and bytes.

    A made-up word has digits, so it is split into other tokens when a reply comes back in the next prompt.
    That is the hard case for an engine that wants to go on from its cache, and the usual one with models
    that think.
    """
    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    characters = [chr(byte) for byte in printable] + [chr(256 + n) for n in range(256 - len(printable))]
    controls = ["<|im_start|>", "<|im_end|>"]
    words = ["w", *common_words()] if size > _LEAST_VOCABULARY else ["w"]
    beginnings = list(dict.fromkeys(_SPACE + word[: end + 1] for word in words for end in range(len(word))))
    made_up = [f"{_SPACE}w{n}" for n in range(size - len(beginnings) - len(characters) - len(controls))]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("qwen2")
    writer.add_token_list([*made_up, *beginnings, *characters, *controls])
    writer.add_token_types([gguf.TokenType.NORMAL] * (size - 2) + [gguf.TokenType.CONTROL] * 2)
    writer.add_token_merges([f"{token[:-1]} {token[-1]}" for token in beginnings + made_up])
    writer.add_bos_token_id(size - 2)
    writer.add_eos_token_id(size - 1)
    writer.add_add_bos_token(False)
