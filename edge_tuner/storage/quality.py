"""Measured quality: one file for each model, reference and sample, named by their hashes.

A result is a fact about files, and not about a machine. A far machine's are therefore copied into the same
folder as this one's.
"""

from contextlib import suppress
from pathlib import Path

from edge_tuner.schema.errors import BadInputError
from edge_tuner.schema.run.quality import QualityResult
from edge_tuner.storage.files.atomic import write_files
from edge_tuner.storage.files.document import read_document, to_json
from edge_tuner.storage.places import data_folder

_NAMED_DIGITS = 16


def quality_folder() -> Path:
    return data_folder() / "quality"


def result_path(model_sha256: str, reference_sha256: str, sample_sha256: str) -> Path:
    hashes = filter(None, (model_sha256, reference_sha256, sample_sha256))
    return quality_folder() / f"{'-'.join(sha256[:_NAMED_DIGITS] for sha256 in hashes)}.json"


def read_result(path: Path) -> QualityResult | None:
    """Returns None for a file that is missing or damaged. Measuring again replaces it."""
    with suppress(BadInputError):
        result = read_document(path, encoding="utf-8").convert(QualityResult)
        if result.wer is not None or (result.kl_divergence is not None and result.reference):
            return result
    return None


def stored_results() -> list[QualityResult]:
    return list(filter(None, map(read_result, sorted(quality_folder().glob("*.json")))))


def keep_result(result: QualityResult) -> None:
    """Stores a result in the place of any earlier one of the same files."""
    write_files({_path_of(result): to_json(result)})


def keep_result_if_newer(result: QualityResult) -> None:
    stored = read_result(_path_of(result))
    if stored is None or stored.made < result.made:
        keep_result(result)


def _path_of(result: QualityResult) -> Path:
    reference_sha256 = result.reference.sha256 if result.reference else ""
    return result_path(result.model.sha256, reference_sha256, result.sample.sha256)
