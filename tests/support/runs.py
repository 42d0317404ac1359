"""Records and run folders with chosen figures."""

from pathlib import Path

import msgspec
from msgspec.structs import replace

from edge_tuner.app.project.edits import edited
from edge_tuner.results.stored import open_run
from edge_tuner.results.summaries.tally import Tally
from edge_tuner.schema.project.project import Project, Targets
from edge_tuner.schema.run.records import RequestRecord, RunInfo
from tests.support.builders import cpu_device, plan_for

# As the first release wrote it. Every later one must open it.
RELEASED = Path(__file__).parents[1] / "data/run-format-1"


def record(arrival_s, first_s, end_s, engine=0, tokens=11, **fields):
    whole = RequestRecord(
        id=0,
        state="completed",
        arrival_s=arrival_s,
        input_tokens=8,
        asked_tokens=tokens,
        engine=engine,
        dispatched_s=arrival_s,
        first_output_s=first_s,
        last_output_s=end_s,
        ended_s=end_s,
        output_tokens=tokens,
    )
    return replace(whole, **fields)


def summarize(records, samples=(), engines=1, targets=None):
    tally = Tally(engines, targets or Targets())
    for ended in records:
        tally.add_record(ended)
    tally.samples += samples
    return tally.summary()


def write_run(parent, minute, ttfbs_ms, *, error="It broke.", values=None, **fields):
    """A TTFB of None is a request that failed."""
    failed = {"state": "failed", "error": error, "first_output_s": None}
    records = [
        replace(
            record(index, index + (ms or 0) / 1000, index + 1 + (ms or 0) / 1000),
            id=index,
            **({} if ms else failed),
        )
        for index, ms in enumerate(ttfbs_ms)
    ]
    info = RunInfo(
        version="1",
        started=f"2025-01-01T10:{minute:02}:00+00:00",
        state="finished",
        engine="attached",
        simulated=False,
        project=edited(Project(endpoints=("http://127.0.0.1:1",)), "", **(values or {})),
        plan=None,
        task="chat",
        summary=summarize(records),
    )
    (folder := parent / f"run-{minute}").mkdir(parents=True)
    (folder / "run.json").write_bytes(msgspec.json.encode(replace(info, **fields)))
    (folder / "requests.jsonl").write_bytes(msgspec.json.Encoder().encode_lines(records))
    (folder / "samples.jsonl").touch()
    return open_run(folder)


def write_runs_of_two_files(parent):
    """Their models' long paths differ only near the end."""
    plan = plan_for(cpu_device())
    runs = []
    for minute, quantization in enumerate(("F16", "Q8_0")):
        name = f"Model-With-A-Long-Name-Instruct-2507-{quantization}"
        model = replace(plan.model, name=name, folder="/home/someone/models/of/mine", file=f"{name}.gguf")
        runs.append(write_run(parent, minute, [5, 6], engine="vllm", plan=replace(plan, model=model)))
    return runs
