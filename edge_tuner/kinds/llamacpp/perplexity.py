"""Measures KL divergence with `llama-perplexity`.

The program prints only running means, so each chunk's own mean is worked out from two rows. Its own
uncertainty is left aside, since that takes the tokens of one chunk to be independent.
"""

import re
import struct
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from edge_tuner.kinds.kind import gpu_environment
from edge_tuner.kinds.llamacpp.devices import device_flag
from edge_tuner.kinds.llamacpp.images import is_makers_own, program_in
from edge_tuner.kinds.scorer import ChunkScore, Scorer
from edge_tuner.schema.plan.model import ModelProfile
from edge_tuner.schema.plan.plan import Plan

# The base file begins with a mark, the chunks' length, the vocabulary's size and the count of chunks.
_BASE_HEADER = struct.Struct("<8sIii")
_BASE_MARK = b"_logits_"
_TOKEN_BYTES = 4
# For each token of a chunk and each entry of the vocabulary, it holds the logit in the compute buffer and in
# the output, with four bytes each, and the stored probability with two.
_WORKING_BYTES_PER_LOGIT = 10

_NUMBER = r"-?(?:\d+\.\d+|nan|inf)"
_WITH_ERROR = rf" +{_NUMBER} +\S+ +{_NUMBER}"
_RECORDED_ROW = re.compile(rf"(?:^|\s)\d+(?: +{_NUMBER}){{3}}\s*$")
_COMPARED_ROW = re.compile(
    rf"(?:^|\s)(?P<chunks>\d+){_WITH_ERROR * 2} +(?P<kl>{_NUMBER}) +\S+ +{_NUMBER}{_WITH_ERROR} %"
    rf" +(?P<same_top>{_NUMBER}) +\S+ +{_NUMBER} %"
)
_FINAL_MEAN = re.compile(rf"Mean +KLD: +({_NUMBER})")  # It has one more digit than the rows.


class Perplexity(Scorer):
    program = "llama-perplexity"
    chunk_tokens = 128
    scored_tokens = 63  # The first half is only context, and the last token has nothing to predict.
    ignored_variables = ("LLAMA_ARG_", "LLAMA_LOG_")

    def base_bytes(self, model: ModelProfile, chunks: int) -> int:
        even_vocabulary = model.vocabulary_size + model.vocabulary_size % 2
        row_bytes = 2 * even_vocabulary + 8  # 16 bits for each entry, after a scale and an offset
        chunk_bytes = self.chunk_tokens * _TOKEN_BYTES + self.scored_tokens * row_bytes
        return _BASE_HEADER.size + chunks * chunk_bytes

    def working_bytes(self, model: ModelProfile) -> int:
        return self.chunk_tokens * model.vocabulary_size * _WORKING_BYTES_PER_LOGIT

    def recording(self, plan: Plan, model: str, text: str, base: str, most_chunks: int) -> Sequence[str]:
        a_row_for_each_chunk = ("--ppl-output-type", "1")
        of_text = ("--file", text, "--chunks", str(most_chunks))
        return (*self._common_arguments(plan, model, base), *of_text, *a_row_for_each_chunk)

    def comparing(self, plan: Plan, model: str, base: str) -> Sequence[str]:
        return (*self._common_arguments(plan, model, base), "--kl-divergence")

    def _common_arguments(self, plan: Plan, model: str, base: str) -> list[str]:
        stage = plan.first_stage
        settings = {
            "--model": model,
            "--kl-divergence-base": base,
            "--ctx-size": self.chunk_tokens,
            "--batch-size": self.chunk_tokens,  # Left out, it would hold the logits of 16 chunks at once.
            "--threads": len(stage.cpus) or None,
            "--n-gpu-layers": None if stage.engine_offloads else stage.gpu_layers or 0,
            "--n-cpu-moe": stage.cpu_expert_layers or None,
            "--device": device_flag(plan, plan.engines[0]),
        }
        given = (pair for pair in settings.items() if pair[1] is not None and pair[0] not in plan.lacks)
        return [str(word) for pair in given for word in pair]

    def environment(self, plan: Plan) -> Mapping[str, str]:
        of_gpu = gpu_environment(plan.engines[0]) if plan.device.gpu_backend == "cuda" else {}
        return {**of_gpu, "GGML_NO_BACKTRACE": "1"}

    def ends_chunk(self, line: str) -> bool:
        return bool(_RECORDED_ROW.search(line) or _COMPARED_ROW.search(line))

    def planned_chunks(self, base: Path) -> int | None:
        with suppress(OSError, struct.error), base.open("rb") as file:
            mark, _, _, chunks = _BASE_HEADER.unpack(file.read(_BASE_HEADER.size))
            return int(chunks) if mark == _BASE_MARK else None
        return None

    def scores(self, lines: Sequence[str]) -> list[ChunkScore]:
        rows = list(filter(None, map(_COMPARED_ROW.search, lines)))
        if [int(row["chunks"]) for row in rows] != list(range(1, len(rows) + 1)):
            return []
        running_kl = [float(row["kl"]) for row in rows]
        if rows and (final := next(filter(None, map(_FINAL_MEAN.search, lines)), None)):
            running_kl[-1] = float(final[1])
        running_same_top = [float(row["same_top"]) / 100 for row in rows]
        return list(map(ChunkScore, _own_means(running_kl), _own_means(running_same_top)))

    def program_in_image(self, image: str) -> str:
        return program_in(image, self.program)

    def how_to_get(self, image: str) -> str:
        if is_makers_own(image):
            return "Of llama.cpp's own images, those whose tag begins with `full` have it."
        if image:
            return (
                "Name an image that has all of llama.cpp's tools, or install llama.cpp outside a container."
            )
        return (
            "`edge-tuner setup` installs a llama.cpp that has it. "
            f"In a build of your own, run: cmake --build build --target {self.program}"
        )


def _own_means(running_means: Sequence[float]) -> list[float]:
    """All chunks have the same number of scored tokens."""
    sums = [count * mean for count, mean in enumerate(running_means, 1)]
    return [after - before for before, after in zip([0.0, *sums], sums, strict=False)]
