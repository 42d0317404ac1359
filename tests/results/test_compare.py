import math
import random

import pytest

from edge_tuner.results.comparisons.compare import compare
from edge_tuner.results.comparisons.noise import difference
from edge_tuner.schema.errors import BadInputError
from edge_tuner.schema.project.project import Project
from edge_tuner.schema.units import GIB
from tests.support.builders import cpu_device, plan_for
from tests.support.processes import cli, cli_json
from tests.support.runs import write_run

OTHER = {"policy": "round_robin"}


@pytest.fixture
def runs(tmp_path):
    def runs(order, *ttfbs_ms, **others):
        """`order` says which set-up each minute's run had. B has another policy, and `others`."""
        return [
            write_run(
                tmp_path,
                minute,
                each if isinstance(each, list) else [each] * 20,
                **({"values": OTHER, **others} if side == "B" else {}),
            )
            for minute, (side, each) in enumerate(zip(order, ttfbs_ms, strict=True))
        ]

    return runs


def contrast(runs):
    (only,) = compare(runs).contrasts
    return only


def test_runs_in_turn_give_the_paired_interval_which_drift_does_not_widen(runs):
    found = contrast(runs("ABABAB", 100, 79, 200, 180, 300, 281))
    ttfb = found.differences["ttfb_p95_ms"]
    assert (ttfb.verdict, ttfb.change) == ("better", pytest.approx(-20))
    assert ttfb.interval == pytest.approx((-20 - 4.303 / 3**0.5, -20 + 4.303 / 3**0.5))
    assert (found.settings, found.flags) == ({"policy": ("Least inflight", "Round robin")}, ())
    assert found.conclusion.startswith("B is better than A")


def test_the_first_run_names_the_baseline(runs):
    assert (
        contrast(runs("ABABAB", 100, 79, 200, 180, 300, 281)[::-1]).differences["ttfb_p95_ms"].verdict
        == "worse"
    )


def test_a_difference_that_the_repeats_do_not_agree_on_is_within_noise(runs):
    assert contrast(runs("ABBAAB", 100, 70, 120, 110, 100, 80)).conclusion.endswith("within noise.")


@pytest.mark.parametrize("order", ["AB", "ABAB", "AAABBB"])
def test_without_three_pairs_in_turn_the_noise_is_unknown(runs, order):
    made = runs(order, *(100 + index if side == "A" else 10 for index, side in enumerate(order)))
    found = contrast(made * 3)
    assert (found.differences["ttfb_p95_ms"].interval, "noise unknown" in found.conclusion) == (None, True)


def test_a_set_up_is_no_different_from_itself_even_when_chance_suggests_so(runs):
    made = runs("AAAAAA", 100, 80, 101, 80, 100, 81)
    assert {each.verdict for each in contrast(made).differences.values()} == {"within noise", "no different"}
    assert "no different" in contrast(made).conclusion
    assert {each.verdict for each in contrast([made[0]] * 2).differences.values()} == {"no different"}


@pytest.mark.parametrize("pairs", [3, 12])
def test_equal_set_ups_that_drift_are_called_different_one_time_in_twenty(pairs):
    generator, wrong = random.Random(1), 0
    for _ in range(2000):
        level, values = 100, []
        for _ in range(2 * pairs):
            level *= generator.gauss(1, 0.05)
            values.append(level * generator.gauss(1, 0.1))
        wrong += difference(values[::2], values[1::2], paired=True, lower_is_better=True).verdict in (
            "better",
            "worse",
        )
    assert 0.03 < wrong / 2000 < 0.06


def test_shedding_load_does_not_win(runs):
    shed = [10] * 18 + [None] * 2
    found = contrast(runs("ABABAB", 100, shed, 101, shed, 102, shed))
    ttfb = found.differences["ttfb_p95_ms"]
    assert (ttfb.value, ttfb.verdict, found.differences["lost"].verdict) == (math.inf, "worse", "worse")


def test_when_both_sides_lose_requests_the_conclusion_rests_on_how_many(runs):
    few, many = [9] * 18 + [None] * 2, [9] * 10 + [None] * 10
    found = contrast(runs("ABABAB", few, many, few, many, few, many))
    assert found.differences["ttfb_p95_ms"].verdict == "noise unknown"
    assert found.conclusion.startswith("B is worse than A, beyond noise. The share not completed is 50.0%")


