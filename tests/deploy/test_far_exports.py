"""Exports for a device over SSH are written here, and are right for the device."""

import shlex

from edge_tuner.app.machines.pool import close_machines
from tests.support.builders import write_gguf
from tests.support.containers import after
from tests.support.exports import all_text
from tests.support.processes import cli


def export(device, *options, **how):
    return cli("export", "--device", device.address, "--engine", "llamacpp", *options, **how)


def mounts_in(script):
    return after(shlex.split(script.read_text().partition("\nexec ")[2].replace("\\\n", "")), "--mount")


def test_a_container_gets_the_devices_files_and_an_export_works_while_that_is_off(sshd, tmp_path):
    """The device cannot see `tmp_path`, so only a launch line that is made here would mount the template."""
    model = write_gguf(sshd.user_home / "small.gguf")
    (ours := tmp_path / "template.txt").touch()
    (theirs := sshd.user_home / "grammar.txt").touch()
    flags = f"extra_flags=--chat-template-file {ours} --grammar-file {theirs}"
    options = ("--model", "~/small.gguf", "--image", "acme/engine", "--set", flags, "-o", tmp_path / "e.sh")
    export(sshd, *options)
    assert mounts_in(tmp_path / "e.sh") == [
        f"type=bind,source={path},target={path},readonly" for path in (model, theirs)
    ]
    close_machines()
    sshd.cut()
    export(sshd, *options)
    assert mounts_in(tmp_path / "e.sh") == [f"type=bind,source={model},target={model},readonly"]


def test_a_deployment_names_neither_the_address_nor_a_path_of_this_machine(fake_ssh, tmp_path):
    model = write_gguf(fake_ssh.user_home / "small.gguf")
    fake_ssh.environment["EDGE_TUNER_COMMAND"] = "/private/edge-tuner"
    said = export(fake_ssh, "--model", "~/small.gguf", "--format", "folder", "-o", tmp_path / "d").stdout
    assert "  /private/edge-tuner serve . --prepare" in said.splitlines()
    written = all_text(tmp_path / "d")
    assert str(model) in written
    for foreign in ("ssh://", "tester@", f"{tmp_path}/"):
        assert foreign not in written
    assert "that holds it" in cli("serve", tmp_path / "d", "--device", fake_ssh.address, status=2).stderr
