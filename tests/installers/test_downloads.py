"""Downloads and archives, and the guard that keeps tests on this machine."""

import subprocess
import sys
import tarfile
from urllib.parse import urlsplit

import pytest
from msgspec.structs import replace

from edge_tuner.engines.programs import find_installation
from edge_tuner.installers.archives import unpack
from edge_tuner.installers.downloads import fetch, pieces_of
from edge_tuner.installers.releases import release_files
from edge_tuner.installers.usual_folders import usual_folders
from edge_tuner.kinds.llamacpp.kind import LlamaCpp
from edge_tuner.schema.errors import EdgeTunerError
from edge_tuner.schema.installs.orders import Download
from edge_tuner.storage.settings import Settings
from tests.support.publisher import Publisher, sha256, tar_of, zip_of

CONTENT = bytes(range(256)) * 4096


@pytest.fixture
def site(no_outside, monkeypatch):
    with Publisher() as site:
        site.assets = site.release("acme/tool", "v1", {"tool.tar.gz": CONTENT})
        monkeypatch.setenv("EDGE_TUNER_GITHUB_API", site.url)
        yield site


def listed():
    return release_files("acme/tool", "v1", "tool.*")


def test_a_request_to_any_host_but_the_listed_ones_ends_at_the_dead_end(site, dead_end, monkeypatch):
    monkeypatch.setenv("no_proxy", "localhost")
    child = [sys.executable, "-c", "import sys, urllib.request; urllib.request.urlopen(sys.argv[1])"]
    for scheme in ("http", "https"):
        assert (
            b"403" in subprocess.run([*child, site.url.replace("http", scheme)], capture_output=True).stderr
        )
    assert (dead_end.take(), site.asked) == ([site.url, urlsplit(site.url).netloc], [])


def test_progress_rises_to_the_listed_size(site, tmp_path):
    seen = []
    (path,) = fetch(listed(), tmp_path, "Downloading", seen.append)
    done = [progress.done_bytes for progress in seen]
    assert path.read_bytes() == CONTENT
    assert (done[0], done[-1], done) == (0, len(CONTENT), sorted(set(done)))
    assert len(done) > 4
    assert str(seen[-1]) == "Downloading: 100% of 1 MiB"


@pytest.mark.parametrize(
    ("fault", "said"),
    [("altered", "does not match its published hash"), ("cut", "broke off"), (503, "answered HTTP 503")],
)
def test_a_faulty_download_is_refused(site, tmp_path, fault, said):
    site.faults["tool.tar.gz"] = fault
    with pytest.raises(EdgeTunerError, match=said):
        fetch(listed(), tmp_path, "", print)


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"size_bytes": len(CONTENT) - 1}, "does not match"),
        ({"digest": "sha256:"}, "No hash is published"),
        ({"digest": f"md5:{'0' * 32}"}, "No hash is published"),
        ({"name": "../tool"}, "outside its folder"),
    ],
)
def test_a_faulty_listing_is_refused(site, tmp_path, change, said):
    with pytest.raises(EdgeTunerError, match=said):
        fetch([replace(*listed(), **change)], tmp_path / "in", "", print)


def test_a_host_that_stops_sending_is_told_from_one_that_is_not_there(site, tmp_path):
    site.faults["tool.tar.gz"] = "stalled"
    with pytest.raises(EdgeTunerError, match="stopped sending: timed out"):
        list(pieces_of(listed()[0].url, timeout_s=1))
    with Publisher() as gone:
        pass
    with pytest.raises(EdgeTunerError, match="cannot be reached: Connection refused"):
        fetch([Download("a", gone.url, 0, f"sha256:{sha256(b'')}")], tmp_path, "", print)


def test_a_release_must_list_the_file_and_its_hash(site):
    with pytest.raises(EdgeTunerError, match="has no file other"):
        release_files("acme/tool", "v1", "other")
    site.assets[0]["digest"] = None
    with pytest.raises(EdgeTunerError, match="No hash is published"):
        listed()
    site.pages["/repos/acme/tool/releases/tags/v1"] = b"<html>Sign in to this network</html>"
    with pytest.raises(EdgeTunerError, match="did not answer with a release"):
        listed()


def link(target, kind=tarfile.SYMTYPE):
    return {"type": kind, "linkname": target}


def test_an_archive_keeps_programs_and_links_to_neighbours_but_not_setuid(tmp_path):
    members = {"./": {"type": tarfile.DIRTYPE}, "./b/lib.so": link("lib.so.1"), "./b/lib.so.1": b"code"}
    (archive := tmp_path / "a.tar.gz").write_bytes(tar_of(members))
    unpack(archive, tmp_path / "in")
    assert (tmp_path / "in/b/lib.so").read_bytes() == b"code"
    assert (tmp_path / "in/b/lib.so.1").stat().st_mode & 0o7777 == 0o755


@pytest.mark.parametrize(
    "build",
    [
        lambda _: ("a.tar.gz", tar_of({"../out": b"x"})),
        lambda out: ("a.tar.gz", tar_of({str(out): b"x"})),
        lambda _: ("a.tar.gz", tar_of({"up": link(".."), "up/out": b"x"})),
        lambda out: ("a.tar.gz", tar_of({"a": link(str(out))})),
        lambda _: ("a.tar.gz", tar_of({"a": link("../out", tarfile.LNKTYPE)})),
        lambda _: ("a.tar.gz", tar_of({"pipe": {"type": tarfile.FIFOTYPE}})),
        lambda _: ("a.zip", zip_of({"a/../../out": b"x"})),
        lambda _: ("a.zip", zip_of({"..\\out": b"x"})),
        lambda _: ("a.zip", zip_of({"C:out": b"x"})),
    ],
)
def test_an_archive_cannot_write_outside_its_folder(tmp_path, build):
    name, content = build(tmp_path / "out")
    (tmp_path / name).write_bytes(content)
    with pytest.raises(EdgeTunerError, match=r"outside its folder|not an ordinary file"):
        unpack(tmp_path / name, tmp_path / "in")
    assert [path.name for path in tmp_path.iterdir()] == [name]


@pytest.mark.parametrize("name", ["a.zip", "a.tar.gz"])
def test_a_damaged_archive_is_named(tmp_path, name):
    (tmp_path / name).write_bytes(tar_of({"a": CONTENT})[:2000])
    with pytest.raises(EdgeTunerError, match=f"{name} is not an archive"):
        unpack(tmp_path / name, tmp_path / "in")


def test_an_engine_is_found_where_its_makers_instructions_build_it(home, tmp_path, monkeypatch):
    program = tmp_path / "me/llama.cpp/build/bin/llama-server"
    program.parent.mkdir(parents=True)
    program.touch(0o755)
    monkeypatch.setenv("HOME", str(tmp_path / "me"))
    monkeypatch.setenv("PATH", "")
    monkeypatch.delenv("EDGE_TUNER_SEARCH")
    monkeypatch.delenv("EDGE_TUNER_LLAMACPP")
    assert find_installation(LlamaCpp(), Settings()).program == str(program)


def test_the_usual_folders_include_a_users_environments(tmp_path, monkeypatch):
    (programs := tmp_path / "[me]/miniforge3/envs/serving/bin").mkdir(parents=True)
    monkeypatch.setenv("HOME", str(tmp_path / "[me]"))
    assert not list(usual_folders())
    monkeypatch.delenv("EDGE_TUNER_SEARCH")
    assert [folder for folder in usual_folders() if folder.startswith(str(tmp_path))] == [str(programs)]
