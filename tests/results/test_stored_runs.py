"""Runs that are opened again: repeated, moved, cut off, and reported."""

import csv
import json
import resource
import shutil
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import pytest
from msgspec.structs import replace

from edge_tuner.app.project.sources import read_host
from edge_tuner.app.runs.repeats import restored, restored_project
from edge_tuner.app.runs.reports import write_report
from edge_tuner.machine.local import LOCAL
from edge_tuner.results.stored import open_run
from edge_tuner.schema.errors import BadInputError
from tests.support.builders import write_trace
from tests.support.processes import alive, cli, cli_json, descendants, json_lines, named, start_cli, wait_for
from tests.support.runs import RELEASED, write_run

HOSTILE = '=HYPERLINK("x")<script>alert(1)</script><img src=x>'


@pytest.fixture
def moved(tmp_path):
    return shutil.copytree(RELEASED, tmp_path / "moved")


def test_a_run_of_format_1_from_another_machine_opens_whole_and_runs_again(moved):
    stored, run = json.loads((moved / "run.json").read_text()), open_run(moved)
    # The release did not store the speed for one user, which its records still give.
    recounted = replace(run.tally.summary(), one_user_tokens_per_s=None)
    assert (run.info.partial, len(run.records), recounted) == (False, 4, run.summary)
    assert run.summary.itl_ms.p50 == stored["summary"]["itl_ms"]["p50"] > 0
    again = open_run(Path(cli_json("run", moved)["folder"]))
    assert (again.info.workload_digest, again.info.plan.device.title) == (
        run.info.workload_digest,
        run.info.plan.device.title,
    )


def test_a_run_is_repeated_from_its_own_copy_once_its_trace_has_changed(server, tmp_path):
    trace = write_trace(tmp_path / "t.jsonl", [(0, 40, 4, [1]), (100, 60, 6, [1]), (9000, 5, 5)])
    reshaping = "--max-requests", 2, "--speed", 2, "--set", "length_scale=0.5"
    cli("run", "--endpoint", server.url, "--workload", trace, *reshaping, "--out", tmp_path / "r")
    assert restored_project(tmp_path / "r").workload.source == str(trace)
    write_trace(trace, [(0, 1, 1)])
    assert "not allowed" in cli("run", tmp_path / "r", status=2).stderr
    cli("run", tmp_path / "r", "--endpoint", server.url)
    sizes = [(len(body["messages"][0]["content"].split()), body["max_tokens"]) for body in server.bodies]
    assert sizes == [(20, 2), (30, 3)] * 2


def rewrite(folder, old, new):
    (folder / "run.json").write_text((folder / "run.json").read_text().replace(old, new))


def test_a_device_profile_that_is_not_here_is_taken_from_the_run(moved, home):
    rewrite(moved, '"orin-nano"', '"/their/board.yaml"')
    assert {restored(moved, read_host(LOCAL)).plan.device for _ in range(2)} == {
        open_run(moved).info.plan.device
    }
    assert len(list(home.glob("devices/*"))) == 1


def test_runs_of_two_machines_are_not_repeated_on_one(moved, tmp_path):
    rewrite(moved, '"orin-nano"', '"this-machine"')
    rewrite(other := shutil.copytree(moved, tmp_path / "other"), "Orin Nano", "Other board")
    assert "differ in their device" in cli("compare", moved, other, "--repeat", 3, status=2).stderr


def test_a_report_never_replaces_a_run(moved):
    assert "a stored run" in cli("report", moved, "-o", moved / "run.json", status=2).stderr


def test_restored_settings_are_checked_as_a_projects_are(moved):
    rewrite(moved, '"speed": 1.0', '"speed": 0')
    with pytest.raises(BadInputError, match="speed must be"):
        restored_project(moved)


def test_a_killed_run_opens_as_partial_with_all_that_was_written(server, tmp_path):
    with start_cli(
        "run", "--endpoint", server.url, "--requests", 9999, "--rate", 50, "--out", tmp_path / "r"
    ) as run:
        wait_for(lambda: (tmp_path / "r/requests.jsonl").exists() and len(server.bodies) > 5)
        (worker,) = named(descendants(run.pid), "edge_tuner.worker")
        worker.kill(), run.kill(), run.communicate()
    wait_for(lambda: not alive([worker]))
    written = len(json_lines(tmp_path / "r/requests.jsonl"))
    with (tmp_path / "r/requests.jsonl").open("ab") as file:
        file.write(b'{"id":7,"error":"\xc3' + bytes(50))
    result = cli_json("runs", tmp_path / "r")
    assert (result["partial"], result["requests"]["completed"], result["ttfb_ms"]["p50"] > 0) == (
        True,
        written,
        True,
    )
    assert f"1 line could not be read, from line {written + 1}" in result["warnings"][1]


