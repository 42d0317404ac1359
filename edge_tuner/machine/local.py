"""The machine that this program runs on."""

from edge_tuner.machine.machine import Machine, OnEvent, WorkerLink
from edge_tuner.machine.parts.table import PARTS
from edge_tuner.machine.worker_client import WorkerClient


class LocalMachine(Machine):
    """Its parts work in this process, and its worker is a child that ends with this process."""

    address = ""
    label = "this machine"

    def __init__(self) -> None:
        for name, part in PARTS.items():
            setattr(self, name, part())

    def open_worker(self, on_event: OnEvent) -> WorkerLink:
        return WorkerClient(on_event)

    def close(self) -> None:
        pass


LOCAL = LocalMachine()
