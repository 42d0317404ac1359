"""Stands in for `llama-perplexity`. A word is a token, and a file's loss follows from its size.

A file `behaviour` beside it may hold one word, which makes the comparison go wrong in that way.
"""

import json
import struct
import sys
import time
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

VOCABULARY = 2048
HERE = Path(__file__).parent

given = dict(pairwise(sys.argv))
model = Path(given["--model"])
base = Path(given["--kl-divergence-base"])
length = int(given["--ctx-size"])
behaviour = (HERE / "behaviour").read_text() if (HERE / "behaviour").exists() else ""
with suppress(OSError), (HERE / "perplexity.jsonl").open("a") as calls:
    print(json.dumps(sys.argv[1:]), file=calls)

if "--kl-divergence" not in sys.argv:
    chunks = min(int(given["--chunks"]), len(Path(given["--file"]).read_text().split()) // length)
    with base.open("wb") as file:
        file.write(b"_logits_" + struct.pack("<I", length))
        if chunks >= 2:
            file.write(struct.pack("<iiq", VOCABULARY, chunks, model.stat().st_size))
            whole_bytes = 20 + chunks * (4 * length + (length // 2 - 1) * 2 * (VOCABULARY + 4))
            file.truncate(whole_bytes - (behaviour == "cuts"))
    for chunk in range(chunks):
        print(f"{chunk * length:8d}  21.5000  3.068053  0.254000")
    sys.exit()

chunks, reference_bytes = struct.unpack("<iq", base.read_bytes()[16:28])
loss = float("nan") if behaviour == "nan" else max(0, 1 - model.stat().st_size / reference_bytes) / 10
total = 0.0
for chunk in range(1, chunks + 1):
    total += loss * (0.8 if chunk % 2 else 1.2)
    print(
        f"{chunk:4d}  21.5000 ±    3.5000       0.01000 ±    0.00500    {total / chunk:10.5f} ±    0.00001"
        "     1.000 ±  0.100 %    87.500 ±  1.000 %",
        flush=True,
    )
    if behaviour == "hangs":
        time.sleep(600)
    if behaviour == "runs-out":
        sys.exit("ggml_backend_cpu_buffer_type_alloc_buffer: failed to allocate buffer of size 9")
    if behaviour == "gives-up":
        print("kl_divergence : failed to eval")
        sys.exit()
