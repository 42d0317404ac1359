"""Which figure a file is given, and how texts and stored results are read."""

import gzip
import hashlib
from pathlib import PurePosixPath

import pytest
from msgspec.structs import replace

from edge_tuner.app.models.quality.lookup import has_quality_copy
from edge_tuner.models.gguf.profile import read_gguf_file
from edge_tuner.quality.known import KnownQuality
from edge_tuner.quality.texts import read_sample_text
from edge_tuner.quality.wording import quality_cell
from edge_tuner.schema.errors import BadInputError
from edge_tuner.storage.files.document import to_json
from edge_tuner.storage.profiles import bundled_models
from edge_tuner.storage.quality import (
    keep_result,
    keep_result_if_newer,
    quality_folder,
    result_path,
    stored_results,
)
from edge_tuner.worker.resident.yielding import YieldingQuality
from tests.support.builders import GGUF, TEXT
from tests.support.quality import result_of, scored

F16, Q8, Q4 = scored("F16", 16), scored("Q8_0", 8), scored("Q4_K_M", 4)


def test_what_is_not_measured_is_assumed_from_a_named_source():
    quality = KnownQuality().of(GGUF)
    assert (quality.basis, quality.kl_divergence, quality_cell(quality)) == (
        "assumed",
        0.031273,
        "about 0.031",
    )
    assert "Llama 3 8B" in quality.note
    assert quality_cell(KnownQuality().of(bundled_models()[TEXT])) == "unquantized"
    assert KnownQuality().of(replace(GGUF, quantization="UD-Q4_K_XL")) is None
    assert KnownQuality().of(bundled_models()["whisper-tiny"]) is None


def test_the_largest_reference_counts_and_then_the_latest_result():
    results = (
        result_of(Q4, F16, 0.05, made="2026-01-01"),
        result_of(Q4, F16, 0.06, made="2026-02-01"),
        result_of(Q4, Q8, 0.04, made="2026-03-01"),
    )
    assert quality_cell(KnownQuality(results).of(GGUF, Q4.sha256)) == "0.0600"


def test_a_divergence_from_itself_or_from_a_smaller_file_is_not_a_loss():
    known = KnownQuality((result_of(Q8, Q8, 0), result_of(Q8, Q4, 0.05)))
    assert known.of(replace(GGUF, quantization="Q8_0"), Q8.sha256).basis == "assumed"


def test_a_loss_against_a_quantized_reference_has_that_ones_typical_loss_added():
    loss = KnownQuality((result_of(Q4, Q8, 0.04),)).loss_of(GGUF, Q4.sha256)
    assert (loss.kl_divergence, loss.is_assumed) == (pytest.approx(0.041355), True)
    assert not KnownQuality((result_of(Q4, F16, 0.04),)).loss_of(GGUF, Q4.sha256).is_assumed


def test_an_older_copy_replaces_no_result_and_a_damaged_file_hides_no_other():
    newer = result_of(Q4, F16, 0.06, made="2026-02-01")
    keep_result(newer)
    keep_result_if_newer(result_of(Q4, F16, 0.05, made="2026-01-01"))
    (quality_folder() / "cut.json").write_text('{"format": 1, "made"')
    assert stored_results() == [newer]


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", " \r\n").encode("utf-8-sig"),
        lambda text: f"\n{text}\n\n".encode("utf-16"),
        lambda text: text.replace("é", "e\N{COMBINING ACUTE ACCENT}").encode(),
        lambda text: gzip.compress(text.encode()),
    ],
)
def test_a_text_is_the_same_however_it_was_saved(save, tmp_path):
    text = "Le café était fermé.\nNous sommes rentrés à pied."
    (plain := tmp_path / "plain.txt").write_bytes(text.encode())
    (other := tmp_path / "other.txt").write_bytes(save(text))
    described, read = read_sample_text(other)
    assert (read, described.sha256) == (text, read_sample_text(plain)[0].sha256)


def test_only_the_start_of_a_long_text_is_read_and_a_pdf_is_refused(tmp_path):
    (path := tmp_path / "long.txt").write_bytes(b"word " * 1_000_000 + b"\0")
    assert len(read_sample_text(path)[1]) <= 64_000
    path.write_bytes(b"%PDF-1.7\n" + bytes(100))
    with pytest.raises(BadInputError, match="PDF"):
        read_sample_text(path)


def test_a_devices_result_may_be_removed_only_once_this_computer_has_it():
    result = result_of(Q4, F16, 0.05, made="2026-02-01")
    name = result_path(Q4.sha256, F16.sha256, result.sample.sha256).name
    original = PurePosixPath("/device/quality", name), to_json(result).decode()
    assert not has_quality_copy(*original)
    keep_result(replace(result, made="2026-01-01"))
    assert not has_quality_copy(*original)
    keep_result(result)
    assert has_quality_copy(*original)


def test_a_device_reads_no_whole_file_while_a_job_is_being_timed(files):
    models = [read_gguf_file(files.q4)]
    sizes = [models[0].file_bytes]
    busy = YieldingQuality(timed_job=lambda: "a run")
    assert not busy.known(models, sizes).hashes
    idle = YieldingQuality(timed_job=lambda: None).known(models, sizes)
    assert idle.hashes == {str(files.q4): hashlib.sha256(files.q4.read_bytes()).hexdigest()}
    assert busy.known(models, sizes) == idle
