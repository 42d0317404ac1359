import shlex

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from edge_tuner.machine.ssh.address import Address
from edge_tuner.schema.errors import BadInputError


@pytest.mark.parametrize(
    ("typed", "normal", "ssh_words"),
    [
        ("jetson.local", "ssh://jetson.local", "jetson.local"),
        (" nv@Orin_2 \n", "ssh://nv@Orin_2", "-l nv Orin_2"),
        ("SSH://nv@192.0.2.7:2222/", "ssh://nv@192.0.2.7:2222", "-p 2222 -l nv 192.0.2.7"),
        ("ann@lab.example@board", "ssh://ann@lab.example@board", "-l ann@lab.example board"),
        ("nv@2001:db8::7", "ssh://nv@[2001:db8::7]", "-l nv 2001:db8::7"),
        ("[fe80::1%usb0]:22", "ssh://[fe80::1%usb0]:22", "-p 22 fe80::1%usb0"),
    ],
)
def test_an_address_has_one_normal_form(typed, normal, ssh_words):
    address = Address.parse(typed)
    assert str(address) == normal
    assert Address.parse(normal) == address
    assert address.ssh_words == ssh_words.split()


@pytest.mark.parametrize(
    ("typed", "problem"),
    [
        ("", "not a device's address"),
        ("nv@", "not a device's address"),
        ("@board", "not a device's address"),
        ("a:b:c", "not a device's address"),
        ("http://board", "over SSH only"),
        ("-oProxyCommand=true", "cannot be a host's name"),
        ("-l@board", "cannot be given as a user's name"),
        ("board;true", "cannot be a host's name"),
        ("$(true)@board", "cannot be given as a user's name"),
        ("two words", "cannot be a host's name"),
        ("board\nmore", "cannot be a host's name"),
        ("[fe80::1%`true`]", "cannot be a host's name"),
        ("board/folder", "cannot be a host's name"),
        ("board:ssh", "must be a number"),
        ("board:0", "from 1 to 65535"),
        ("board:65536", "from 1 to 65535"),
        ("b" * 1000, "at most 400"),
    ],
)
def test_a_bad_address_is_refused_with_its_reason(typed, problem):
    with pytest.raises(BadInputError, match=problem):
        Address.parse(typed)


def test_a_password_in_an_address_is_refused_and_not_repeated():
    with pytest.raises(BadInputError, match="Leave the password out") as refusal:
        Address.parse("ssh://nv:hunter2@board")
    assert "hunter2" not in str(refusal.value)


@given(st.text("ab1:@[]%-. \n'\"$`;|&<>(){}*?~#!\\=,", max_size=6))
@example("a@b")
def test_no_accepted_name_is_an_option_or_means_anything_to_a_shell(typed):
    try:
        address = Address.parse(typed)
    except BadInputError:
        return
    for name in filter(None, (address.host, address.user)):
        assert shlex.quote(name) == name
        assert not name.startswith(("-", "%", "="))
