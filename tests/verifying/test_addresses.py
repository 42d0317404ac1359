"""How devices are named. Nothing here connects to one."""

import pytest

from edge_tuner.app.deploying.addresses import parse_device, parse_devices, read_devices
from edge_tuner.schema.errors import BadInputError


@pytest.mark.parametrize(
    ("typed", "normal"),
    [
        ("kiosk", "http://kiosk:8000"),
        ("kiosk:81", "http://kiosk:81"),
        ("Kiosk.local:81/v1", "http://kiosk.local:81"),
        ("HTTP://Kiosk:81/A", "http://kiosk:81/A"),
        ("[::1]", "http://[::1]:8000"),
        (" https://kiosk/a=b/v1/ ", "https://kiosk/a=b"),
        ("stt=tcp://kiosk:1,llm=kiosk", "stt=tcp://kiosk:1,llm=http://kiosk:8000"),
    ],
)
def test_a_device_may_be_named_briefly(typed, normal):
    assert parse_device(typed) == normal


@pytest.mark.parametrize(
    "typed",
    [
        *("", "a,b", "a;b", '"a"', "-", "a..b", "x" * 64, "kiosk:", "kiosk:port", "10.0.0.0/24"),
        *("ftp://kiosk", "http://a;b", "http://me:secret@kiosk", "llm=a,llm=b"),
    ],
)
def test_what_is_no_address_is_refused(typed):
    with pytest.raises(BadInputError):
        parse_device(typed)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_list_of_devices_reads_however_it_was_saved(tmp_path, encoding):
    (tmp_path / "devices").write_bytes("# Hall\r\na, b:1 # new\r\n\r\n\ta\r\n".encode(encoding))
    assert read_devices(tmp_path / "devices") == ["http://a:8000", "http://b:1"]


def test_a_list_of_devices_names_its_faulty_line_and_has_a_limit():
    with pytest.raises(BadInputError, match="Line 2"):
        parse_devices("a\nftp://b")
    with pytest.raises(BadInputError, match="At most 200"):
        parse_devices(" ".join(f"kiosk-{number}" for number in range(100_000)))


def test_spaces_between_the_services_of_one_device_do_not_part_it():
    assert parse_devices("stt=tcp://a:1, llm = a:2\nb") == ["stt=tcp://a:1,llm=http://a:2", "http://b:8000"]


def test_a_list_without_a_device_is_refused(tmp_path):
    (tmp_path / "devices").write_text("# Hall\n")
    with pytest.raises(BadInputError, match="devices names no device"):
        read_devices(tmp_path / "devices")
