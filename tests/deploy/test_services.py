"""One deployment folder for several services."""

import sys

import pytest

from edge_tuner.app.deploying.exports import EXPORTS
from edge_tuner.deploy.folder import read_deployment
from edge_tuner.schema.errors import BadInputError
from edge_tuner.storage.devices import find_device, read_device
from tests.support.exports import all_text
from tests.support.processes import cli, cli_json
from tests.support.services import ASSISTANT, services_for

SERVICES = [word for name, model in ASSISTANT.items() for word in ("--service", f"{name}={model}")]
ON_JETSON = ("--device", "orin-nano", *SERVICES)


def test_each_service_is_launched_as_it_was_planned_within_its_share(tmp_path):
    setup = services_for(read_device(find_device("orin-nano")), values={"tts.engines": 2})
    for _ in range(2):  # A second export replaces the first.
        paths = EXPORTS["folder"].write(setup, tmp_path).paths
    whole = read_deployment(tmp_path)
    assert list(whole.services) == list(ASSISTANT)
    for name, planned in setup.services.items():
        deployed = whole.services[name]
        assert deployed.plan == planned.plan
        assert [(spec.arguments, spec.environment, spec.cpus) for spec in deployed.specs] == [
            (spec.arguments, spec.environment, spec.cpus) for spec in planned.specs()
        ]
    assert [path.parent for path in paths if path.suffix == ".service"] == [tmp_path]
    assert str(tmp_path.home()) not in all_text(tmp_path)

    listing = tmp_path / "deployment.yaml"
    listing.write_text(listing.read_text().replace("- tts", "- ../tts"))
    with pytest.raises(BadInputError, match="cannot name a service"):
        read_deployment(tmp_path)


def test_the_command_writes_a_folder_unless_the_native_files_are_asked_for(tmp_path):
    assert (
        "Wrote deployment.yaml, services, edge-tuner-"
        in cli("export", *ON_JETSON, "-o", tmp_path / "d").stdout
    )
    native = cli_json("export", *ON_JETSON, "--format", "native", "-o", tmp_path / "n")
    assert native["files"] == [str(tmp_path / "n" / name / "engine-0.sh") for name in ASSISTANT]
    for name in ASSISTANT:
        in_folder = tmp_path / "d/services" / name / "engine-0.sh"
        assert in_folder.read_text() == (tmp_path / "n" / name / "engine-0.sh").read_text()
    refused = cli("export", *ON_JETSON, "--format", "native", "-o", tmp_path / "a.sh", status=2)
    assert "name a folder" in refused.stderr
    cli("export", *ON_JETSON, "--reserve", "Other=7GiB", "-o", tmp_path / "full", status=3)
    assert not (tmp_path / "full").exists()


def test_a_flag_in_any_service_needs_consent(tmp_path):
    cli("export", *ON_JETSON, "-o", tmp_path)
    file = tmp_path / "services/tts/deployment.yaml"
    file.write_text(file.read_text().replace("  - --uri\n", "  - --debug\n  - --uri\n"))
    assert "with the flags --debug. --allow" in cli("serve", tmp_path, status=2).stderr


@pytest.mark.skipif(sys.platform != "linux", reason="a unit needs systemd")
def test_the_prepared_unit_opens_the_same_wyoming_ports(tmp_path):
    cli("export", *SERVICES, "--engine", "simulated", "-o", tmp_path)
    assert "needs --wyoming-port" in cli("serve", tmp_path, "--wyoming-host", "::1", status=2).stderr
    done = cli("serve", tmp_path, "--prepare", "--wyoming-port", 10300, "--wyoming-host", "0.0.0.0")
    assert "Wyoming has no keys" in done.stderr
    [unit] = (tmp_path / "prepared").iterdir()
    assert "--wyoming-port 10300 --wyoming-host 0.0.0.0" in unit.read_text()
