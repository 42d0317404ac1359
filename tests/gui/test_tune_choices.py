"""The Tune page with a finished tuning, which a virtual rig has made."""

from pathlib import Path

import pytest
from msgspec.structs import replace

from edge_tuner.app.tuning.tuning import StoredTuning
from tests.support.virtual_rig import VirtualRig, speeds_of
from tests.support.window import click, said

LOAD = {"requests": 20, "rate": 2.0, "max_num_seqs": 1, "hold": "engines cores admission speculation"}


@pytest.fixture
def page(qtbot, window):
    """The device is a bundled one, since the candidates that get a trial depend on the hardware."""
    with qtbot.waitSignal(window.document.changed):
        window.document.choose("", device="jetson-orin-nano-8gb")
    window.document.edit(**LOAD)
    setup = window.document.whole
    record = VirtualRig(setup, speeds_of()).tune()
    page = window.page("Tune")
    page.searches.tuning = StoredTuning(Path(), replace(record, engine=setup.engine_name))
    window.go_to("Tune")
    page.refresh()
    return page


def test_any_measured_set_up_is_applied_from_the_table(page, window):
    before = window.document.project
    record = page.record
    page.table.selectRow(0)
    assert not page.apply.isEnabled()
    measured = {trial.candidate for trial in record.trials}
    loser = next(index for index in record.finalists if index in measured - {record.finding.winner})
    number = 1 + record.finalists.index(loser)
    page.table.selectRow(number)
    click(page.apply)
    users = record.candidates[loser].changes["max_num_seqs"]
    assert window.document.setup.plan.first_stage.max_num_seqs == users
    assert f"Set-up {number} is applied." in said(page.verdict)
    page.table.selectRow(0)
    click(page.apply)
    assert window.document.project == before


def test_the_chart_shows_a_tuning_in_which_every_set_up_lost_requests(page):
    record = page.record
    lossy = replace(record.trials[0].figures, lost=3)
    candidates = tuple(replace(candidate, predicted=lossy) for candidate in record.candidates)
    trials = tuple(replace(trial, figures=lossy) for trial in record.trials)
    page.chart.show_tuning(replace(record, candidates=candidates, trials=trials))
    (left, right), (bottom, top) = page.chart.plot.viewRange()
    across, up = page.chart.items[-1].getData()
    assert len(up) == len(trials)
    assert left < across[0] < right
    assert bottom < up[0] < top
