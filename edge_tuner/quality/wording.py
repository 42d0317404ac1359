"""Quality as text and as JSON, for the window and the commands alike."""

from collections.abc import Mapping

from edge_tuner.schema.run.quality import Quality, QualityResult
from edge_tuner.schema.units import count_of, format_bytes

NOT_A_RANKING = (
    "KL divergence is what a file loses against a larger file of its own model, and 0 is no loss. "
    "It does not say which of two models is better."
)

Row = tuple[str, ...]

_NEGLIGIBLE_KL = 5e-7


def format_kl(kl_divergence: float) -> str:
    """Gives three significant digits, and never an exponent."""
    if kl_divergence < _NEGLIGIBLE_KL:
        return "0"
    return f"{kl_divergence:#.3g}".rstrip(".") if kl_divergence >= 1e-3 else f"{kl_divergence:.6f}"


def quality_cell(quality: Quality | None) -> str:
    """Returns a few words for a table. The quality's `note` explains them."""
    if quality is None:
        return "–"
    if quality.wer is not None:
        return f"{quality.wer:.1%} WER"
    if quality.basis == "reference":
        return "reference"
    if quality.basis == "measured":
        return format_kl(quality.kl_divergence or 0)
    return f"about {quality.kl_divergence:.2g}" if quality.kl_divergence else "unquantized"


def interval_text(figure: Quality | QualityResult) -> str:
    if figure.interval is None:
        return "–"
    show = format_kl if figure.wer is None else "{:.1%}".format
    return " to ".join(map(show, figure.interval))


def measured_note(result: QualityResult) -> str:
    interval = f"The 95% interval is {interval_text(result)}"
    if result.wer is not None or result.reference is None:
        words = count_of(result.scored, "word")
        return f"Measured on {words} of {result.sample.name}, with {result.engine}. {interval}."
    return (
        f"Measured against {result.reference.name}, on {count_of(result.scored, 'token')} of "
        f"{result.sample.name}. {interval}, and the top token agrees in {result.same_top_token or 0:.1%}."
    )


def result_table(results: Mapping[str, QualityResult]) -> tuple[list[Row], Row]:
    """Returns the rows and the header for the results of one measurement."""
    first = next(iter(results.values()))
    if first.wer is None:
        header = "Model", "Quantization", "Size", "KL divergence", "95% interval", "Same top token"
        return list(map(_divergence_row, results.values())), header
    change = ("Against the reference",) if first.reference else ()
    return list(map(_word_error_row, results.values())), (
        *("Model", "Size", "Word error rate", "95% interval"),
        *change,
    )


def _divergence_row(result: QualityResult) -> Row:
    return (
        result.model.name,
        result.model.quantization,
        format_bytes(result.model.size_bytes),
        format_kl(result.kl_divergence or 0),
        interval_text(result),
        f"{result.same_top_token or 0:.1%}",
    )


def _word_error_row(result: QualityResult) -> Row:
    wer = result.wer or 0
    row = result.model.name, format_bytes(result.model.size_bytes), f"{wer:.1%}", interval_text(result)
    if result.reference_wer is None or result.wer_change_interval is None:
        return row
    low, high = result.wer_change_interval
    verdict = "within noise" if low <= 0 <= high else "worse" if low > 0 else "better"
    change = f"{100 * (wer - result.reference_wer):+.1f} points ({100 * low:+.1f} to {100 * high:+.1f})"
    return *row, f"{change.replace('-', '−')}, {verdict}"


def method_lines(results: Mapping[str, QualityResult]) -> list[str]:
    """Returns the sentences that go below `result_table`."""
    first = next(iter(results.values()))
    reference = first.reference
    if first.wer is not None or reference is None:
        lines = [f"Measured on {count_of(first.scored, 'word')} of {first.sample.name}, with {first.engine}."]
        if reference and first.reference_wer is not None:
            lines.append(
                f"The reference, {reference.name}, has a word error rate of {first.reference_wer:.1%}."
            )
        return lines
    tokens = count_of(min(result.scored for result in results.values()), "token")
    lines = [
        f"Measured against {reference.name} ({reference.quantization}), on {tokens} of {first.sample.name}, "
        f"with {first.engine}.",
        NOT_A_RANKING,
    ]
    lines += (
        f"{result.model.name} is larger than the reference, so its figure is not shown as its loss elsewhere."
        for result in results.values()
        if result.model.size_bytes > reference.size_bytes
    )
    return lines


def results_json(results: Mapping[str, QualityResult]) -> dict[str, object]:
    """`results` are by what `--model` takes."""
    first = next(iter(results.values()))
    reference = first.reference
    return {
        "models": [_result_json(model, result) for model, result in results.items()],
        "reference": reference
        and {"name": reference.name, "sha256": reference.sha256, "wer": first.reference_wer},
        "sample": first.sample.name,
    }


def _result_json(model: str, result: QualityResult) -> dict[str, object]:
    return {
        "model": model,
        "kl_divergence": result.kl_divergence,
        "interval": result.interval,
        "same_top_token": result.same_top_token,
        "wer": result.wer,
        "wer_change_interval": result.wer_change_interval,
        "scored": result.scored,
        "quantization": result.model.quantization,
        "size_bytes": result.model.size_bytes,
        "sha256": result.model.sha256,
        "engine": result.engine,
        "made": result.made,
    }