def test_a_files_requests_make_the_set_up_and_not_its_name(tmp_path):
    def made(minute, digest, **values):
        return write_run(tmp_path, minute, [10 + minute], values=values, workload_digest=digest)

    original, namesake = (
        made(0, "one", source="/a/t.csv", speed=2.0),
        made(1, "two", source="/b/t.csv", speed=2.0),
    )
    assert contrast([original, namesake]).conclusion.startswith("Not like for like")
    assert contrast([original, made(2, "one", source="/r/workload.jsonl.gz")]).settings == {}


@pytest.mark.parametrize(
    ("others", "flag"),
    [
        ({"simulated": True}, "simulated and the other is real"),
        ({"workload_digest": "other"}, "different workloads"),
        ({"sent_digest": "other"}, "fitted to its own context"),
        ({"values": {"mode": "concurrency"}}, "different workloads"),
    ],
)
def test_runs_that_are_not_alike_are_flagged_and_get_no_winner(runs, others, flag):
    found = contrast(runs("ABABAB", 100, 50, 101, 50, 102, 50, **others))
    assert (flag in found.flags[0], found.conclusion.startswith("Not like for like")) == (True, True)


def test_a_comparison_needs_two_runs_with_requests(runs):
    whole, empty = runs("AB", 100, [])
    for chosen, message in (([whole], "at least two"), ([whole, empty], "run-1 has no requests")):
        with pytest.raises(BadInputError, match=message):
            compare(chosen)


def test_the_command_repeats_two_set_ups_in_turn(place):
    load = "--requests", 4, "--concurrency", 4, "--input-tokens", 20, "--output-tokens", 8
    load += "--device", place.device
    first, second = (cli_json("run", *load, "--set", f"max_num_seqs={users}")["folder"] for users in (1, 4))
    words = cli("compare", first, second).stdout
    assert ("noise unknown" in words, "planned max_num_seqs" in words) == (True, True)
    result = cli_json("compare", first, second, "--repeat", 3)
    (other,) = result["others"]
    assert (other["pairs"], len(other["figures"]["ttfb_p95_ms"]["interval"])) == (3, 2)
    assert other["figures"]["ttfb_p95_ms"]["change"] < 0
    newest = [run["folder"] for run in cli_json("runs")["runs"]][5::-1]
    assert (newest[::2], newest[1::2]) == (result["baseline"]["runs"], other["runs"])


@pytest.fixture
def two_boards(tmp_path):
    """Three runs on a small board, and after them three on a larger one with the same name."""
    boards = [("ssh://me@small.local", 4 * GIB, 200), ("ssh://large.local:2222", 8 * GIB, 100)]
    return [
        write_run(
            tmp_path,
            3 * place + repeat,
            [ttfb_ms + repeat * (1 + place)] * 20,
            engine="vllm",
            project=Project(device=address),
            plan=plan_for(cpu_device(ram=ram)),
        )
        for place, (address, ram, ttfb_ms) in enumerate(boards)
        for repeat in range(3)
    ]


def test_two_machines_are_two_set_ups_whose_runs_need_not_take_turns(two_boards):
    found = contrast(two_boards)
    assert found.settings["machine"] == ("small.local", "large.local:2222")
    assert found.hardware == {"RAM": ("4.0 GiB", "8.0 GiB")}
    assert (found.pairs, found.differences["ttfb_p95_ms"].verdict) == (3, "better")
    assert "3 runs from each machine" in contrast(two_boards[2:4]).conclusion


def test_the_command_and_the_report_name_each_machine_and_its_hardware(two_boards, tmp_path):
    folders = [run.folder for run in two_boards[2:4]]
    shown = cli_json("compare", *folders)
    assert [shown["baseline"]["machine"], shown["others"][0]["machine"]] == [
        "small.local",
        "large.local:2222",
    ]
    assert shown["others"][0]["hardware"] == {"RAM": {"baseline": "4.0 GiB", "value": "8.0 GiB"}}
    cli("report", *folders, "-o", tmp_path / "both.html")
    for text in (cli("compare", *folders).stdout, (tmp_path / "both.html").read_text("utf-8")):
        assert all(word in text for word in ("machine small.local", "Hardware", "8.0 GiB"))


def test_runs_of_two_machines_are_not_repeated_in_turn(two_boards):
    refused = cli("compare", two_boards[0].folder, two_boards[3].folder, "--repeat", 3, status=2)
    assert "different machines (large.local:2222, small.local)" in refused.stderr
