"""`edge-tuner quality` on language models, with a stand-in for llama.cpp's program."""

import asyncio
import shutil
import signal
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from edge_tuner.app.models.quality.lookup import read_known_quality
from edge_tuner.app.models.quality.measuring import (
    order_for,
    plan_measurement,
    reference_among,
    why_not_measured,
)
from edge_tuner.app.project.sources import read_host
from edge_tuner.kinds.table import KINDS
from edge_tuner.machine.local import LOCAL
from edge_tuner.models.gguf.profile import read_gguf_file
from edge_tuner.quality import divergence
from edge_tuner.quality.divergence import BaseFile, require_free_memory
from edge_tuner.schema.errors import DoesNotFitError, EdgeTunerError
from edge_tuner.schema.project.project import THIS_MACHINE
from edge_tuner.schema.units import GIB, MIB
from edge_tuner.session.engines.machine_lock import MachineLock
from edge_tuner.storage.quality import stored_results
from edge_tuner.storage.settings import change_settings
from tests.support.builders import cpu_device
from tests.support.containers import docker, require_namespaces
from tests.support.processes import alive, cli, cli_json, descendants, named, start_cli, wait_for
from tests.support.quality import FakeLlamaCpp, loss_of, write_variant

__all__ = ["docker"]

SCORER = KINDS["llamacpp"].scorer


def write_words(path, count):
    path.write_text(" ".join(f"word{number}" for number in range(count)))
    return path


def base_files(home):
    return list(home.rglob("*.kld"))


def order_of(files, host=None):
    return order_for(plan_measurement(host or read_host(LOCAL), [str(files.q4)], str(files.f16)))


def record(order, folder):
    """Records a base file in this process, and returns it."""
    folder.mkdir()
    base = BaseFile(folder)
    weights = order.reference.plan.model.location
    asyncio.run(base.record(order.reference, weights, order.sample, order.text, lambda _share: None))
    return base


def test_files_are_measured_on_the_projects_machine_and_known_here_afterwards(place, request, tmp_path):
    llama = FakeLlamaCpp.write(tmp_path / "bin")
    if place.device == THIS_MACHINE:
        request.getfixturevalue("monkeypatch").setenv("EDGE_TUNER_LLAMACPP", str(llama.server))
    else:
        request.getfixturevalue("fake_ssh").environment["EDGE_TUNER_LLAMACPP"] = llama.server
    f16, q8, q4 = (write_variant(place.user_home / "m", name) for name in ("F16", "Q8_0", "Q4_K_M"))
    text = write_words(tmp_path / "own.txt", 4 * 128 + 5)
    names = [f"~/m/{path.name}" for path in (q4, q8, f16)]

    printed = cli_json(
        "quality", *names[:2], "--reference", names[2], "--text", text, "--device", place.device
    )

    for path, model in zip((q4, q8), printed["models"], strict=True):
        assert model["model"].endswith(path.name)
        assert model["kl_divergence"] == pytest.approx(loss_of(path, f16), abs=1e-5)
        assert model["interval"][0] < model["kl_divergence"] < model["interval"][1]
        assert (model["same_top_token"], model["scored"]) == (0.875, 4 * 63)
    assert printed["sample"] == "own.txt"
    assert not base_files(place.home)
    assert len(stored_results()) == len(list(place.home.glob("quality/*.json"))) == 2

    renamed = q4.rename(q4.with_name("other.gguf"))
    models = [read_gguf_file(path) for path in (renamed, f16)]
    known = read_known_quality(place.machine, models)
    assert known.of(models[0]).kl_divergence == printed["models"][0]["kl_divergence"]
    assert [known.of(model).basis for model in models] == ["measured", "reference"]


