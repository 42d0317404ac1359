"""What each quantization typically loses, for files that have not been measured.

The figures are the column KLD of the "LLaMA 3 8b Scoreboard" in llama.cpp's tools/perplexity/README.md,
which sets each quantization against F16 on Wikitext-2. Where the table has a quantization both with and
without an importance matrix, this is the larger loss, without one. IQ1_S has the row "WT 10m".
"""

from edge_tuner.schema.run.quality import Quality

_SOURCE = "Llama 3 8B on Wikitext-2, in the README of llama.cpp's perplexity tool"
_UNQUANTIZED = ("F32", "F16", "BF16")
_KL_DIVERGENCES = {
    "Q8_0": 0.001355,
    "Q6_K": 0.005452,
    "Q5_K_M": 0.010762,
    "Q5_K_S": 0.016595,
    "Q5_1": 0.018045,
    "Q5_0": 0.022239,
    "Q4_K_M": 0.031273,
    "IQ4_NL": 0.035742,
    "IQ4_XS": 0.036334,
    "Q4_K_S": 0.043136,
    "Q4_1": 0.071683,
    "Q4_0": 0.071940,
    "Q3_K_L": 0.087176,
    "Q3_K_M": 0.101913,
    "IQ3_M": 0.102534,
    "IQ3_S": 0.111278,
    "IQ3_XS": 0.138693,
    "IQ3_XXS": 0.183625,
    "Q3_K_S": 0.228217,
    "IQ2_M": 0.325989,
    "Q2_K_S": 0.403360,
    "IQ2_S": 0.439197,
    "Q2_K": 0.445132,
    "IQ2_XS": 0.546290,
    "IQ2_XXS": 0.812022,
    "IQ1_M": 1.393084,
    "IQ1_S": 2.254554,
}


def is_unquantized(quantization: str) -> bool:
    return quantization in _UNQUANTIZED


def typical_quality(quantization: str) -> Quality | None:
    """Returns None for a quantization that the source does not have."""
    if is_unquantized(quantization):
        return Quality(
            basis="assumed", kl_divergence=0.0, note="Assumed: it is not quantized, so it loses nothing."
        )
    if quantization not in _KL_DIVERGENCES:
        return None
    return Quality(
        basis="assumed",
        kl_divergence=_KL_DIVERGENCES[quantization],
        note=f"Assumed, not measured: this is what {quantization} loses for {_SOURCE}. "
        "This model may lose several times as much, or less.",
    )
