"""Two copies of the app do not write in one place at once."""

from datetime import datetime
from pathlib import Path

import pytest

from edge_tuner.results.folder import claim_folder
from edge_tuner.schema.errors import BadInputError, EdgeTunerError
from edge_tuner.storage.files import locks
from edge_tuner.storage.learned import changing_measurements, read_measurements
from edge_tuner.worker.searches import calibration


def test_measurements_are_changed_by_one_at_a_time(monkeypatch):
    monkeypatch.setattr(locks, "_LONGEST_UPDATE_S", 0)
    with changing_measurements() as measurements:
        measurements["first"] = {}
        with pytest.raises(EdgeTunerError, match="still writing"), changing_measurements():
            pass
    with changing_measurements() as measurements:
        measurements["second"] = {}
    assert list(read_measurements()) == ["first", "second"]


def test_a_second_calibration_is_refused_while_the_first_measures(monkeypatch):
    monkeypatch.setattr(calibration, "_measured_calibration", calibration.make_calibration)
    with pytest.raises(EdgeTunerError, match="is calibrating"):
        calibration.make_calibration(None, None)


def test_of_two_runs_that_find_a_folder_empty_only_one_gets_it(tmp_path, monkeypatch):
    monkeypatch.setattr(Path, "glob", lambda *_: iter(()))
    assert claim_folder(str(tmp_path), datetime.now()) == tmp_path
    with pytest.raises(BadInputError, match="Cannot store the run"):
        claim_folder(str(tmp_path), datetime.now())
