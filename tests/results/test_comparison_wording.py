"""How a comparison reads: its labels, its paths and its units."""

from xml.etree import ElementTree

import pytest
from msgspec.structs import replace

from edge_tuner.results import wording
from edge_tuner.results.comparisons.compare import compare
from edge_tuner.results.comparisons.shortening import differing_parts, without_folders
from edge_tuner.results.labels import change_label
from edge_tuner.results.stored import open_run
from edge_tuner.schema.units import GIB, MIB, bytes_formatter
from tests.support.processes import cli, cli_json
from tests.support.runs import write_run, write_runs_of_two_files


@pytest.mark.parametrize(
    ("values", "shown"),
    [
        (["/home/me/a.gguf", "C:\\My models\\b.gguf"], ["a.gguf", "b.gguf"]),
        (["/m/old/a.gguf", "/m/new/a.gguf"], ["old/a.gguf", "new/a.gguf"]),
        (["/m/one/x/y/a", "/m/two/x/y/a"], ["one/…/a", "two/…/a"]),
        (["--lora /m/a.gguf --x=/m/b", "–"], ["--lora a.gguf --x=b", "–"]),
        (["Qwen/Qwen3-4B", "http://host:1/v1", "1 / 2"], ["Qwen/Qwen3-4B", "http://host:1/v1", "1 / 2"]),
    ],
)
def test_a_path_keeps_only_what_tells_it_from_the_other(values, shown):
    assert without_folders(values) == shown


@pytest.mark.parametrize(
    ("values", "shown"),
    [
        (["small-Q4.gguf", "small-Q8.gguf"], ["small-Q4.gguf", "small-Q8.gguf"]),
        ([f"SmolLM2-135M-Instruct-{kind}.gguf" for kind in ("Q8_0", "Q4_0")], ["…Q8_0.gguf", "…Q4_0.gguf"]),
        ([f"Llama-{size}-Instruct-abliterated-v2-Q4_K_M" for size in ("1B", "3B")], ["…1B…", "…3B…"]),
        (
            ["a long name that two runs share", "a long name that two runs share too"],
            ["…share", "…share too"],
        ),
    ],
)
def test_long_values_lose_only_what_they_share(values, shown):
    assert differing_parts(values) == shown


def test_two_files_of_a_model_are_told_apart_without_their_folder(tmp_path):
    runs = write_runs_of_two_files(tmp_path)
    titles = [wording.side_title(side) for side in compare(runs).sides]
    assert titles == ["A, 1 run: model …F16.gguf", "B, 1 run: model …Q8_0.gguf"]
    folders = [run.folder for run in runs]
    cli("report", *folders, "-o", tmp_path / "r.html")
    for text in (cli("compare", *folders).stdout, (tmp_path / "r.html").read_text("utf-8")):
        assert ("Instruct-2507-Q8_0.gguf" in text, "/home/someone" in text) == (True, False)
    assert cli_json("compare", *folders)["others"][0]["settings"]["model"]["value"].startswith(
        "/home/someone"
    )


def test_no_two_set_ups_have_one_title(tmp_path):
    first = {"policy": "round_robin", "max_inflight": 2}
    settings = {}, first, first | {"queue_size": 7}
    runs = [write_run(tmp_path, minute, [5], values=values) for minute, values in enumerate(settings)]
    assert len({side.trait for side in compare(runs).sides}) == 3


def test_a_name_leads_a_title_unless_both_sides_have_it(tmp_path):
    folders = [run.folder for run in write_runs_of_two_files(tmp_path)]
    for names, title in ((("big", "small"), "A, 1 run: big · model"), (("x", "x"), "A, 1 run: model")):
        for folder, name in zip(folders, names, strict=True):
            change_label(folder, name=name)
        assert wording.side_title(compare(list(map(open_run, folders))).baseline).startswith(title)


@pytest.mark.parametrize(
    ("ttfbs_ms", "row"),
    [
        ((8_000, 14_000), ("8,000 ms", "14,000 ms", "+6,000 ms (+75%)", "+6,000 ms to +6,000 ms")),
        ((12_000, 12_250), ("12.00 s", "12.25 s", "+0.25 s (+2%)", "+0.25 s to +0.25 s")),
    ],
)
def test_a_row_and_the_conclusion_have_one_unit(tmp_path, ttfbs_ms, row):
    runs = [
        write_run(tmp_path, minute, [ttfbs_ms[minute % 2]], values={"queue_size": 1 + minute % 2})
        for minute in range(6)
    ]
    (contrast,) = compare(runs).contrasts
    assert wording.difference_rows(contrast)[1][:5] == ("TTFB p95", *row)
    assert f"{row[1]} for B and {row[0]} for A" in contrast.conclusion


def test_a_runs_percentiles_and_two_sizes_have_one_unit(tmp_path):
    run = write_run(tmp_path, 0, [900, 900, 20_000, 900, 20_000])
    assert wording.timing_rows(run.info, run.summary)[0] == ("TTFB", "900 ms", "20,000 ms", "20,000 ms")
    (row,) = wording.service_rows(replace(run.summary, services={"llm": run.summary}))
    assert row[2:4] == ("900 ms", "20,000 ms")
    sizes = 45 * MIB, 2 * GIB
    assert list(map(bytes_formatter(sizes), sizes)) == ["45 MiB", "2,048 MiB"]


def test_a_reports_percent_axis_ends_at_100_even_when_requests_were_lost(tmp_path):
    folders = [write_run(tmp_path, minute, [5, None]).folder for minute in range(2)]
    cli("report", *folders, "-o", tmp_path / "c.svg")
    upright = [
        text.text
        for text in ElementTree.parse(tmp_path / "c.svg").getroot()
        if text.get("text-anchor") == "end"
    ]
    assert list(filter(None, upright)) == ["0", "20", "40", "60", "80", "100"]


def test_planned_cores_do_not_read_as_a_count():
    assert wording.differing_rows({"planned llm.cores": ("0", "–")}) == [("planned llm.cores", "cpu 0", "–")]