def test_a_result_follows_the_content_and_is_not_measured_twice(llama, files, tmp_path):
    first = cli("quality", files.q4, "--reference", files.f16).stdout
    assert "Measured against tiny-F16 (F16), on 1,197 tokens of the bundled text" in first
    assert "does not say which of two models is better" in first
    copy = shutil.copy(files.q4, tmp_path / "copy.gguf")

    assert cli("quality", copy, "--reference", files.f16).stdout.splitlines()[1].startswith("copy ")
    assert len(llama.calls()) == 2
    cli("quality", copy, "--reference", files.f16, "--again")
    assert len(llama.calls()) == 4

    with files.q4.open("r+b") as file:
        file.seek(-100_000, 2)
        file.write(b"\1")
    changed, same = read_gguf_file(files.q4), read_gguf_file(copy)
    known = read_known_quality(LOCAL, [changed, same])
    assert (known.of(changed).basis, known.of(same).basis) == ("assumed", "measured")


def patched(path, old, new):
    content = path.read_bytes()
    assert old in content
    path.write_bytes(content.replace(old, new, 1))
    return path


def with_other_last_norm(path):
    """The last norm of the test's model is followed by three matrices."""
    header_of = read_gguf_file(path)
    matrix_bytes = 3 * header_of.hidden_size * header_of.feed_forward_size * 34 // 32
    with path.open("r+b") as file:
        file.seek(-matrix_bytes - 4, 2)
        file.write(b"\0\0\x80?")
    return path


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda folder: write_variant(folder, "Q8_0", width=512), "their widths differ: 512 and 256"),
        (lambda folder: write_variant(folder, "Q8_0", vocabulary=4096), "4,096 and 2,048 tokens"),
        (
            lambda folder: patched(write_variant(folder, "Q8_0"), b"w1000", b"x1000"),
            "token 1,000 is '▁x1000'",
        ),
        (lambda folder: with_other_last_norm(write_variant(folder, "Q8_0")), "blk.1.ffn_norm.weight differs"),
        (lambda _: "smollm2-135m-instruct", "is not a GGUF file"),
        (lambda _: "piper-en_US-ljspeech-medium", "makes speech"),
        (lambda _: "whisper-tiny", "do different tasks"),
    ],
)
def test_another_model_is_refused_with_the_reason(make, reason, llama, files, tmp_path):
    assert reason in cli("quality", make(tmp_path / "other"), "--reference", files.f16, status=2).stderr
    assert not llama.calls()


def test_a_language_model_needs_a_reference(llama, files):
    assert "larger file of the same model" in cli("quality", files.q4, status=2).stderr


def test_a_reference_that_is_the_smaller_file_is_refused_at_once(llama, files):
    told = cli("quality", files.f16, "--reference", files.q4, status=2).stderr
    assert "The reference, tiny-Q4_K_M, is smaller than tiny-F16" in told
    assert not llama.calls()


@pytest.mark.parametrize("words", [0, 200, 300])
def test_a_text_that_is_too_short_says_how_much_is_needed(words, llama, files, tmp_path, home):
    text = write_words(tmp_path / "note.txt", words)
    told = cli("quality", files.q4, "--reference", files.f16, "--text", text, status=2).stderr
    assert "note.txt is too short: a figure with an interval takes at least 384 tokens" in told
    assert not base_files(home)


def test_a_missing_program_is_named_with_the_way_to_get_it(llama, files):
    (llama.folder / "llama-perplexity").unlink()
    told = cli("quality", files.q4, "--reference", files.f16, status=1).stderr
    assert f"llama-perplexity, and there is none beside {llama.server}. `edge-tuner setup`" in told


@pytest.mark.parametrize(
    ("behaviour", "message"),
    [
        ("runs-out", r"ended with status 1, on tiny-Q4_K_M. It said: .*failed to allocate.*\nClose other"),
        ("gives-up", "scored only 1 of 19 chunks, on tiny-Q4_K_M. It said: kl_divergence : failed to eval"),
        ("nan", "not numbers"),
        ("cuts", "did not finish its base file"),
    ],
)
def test_a_program_that_goes_wrong_gives_no_figure(behaviour, message, llama, files, tmp_path):
    llama.behave(behaviour)
    order = order_of(files)
    (model,) = order.models.values()
    with pytest.raises(EdgeTunerError, match=message):
        asyncio.run(record(order, tmp_path / "scratch").compare(model, files.q4, lambda _share: None))


