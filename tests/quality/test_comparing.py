"""Quality in a comparison of runs, and in its report."""

from msgspec.structs import replace

from edge_tuner.models.content import fingerprint
from edge_tuner.models.gguf.profile import read_gguf_file
from edge_tuner.results.comparisons.compare import compare
from edge_tuner.results.wording import difference_rows
from edge_tuner.storage.quality import keep_result
from tests.support.builders import cpu_device, plan_for
from tests.support.processes import cli, cli_json
from tests.support.quality import result_of, scored_file, write_variant
from tests.support.runs import write_run


def quality_rows_of(tmp_path, *paths):
    runs = []
    for minute, path in enumerate(paths, len(list(tmp_path.glob("run-*")))):
        plan = plan_for(cpu_device(), read_gguf_file(path))
        fields = {"plan": plan, "engine": "llamacpp", "weights_fingerprint": fingerprint([path])}
        runs.append(write_run(tmp_path, minute, [100, 200], **fields))
    rows = difference_rows(compare(runs).contrasts[0])
    return [(row[1], row[2], row[-1]) for row in rows if "KL" in row[0] or "top token" in row[0]]


def test_runs_show_what_was_measured_of_their_files_later_and_under_another_name(files, tmp_path):
    load = "--engine", "simulated", "--requests", "1", "--output-tokens", "2", "--rate", "100"
    runs = [cli_json("run", "--model", path, *load)["folder"] for path in (files.f16, files.q4)]
    renamed = files.q4.rename(tmp_path / "<b>.gguf")
    keep_result(result_of(scored_file(renamed), replace(scored_file(files.f16), name="<i>"), 0.05))

    (pair,) = cli_json("compare", *runs)["others"][0]["quality"]
    assert (pair["baseline"]["basis"], pair["value"]["kl_divergence"]) == ("reference", 0.05)
    assert "Quality of B. Measured against <i>, on 1,000 tokens" in cli("compare", *runs).stdout
    cli("report", *runs, "-o", tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert ">+0.0500<" in page
    assert ">0.0450 to 0.0550<" in page
    assert "Measured against &lt;i&gt;" in page


def test_a_typical_loss_is_marked_and_never_set_against_another_model(files, tmp_path):
    wider = write_variant(tmp_path / "other", "Q8_0", width=512)
    assert quality_rows_of(tmp_path, files.q8, files.q4) == [("about 0.0014", "about 0.031", "assumed")]
    assert not quality_rows_of(tmp_path, wider, files.q4)
    assert not quality_rows_of(tmp_path, files.q4, files.q4)

    keep_result(result_of(scored_file(files.q4), scored_file(files.f16), 0.05))
    assert quality_rows_of(tmp_path, wider, files.q4) == [
        ("–", "0.0500", "two models: no ranking"),
        ("–", "90.0%", "measured"),
    ]
    assert quality_rows_of(tmp_path, files.q8, files.q4)[0][2] == "partly assumed"
