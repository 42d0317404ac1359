"""Heavy calls to the resident give way to a job that is measuring."""

import hashlib

import pytest

from edge_tuner.machine.parts.runs import FilePiece
from edge_tuner.machine.sending.messages import Piece
from edge_tuner.machine.sending.parcels import parcel_of
from edge_tuner.schema.errors import EdgeTunerError
from edge_tuner.schema.project.project import Project
from edge_tuner.schema.run.jobs import OpenJob
from edge_tuner.schema.units import MIB
from edge_tuner.worker.resident import yielding

JOB = OpenJob(id="", kind="tuning", project=Project(), started="", runs=0)


def test_a_job_that_begins_ends_the_hashing_and_what_has_arrived_is_kept(tmp_path):
    jobs = []
    files = yielding.YieldingFiles(lambda: next(iter(jobs), None))
    (path := tmp_path / "load.csv").write_bytes(content := bytes(2 * MIB))
    parcel = parcel_of(path)
    files.begin_receiving(parcel)
    files.receive(parcel.source, [Piece(path.name, 0, content)])
    digests = {path.name: hashlib.sha256(content).hexdigest()}
    with pytest.raises(EdgeTunerError, match="busy with a tuning"):
        files.finish_receiving(
            parcel.source, digests, on_progress=lambda _: jobs.append(JOB), cancelled=lambda: False
        )
    assert files.begin_receiving(parcel).arrived_bytes == {path.name: len(content)}


def test_nothing_is_installed_beside_a_job():
    with pytest.raises(EdgeTunerError, match="Installing would skew its timings"):
        yielding.YieldingInstalls(lambda: JOB).install(None, None, on_progress=print, cancelled=bool)


@pytest.mark.parametrize(("job", "pauses_s"), [(None, []), (JOB, [0.5])])
def test_a_mirror_is_read_slowly_only_beside_a_job(job, pauses_s, tmp_path, monkeypatch):
    paused_s = []
    monkeypatch.setattr(yielding.time, "sleep", paused_s.append)
    (tmp_path / "file").write_bytes(bytes(MIB))
    assert yielding.YieldingRuns(lambda: job).read(str(tmp_path), [FilePiece("file", 0, MIB)]) == [bytes(MIB)]
    assert paused_s == pauses_s
