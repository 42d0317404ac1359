"""How long a list of the models on a device takes, the first time and again, beside reading each header.

Thirty sparse files stand for five models in six quantizations. Each model has a vocabulary of its own, as
large as Qwen3's list of tokens. The peer is the format's own library, on one file, times thirty.
"""

import os
import sys
import time
from pathlib import Path

import gguf

from benchmarks.bench import judge, scratch_home
from edge_tuner.machine.local import LOCAL
from edge_tuner.models.gguf.profile import read_gguf_file
from tests.support.gguf_models import qwen3, write_sparse

MODELS = 5
QUANTIZATIONS = ("Q3_K_M", "Q4_K_M", "Q5_K_M", "Q6_K", "Q8_0", "F16")
HEADER_BYTES = 8 * 2**20  # or less


def write_models(folder):
    for number in range(MODELS):
        described = qwen3(layers=28, width=1024, vocabulary=151_936 + number)
        original = write_sparse(folder / "original", described)
        with original.open("rb") as file:
            header = file.read(HEADER_BYTES)
        for quantization in QUANTIZATIONS:
            path = folder / f"model{number}-{quantization}.gguf"
            path.write_bytes(header)
            os.truncate(path, original.stat().st_size)
            yield path
        original.unlink()


def seconds_of(work):
    began = time.process_time()
    work()
    return time.process_time() - began


def main():
    with scratch_home() as home:
        folder = Path(home, "published")
        folder.mkdir()
        paths = list(write_models(folder))
        peer_s = len(paths) * seconds_of(lambda: gguf.GGUFReader(paths[0]))
        whole_s = seconds_of(lambda: [read_gguf_file(path) for path in paths])
        first_s = seconds_of(lambda: LOCAL.offers.in_folder(str(folder)))
        again_s = seconds_of(lambda: LOCAL.offers.in_folder(str(folder)))
        assert len(LOCAL.offers.in_folder(str(folder)).offers) == len(paths)
    print(f"CPU time: the gguf package {peer_s:.0f} s, each header in whole {whole_s:.2f} s,")
    print(f"the first list {first_s:.2f} s, and the next {again_s:.3f} s.")
    return judge("The next list ÷ reading each header", again_s / whole_s, 0.05, "×")


if __name__ == "__main__":
    sys.exit(not main())
