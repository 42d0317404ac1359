"""The tuner among the files of one model, above a floor of quality."""

import pytest
from msgspec.structs import replace

from edge_tuner.app.models.quality.floor import files_to_search
from edge_tuner.app.project.edits import edited
from edge_tuner.app.project.services.setup import read_and_set_up
from edge_tuner.app.project.sources import read_host
from edge_tuner.app.tuning import tuning
from edge_tuner.app.tuning.changes import differences, with_changes, with_settings_of
from edge_tuner.machine.local import LOCAL
from edge_tuner.schema.errors import BadInputError
from edge_tuner.schema.project.project import Project, Service
from edge_tuner.schema.run.trials import TuningRecord
from edge_tuner.search.wording import tuning_json, verdict_lines
from edge_tuner.storage.quality import keep_result
from tests.quality.test_measuring import with_other_last_norm
from tests.support.builders import cpu_device
from tests.support.quality import result_of, scored_file, write_variant
from tests.support.virtual_rig import VirtualRig, speeds_of

HELD = "engines,cores,admission,max_num_seqs,max_num_batched_tokens,prefix_cache_bytes,kv_dtype,speculation"


def setup_of(model, most_kl, **fields):
    project = Project(model=str(model), engine="llamacpp", **fields)
    values = {"max_kl_divergence": most_kl, "hold": HELD, "requests": 20}
    return read_and_set_up(edited(project, "", **values), read_host(LOCAL, cpu_device()))


def tuned(setup):
    """Each file is as quick as it is small."""
    model_files = files_to_search(setup)
    rig = VirtualRig(setup, speeds_of(), model_files=model_files)
    own_bytes = setup.plan.model.file_bytes
    rig.truth = lambda arrangement: rig.speeds.scaled(arrangement.plan.model.file_bytes / own_bytes)
    blank = {"version": "", "started": "", "workload_digest": "", "simulated": False}
    return rig.tune(TuningRecord(engine="llamacpp", project=setup.project, model_files=model_files, **blank))


def test_without_a_floor_no_other_file_is_tried(files):
    record = tuned(setup_of(files.f16, 0))
    assert not any("model" in candidate.changes for candidate in record.candidates)
    assert "floor" not in " ".join(verdict_lines(record))


def test_the_quickest_file_above_an_assumed_floor_wins_and_can_be_applied_and_taken_back(files):
    write_variant(files.f16.parent, "Q2_K")
    setup = setup_of(files.f16, 0.05)
    record = tuned(setup)
    verdict = " ".join(verdict_lines(record))
    assert tuning_json(record)["changes"] == {"model": str(files.q4)}
    assert verdict.startswith("Change to model tiny-Q4_K_M.gguf")
    assert "tiny-Q4_K_M has a KL divergence of about 0.0313. Assumed, not measured" in verdict
    assert (
        "tiny-Q2_K was left out: its assumed KL divergence is 0.445, and at most 0.05 is allowed." in verdict
    )
    assert "The quality floor rests on an assumed loss for" in verdict

    winner = tuning.winner_number(record)
    applied = tuning.applied_setup(record, setup, winner)
    assert (applied.project.model, applied.plan.model.quantization) == (str(files.q4), "Q4_K_M")
    written = with_settings_of(applied.project, setup.project)
    assert differences(setup, setup.project, written) == {"model": str(files.q4)}
    assert tuning.number_in_use(record, applied) == winner
    assert tuning.applied_setup(record, applied, 0).plan == setup.plan


def test_a_measured_loss_takes_the_place_of_the_typical_one(files):
    f16, q8, q4 = map(scored_file, (files.f16, files.q8, files.q4))
    keep_result(result_of(q4, f16, 0.08))
    keep_result(result_of(q8, f16, 0.002))
    record = tuned(setup_of(files.f16, 0.05))
    verdict = " ".join(verdict_lines(record))
    assert tuning_json(record)["changes"] == {"model": str(files.q8)}
    assert "tiny-Q4_K_M was left out: its measured KL divergence is 0.0800" in verdict
    assert "assumed" not in verdict.lower()


def test_a_fine_tune_of_the_same_name_and_shape_is_left_out(files):
    with_other_last_norm(files.q8)
    reasons = {file.model.quantization: file.why_left_out for file in files_to_search(setup_of(files.f16, 1))}
    assert reasons.pop("Q8_0").startswith("it is another model")
    assert reasons == {"F16": "", "Q4_K_M": ""}


def test_a_floor_that_cannot_hold_is_refused(files):
    with pytest.raises(BadInputError, match="tiny-Q4_K_M is itself below the quality floor"):
        files_to_search(setup_of(files.q4, 0.01))
    setup = setup_of(files.q4, 0.05)
    speech = replace(setup.project, model="whisper-tiny", engine="auto")
    with pytest.raises(BadInputError, match="this project has none"):
        files_to_search(read_and_set_up(speech, setup.host))


def test_one_service_of_several_takes_another_file(files):
    services = {"stt": Service(model="whisper-tiny"), "llm": Service(model=str(files.f16), engine="llamacpp")}
    project = edited(Project(services=services, pipeline=("stt", "llm")), "", max_kl_divergence=0.01)
    setup = read_and_set_up(project, read_host(LOCAL, cpu_device()))
    rig = VirtualRig(setup, {}, model_files=files_to_search(setup))
    changes = {"llm.model": str(files.q8)}
    assert rig.arrange(changes).plans["llm"].model.quantization == "Q8_0"
    assert differences(setup, project, with_settings_of(with_changes(setup, changes), project)) == changes