@pytest.mark.parametrize("killed", [False, True])
def test_nothing_is_left_when_it_is_stopped_or_its_worker_is_killed(killed, llama, files, home):
    llama.behave("hangs")
    with start_cli("quality", files.q4, "--reference", files.f16) as command:
        wait_for(lambda: len(llama.calls()) == 2)
        started = descendants(command.pid)
        assert base_files(home)
        assert named(started, "llama-perplexity")
        if killed:
            named(started, "edge_tuner.worker")[0].kill()
        else:
            command.send_signal(signal.SIGINT)
        command.communicate()
    assert command.returncode == (1 if killed else 130)
    wait_for(lambda: not (alive(started) or base_files(home)))
    assert not stored_results()


def test_it_does_not_begin_beside_the_engines_of_another_copy(llama, files):
    with MachineLock().hold():
        told = cli("quality", files.q4, "--reference", files.f16, status=1).stderr
    assert "Another copy of Edge Tuner is running real engines" in told
    assert not llama.calls()


def test_the_base_file_is_cut_to_the_free_disk_or_refused(llama, files, tmp_path, monkeypatch):
    order = order_of(files)
    free = SimpleNamespace(free=256 * MIB + SCORER.base_bytes(order.reference.plan.model, 5))
    monkeypatch.setattr(shutil, "disk_usage", lambda _folder: free)
    record(order, tmp_path / "little")
    assert (tmp_path / "little/base.kld").stat().st_size == free.free - 256 * MIB

    free.free = 200 * MIB
    with pytest.raises(EdgeTunerError, match=r"need 0\.25 GiB of free disk .* has 0\.20 GiB"):
        record(order, tmp_path / "none")


def test_the_largest_vocabulary_in_use_gets_all_chunks_within_the_bound(files):
    gemma = replace(read_gguf_file(files.f16), vocabulary_size=262_208)
    assert SCORER.base_bytes(gemma, divergence.MOST_CHUNKS) < GIB


def test_memory_is_checked_when_planning_and_again_before_the_start(llama, files, monkeypatch):
    with pytest.raises(DoesNotFitError, match=r"tiny-F16 needs .* more memory .* a smaller reference"):
        order_of(files, read_host(LOCAL, cpu_device(ram=280 * MIB)))
    order = order_of(files)
    monkeypatch.setattr(divergence, "probe", lambda: cpu_device(ram_available_bytes=260 * MIB))
    with pytest.raises(DoesNotFitError, match="more memory than is free now"):
        require_free_memory(order.reference)


def test_it_runs_in_the_engines_container_which_may_lack_the_program(docker, files, tmp_path, monkeypatch):
    require_namespaces()
    FakeLlamaCpp.write(docker.folder)
    monkeypatch.delenv("EDGE_TUNER_LLAMACPP")
    change_settings(images={"llamacpp": "acme/llama_cpp"})
    (model,) = cli_json("quality", files.q4, "--reference", files.f16)["models"]
    assert model["kl_divergence"] == pytest.approx(loss_of(files.q4, files.f16), rel=0.02)

    (docker.folder / "llama-perplexity").unlink()
    told = cli("quality", files.q8, "--reference", files.f16, status=1).stderr
    assert "the image acme/llama_cpp has none. Name an image that has all" in told


def test_the_window_is_told_the_reference_or_why_there_is_no_measuring(files, tmp_path, monkeypatch):
    wider = write_variant(tmp_path / "other", "F16", width=512)
    f16, q8, q4, other = map(read_gguf_file, (files.f16, files.q8, files.q4, wider))
    assert reference_among(q4, [q4, q8, f16, other]) == f16
    assert reference_among(f16, [q4, q8, f16, other]) is None
    assert "llama.cpp, which is not installed" in why_not_measured(read_host(LOCAL), q4, f16)
    monkeypatch.setenv("EDGE_TUNER_LLAMACPP", str(FakeLlamaCpp.write(tmp_path / "bin").server))
    assert "the device has none" in why_not_measured(read_host(LOCAL), f16, None)
    assert not why_not_measured(read_host(LOCAL), q4, f16)
