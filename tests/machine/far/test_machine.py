import queue

import pytest

from edge_tuner.machine.far.link import LinkState
from edge_tuner.machine.local import LOCAL
from edge_tuner.machine.machine import ChildGone
from edge_tuner.machine.ssh.failures import LinkDownError
from edge_tuner.schema.worker_messages import StopEngines
from tests.support.processes import wait_for


def test_a_machine_describes_itself_wherever_it_is(place):
    assert place.machine.hardware.describe().title == LOCAL.hardware.describe().title


def test_a_link_to_the_worker_ends_without_an_error(place):
    events = queue.SimpleQueue()
    worker = place.machine.open_worker(events.put)
    worker.send(StopEngines())
    worker.close()
    assert [events.get() for _ in range(events.qsize())][-1] == ChildGone(None)


def test_one_real_login_carries_every_call(sshd):
    machine = sshd.connect()
    device = machine.hardware.describe()
    assert machine.engines.survey(device).device == device
    assert sshd.network.connections == 1


def test_calls_fail_at_once_while_the_link_is_down_and_work_when_it_is_back(sshd):
    machine = sshd.connect()
    sshd.cut()
    wait_for(lambda: machine.link.status == "down")
    with pytest.raises(LinkDownError, match="There is no link to board"):
        machine.models.cached()
    sshd.restore()
    wait_for(lambda: machine.link == LinkState("up"))
    assert machine.models.cached() == {}
