"""The quality that has been measured on a machine, and what its models' files hold."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from edge_tuner.models.content import content_hash, weights_files
from edge_tuner.models.gguf.same_model import why_not_same_model
from edge_tuner.quality.known import KnownQuality
from edge_tuner.schema.errors import BadInputError
from edge_tuner.schema.plan.model import ModelProfile
from edge_tuner.schema.run.quality import QualityResult
from edge_tuner.storage.quality import stored_results


class Quality:
    def results(self) -> list[QualityResult]:
        return stored_results()

    def known(self, models: list[ModelProfile], measured_sizes: list[int]) -> KnownQuality:
        """Returns the machine's results, and the hashes of those of the models that may have been measured.

        Only a file of a measured size is read, and only once. `measured_sizes` are of the caller's results.
        """
        results = stored_results()
        sizes = {*measured_sizes, *sizes_in(results)}
        hashes = {}
        for model in models if sizes else ():
            with suppress(OSError, BadInputError):
                files = weights_files(model)
                if sum(path.stat().st_size for path in files) in sizes and (sha256 := self._hash_of(files)):
                    hashes[model.location] = sha256
        return KnownQuality(tuple(results), hashes)

    def differences(self, model: ModelProfile, others: list[ModelProfile]) -> list[str]:
        """Returns why each of the other GGUF files is not of this model, or nothing for one that is.

        Where a file is not on the machine, nothing can be told, and nothing is returned for it.
        """
        own = weights_files(model)
        return [
            why_not_same_model(own[0], files[0]) if own and files else ""
            for files in map(weights_files, others)
        ]

    def _hash_of(self, files: Sequence[Path]) -> str:
        return content_hash(files) if files else ""


def sizes_in(results: Sequence[QualityResult]) -> set[int]:
    return {file.size_bytes for result in results for file in (result.model, result.reference) if file}