def test_a_run_that_fills_the_disk_says_so_and_opens_as_partial(server, tmp_path):
    def fill_at_12_kb():
        resource.setrlimit(resource.RLIMIT_FSIZE, (12_000, 12_000))

    load = "--requests", 100, "--concurrency", 2, "--out", tmp_path / "r"
    assert (
        "is incomplete"
        in cli("run", "--endpoint", server.url, *load, status=1, preexec_fn=fill_at_12_kb).stderr
    )
    run = open_run(tmp_path / "r")
    assert (run.info.partial, len(run.records)) == (
        True,
        (tmp_path / "r/requests.jsonl").read_text().count("}"),
    )
    assert 10 < run.summary.requests.completed < 100


def test_a_copy_that_lacks_requests_is_partial(moved):
    (moved / "requests.jsonl").write_text((moved / "requests.jsonl").read_text().partition("\n")[0])
    assert (open_run(moved).info.partial, "1 of 4 requests" in open_run(moved).summary.warnings[0]) == (
        True,
        True,
    )


def test_the_list_has_the_newest_first_and_names_a_broken_run(home):
    assert "no runs" in cli("runs").stdout
    for minute in (2, 10, 3):
        write_run(home / "runs", minute, [5])
    (home / "runs/run-3/run.json").write_text('{"format": 3}')
    listed = cli("runs")
    assert [line.split()[0] for line in listed.stdout.splitlines()] == ["Run", "run-10", "run-2"]
    assert "A newer Edge Tuner may open it" in listed.stderr
    assert "1 completed" in cli("runs", "run-2").stdout
    assert "is not a run" in cli("report", "run-4", status=2).stderr


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name.endswith(("href", "src"))]

    def handle_data(self, data):
        self.text += data


def test_a_report_is_one_page_with_charts_and_the_figures_as_csv_and_json(moved, tmp_path):
    files = cli_json("report", moved, cwd=tmp_path)["files"]
    assert [Path(name).name for name in files] == ["report.html", "report.json", "requests.csv", "runs.csv"]
    html, figures, requests, runs = (tmp_path / name for name in files)
    page, summary = Page(html), open_run(moved).summary
    assert (page.tags.count("svg") >= 8, all(link.startswith("#") for link in page.links)) == (True, True)
    assert ("not measurements" in page.text, "KV cache in use" in page.text) == (True, True)
    assert json.loads(figures.read_text())["runs"][0]["ttfb_ms"]["p95"] == summary.ttfb_ms.p95
    rows, (run,) = (
        list(csv.DictReader(each.read_text("utf-8-sig").splitlines())) for each in (requests, runs)
    )
    assert (len(rows), float(run["ttfb_ms_p95"])) == (4, summary.ttfb_ms.p95)


def test_text_from_files_and_engines_stays_text(tmp_path):
    values = {"source": f"/{HOSTILE.replace('/', '')}.csv"}
    runs = [write_run(tmp_path, 0, [5, 6]), write_run(tmp_path, 1, [5, None], error=HOSTILE, values=values)]
    html, _, *sheets = write_report(runs, tmp_path / "out")
    page = Page(html)
    assert (HOSTILE in page.text, {"script", "img"} & set(page.tags), "B against A" in page.text) == (
        True,
        set(),
        True,
    )
    cells = [
        cell
        for sheet in sheets
        for row in csv.reader(sheet.read_text("utf-8-sig").splitlines())
        for cell in row
    ]
    assert (f"'{HOSTILE}" in cells, [cell for cell in cells if cell.startswith("=")]) == (True, [])


def test_any_chart_is_a_png_or_an_svg(moved, tmp_path):
    runs = [open_run(moved)]
    assert write_report(runs, tmp_path / "a.png", "inflight")[0].read_bytes().startswith(b"\x89PNG")
    drawn = ElementTree.parse(write_report(runs, tmp_path / "a.svg", "kv")[0])
    assert "KV cache in use (%) (simulated)" in list(drawn.getroot().itertext())
    with pytest.raises(BadInputError, match=r"no chart 'power'.*inflight, ttfb"):
        write_report(runs, tmp_path / "a.svg", "power")
