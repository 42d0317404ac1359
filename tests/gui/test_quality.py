"""Quality on the Tune page and on the Compare page."""

from pathlib import Path

from edge_tuner.app.tuning.tuning import StoredTuning
from edge_tuner.gui.pages.compare.contrast import ContrastView
from edge_tuner.models.gguf.profile import read_gguf_file
from edge_tuner.storage.projects import write_project
from tests.gui.test_compare_page import cells, show
from tests.quality.test_floor import setup_of, tuned
from tests.support.builders import cpu_device, plan_for
from tests.support.quality import write_variant
from tests.support.runs import write_run
from tests.support.window import PATIENCE_MS, click, said


def test_the_floor_is_offered_only_for_a_gguf_file(window):
    window.go_to("Tune")
    assert not window.page("Tune").goal.form.rows["max_kl_divergence"].isVisible()


def test_applying_another_file_changes_the_projects_model(qtbot, open_app, tmp_path):
    f16, q4 = (write_variant(tmp_path, name) for name in ("F16", "Q4_K_M"))
    write_project(setup_of(f16, 0.05).project, tmp_path / "project.yaml")
    window = open_app(tmp_path / "project.yaml")
    qtbot.waitUntil(lambda: window.document.project.model == str(f16), timeout=PATIENCE_MS)
    page = window.page("Tune")
    page.searches.tuning = StoredTuning(Path(), tuned(window.document.whole))
    window.go_to("Tune")
    page.refresh()
    assert page.goal.form.rows["max_kl_divergence"].isVisible()
    assert "The quality floor rests on an assumed loss for tiny-Q4_K_M" in said(page.verdict)

    click(page.apply)
    assert window.document.project.model == str(q4)
    assert window.document.setup.plan.model.quantization == "Q4_K_M"
    assert "Applied." in said(page.verdict)


def test_compare_marks_a_typical_loss_and_names_its_source(qtbot, window, home, tmp_path):
    for minute, name in enumerate(("Q8_0", "Q4_K_M")):
        plan = plan_for(cpu_device(), read_gguf_file(write_variant(tmp_path, name)))
        write_run(home / "runs", minute, [100, 200], plan=plan, engine="llamacpp")
    show(qtbot, window, 2)
    table = window.compare_page.findChild(ContrastView).figures
    assert cells(table)["KL divergence"] == ["about 0.0014", "about 0.031", "–", "–", "assumed"]
    assert "Llama 3 8B" in table.item(table.rowCount() - 1, 2).toolTip()
