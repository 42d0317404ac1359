"""Calls to a part of the tests' own. The device's end runs in this process, behind a pair of sockets."""

import inspect
import math
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import msgspec
import pytest

from edge_tuner.engines.children.protocol import ProtocolError
from edge_tuner.kinds.kind import Kind
from edge_tuner.kinds.table import KINDS
from edge_tuner.machine.far.connection import Connection
from edge_tuner.machine.far.messages import CarriedError
from edge_tuner.machine.far.server import serve_client
from edge_tuner.machine.far.signatures import public_methods, signature_of
from edge_tuner.machine.far.sockets import hang_up, in_background
from edge_tuner.machine.far.wire import Greeting
from edge_tuner.machine.parts.table import PARTS
from edge_tuner.machine.ssh.address import Address
from edge_tuner.machine.ssh.failures import LinkDownError
from edge_tuner.schema.child_messages import OnProgress, Progress
from edge_tuner.schema.errors import BadInputError, CancelledError, EdgeTunerError
from edge_tuner.workloads.files.recognition import UnknownColumnsError
from tests.support.processes import wait_for


class Toy:
    def __init__(self):
        self.was_cancelled = threading.Event()
        self.meeting = threading.Barrier(8)

    def echo(self, kind: Kind, data: bytes = b"own", *, limit: float = 1) -> tuple[Kind, bytes, float]:
        return kind, data, limit

    def meet(self, number: int) -> int:
        self.meeting.wait(30)
        return number

    def work(self, *, on_progress: OnProgress, cancelled=lambda: False) -> None:
        on_progress(Progress("Working", 1, 2))
        wait_for(cancelled)
        self.was_cancelled.set()
        raise CancelledError("It was undone.")

    def refuse(self) -> None:
        raise UnknownColumnsError("No such columns.", ["a", "b"])

    def crash(self) -> None:
        raise KeyError("oops")

    def path(self) -> str:
        return Path("/")

    def _private(self) -> None:
        pass


@pytest.fixture
def far(monkeypatch):
    monkeypatch.setitem(PARTS, "toy", Toy)
    near_end, far_end = socket.socketpair()
    toy = Toy()
    serving = in_background("server", serve_client, far_end, SimpleNamespace(toy=toy), None)

    def read():
        try:
            return near_end.recv(65_536)
        except OSError:
            return b""

    shell = SimpleNamespace(
        address=Address("board"),
        read=read,
        write=near_end.sendall,
        last_words=str,
        close=partial(hang_up, near_end),
    )
    connection = Connection(shell)
    connection.start(lambda _: None)

    def call(method, **arguments):
        return connection.call("toy", method, signature_of(Toy, method), arguments)

    yield SimpleNamespace(call=call, toy=toy, connection=connection, far_end=far_end)
    connection.close("The test has ended.")
    serving.join()


def test_arguments_and_results_keep_their_types(far):
    kind = KINDS["llamacpp"]
    data = bytes(range(256)) * 8192
    assert far.call("echo", kind=kind) == (kind, b"own", 1)
    assert far.call("echo", kind=kind, data=data, limit=math.inf) == (kind, data, math.inf)


def test_calls_run_side_by_side_and_each_gets_its_own_result(far):
    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(lambda number: far.call("meet", number=number), range(8))) == [*range(8)]


def test_progress_comes_on_the_callers_thread_and_a_cancelled_call_says_how_it_ended(far):
    seen = []

    def note(progress):
        seen.append((progress, threading.current_thread()))

    with pytest.raises(CancelledError, match="It was undone") as raised:
        far.call("work", on_progress=note, cancelled=lambda: bool(seen))
    assert seen == [(Progress("Working", 1, 2), threading.current_thread())]
    assert raised.value.exit_status == 130


def test_an_interrupted_caller_cancels_its_call(far):
    def interrupt(_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        far.call("work", on_progress=interrupt)
    assert far.toy.was_cancelled.wait(30)


def test_a_call_that_is_cut_off_fails_here_and_is_cancelled_there(far):
    with pytest.raises(LinkDownError, match="The link to board broke"):
        far.call("work", on_progress=lambda _: far.far_end.shutdown(socket.SHUT_RDWR))
    assert far.toy.was_cancelled.wait(30)
    with pytest.raises(LinkDownError):
        far.call("refuse")


def test_an_error_keeps_its_class_status_and_details(far):
    with pytest.raises(UnknownColumnsError, match=r"^No such columns\.$") as raised:
        far.call("refuse")
    assert (raised.value.names, raised.value.exit_status) == (["a", "b"], 2)


def test_an_error_of_an_unknown_class_becomes_its_nearest_known_base():
    carried = CarriedError.of(BadInputError("No."))
    unknown = msgspec.structs.replace(carried, classes=("os.system", *carried.classes))
    assert type(unknown.as_error()) is BadInputError


def test_a_bug_on_the_device_fails_only_its_call(far):
    with pytest.raises(EdgeTunerError, match=r"on the device, in toy\.crash\. KeyError: 'oops'"):
        far.call("crash")
    with pytest.raises(ProtocolError, match="does not travel"):
        far.call("path")
    with pytest.raises(ProtocolError, match=r"no such call to toy\._private"):
        far.connection.call("toy", "_private", signature_of(Toy, "refuse"), {})
    assert far.call("echo", kind=KINDS["vllm"])[0] is KINDS["vllm"]


def test_text_between_frames_is_passed_over(far):
    far.far_end.sendall("A background job says héllo\n".encode())
    assert far.call("echo", kind=KINDS["vllm"])[1] == b"own"


def test_a_damaged_frame_ends_the_link_and_is_never_delivered(far):
    far.far_end.sendall(b"\xff\x01" + bytes(4) + (5).to_bytes(4, "big") + bytes(4) + b"hello")
    assert "Another program wrote into it" in str(wait_for(lambda: far.connection.error))


def test_a_greeting_is_found_among_other_text():
    assert Greeting.parse(f"Welcome{Greeting.ours()}\r\n".encode()) == Greeting.ours()
    assert Greeting.parse("Error: There is no command '_link'.") is None


def what_cannot_travel(annotation):
    """Returns the types inside an annotation that would not come out of a link as they went in."""
    found = []
    seen = set()

    def visit(node):
        if id(node) in seen:
            return
        seen.add(id(node))
        if isinstance(node, msgspec.inspect.AnyType):
            found.append(node)
        elif isinstance(node, msgspec.inspect.CustomType):
            if node.cls is not Kind:
                found.append(node.cls)
        elif isinstance(node, msgspec.inspect.Field):
            visit(node.type)
        elif isinstance(node, tuple | msgspec.inspect.Type):
            for child in node if isinstance(node, tuple) else msgspec.structs.astuple(node):
                visit(child)

    visit(msgspec.inspect.type_info(annotation))
    return found


def test_the_check_of_types_finds_a_path_deep_inside():
    class Holder(msgspec.Struct):
        paths: dict[str, list[Path | None]]

    assert what_cannot_travel(tuple[int, Holder]) == [Path]


@pytest.mark.parametrize("part", PARTS.values(), ids=PARTS)
def test_every_method_of_every_part_can_travel(part):
    methods = public_methods(part)
    assert {name for name in dir(part()) if not name.startswith("_")} == set(methods)
    for name in methods:
        signature = signature_of(part, name)
        for parameter in signature.parameters.parameters.values():
            assert parameter.kind in (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)
        for annotation in (*signature.argument_types.values(), signature.result_type):
            msgspec.msgpack.Decoder(annotation)
            assert not what_cannot_travel(annotation), name
