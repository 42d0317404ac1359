"""How long a trace of a million rows takes to load, and in how much memory, beside reading it bare.

The peer only parses each row with the standard library, and keeps the rows.
"""

import json
import random
import sys
from datetime import datetime, timedelta
from pathlib import Path

from benchmarks.bench import EDGE_TUNER, cost_of, judge, scratch_home

ROWS = 1_000_000
BARE = {
    ".jsonl": "import json, sys; rows = [json.loads(line) for line in open(sys.argv[1])]",
    ".csv": "import csv, sys; rows = list(csv.DictReader(open(sys.argv[1])))",
}


def mooncake(generator):
    """With as many block ids as the real trace has: 27 a row, on average."""
    block = 0
    for row in range(ROWS):
        blocks = generator.randrange(1, 54)
        lengths = {"input_length": 512 * blocks, "output_length": generator.randrange(1, 700)}
        yield json.dumps(
            {"timestamp": 330 * row, **lengths, "hash_ids": [0, *range(block, block := block + blocks - 1)]}
        )


def bailian(generator):
    """Conversations of two turns, with prompts of 500 tokens."""
    for row in range(ROWS):
        links = {"chat_id": row, "parent_chat_id": row - 1 if row % 2 else -1, "timestamp": row / 7}
        lengths = {"input_length": 500, "output_length": generator.randrange(1, 700)}
        yield json.dumps(links | lengths | {"hash_ids": list(range(32 * row, 32 * row + 32))})


def azure(generator):
    yield "TIMESTAMP,ContextTokens,GeneratedTokens"
    for row in range(ROWS):
        moment = datetime(2023, 11, 16) + timedelta(seconds=row / 5 + generator.random())
        yield f"{moment:%Y-%m-%d %H:%M:%S.%f}0,{generator.randrange(1, 4000)},{generator.randrange(1, 600)}"


def main():
    met = []
    with scratch_home() as folder:
        for name, rows in (("mooncake.jsonl", mooncake), ("bailian.jsonl", bailian), ("azure.csv", azure)):
            path = Path(folder, name)
            with path.open("w") as file:
                file.writelines(f"{row}\n" for row in rows(random.Random(0)))
            ours = cost_of([*EDGE_TUNER, "workload", path, "--json"])
            bare = cost_of([sys.executable, "-c", BARE[path.suffix], path])
            assert json.loads(ours.output)["requests"] == ROWS
            ratios = ours.wall_s / bare.wall_s, ours.peak_mib / bare.peak_mib
            print(f"{name}: {ratios[0]:.2f} × the time and {ratios[1]:.2f} × the memory of reading it bare")
            met += [judge(name, ours.wall_s, 10, "s"), judge(name, ours.peak_mib, 500, "MiB")]
    return all(met)


if __name__ == "__main__":
    sys.exit(not main())
