"""Reads what this machine's private folder holds. It loads no installer, so every command can afford it."""

from edge_tuner.installers.store import Receipt, model_slot, private_folder, read_receipt
from edge_tuner.kinds.table import KINDS
from edge_tuner.schema.installs.receipts import Installed, Receipts


def read_receipts() -> Receipts:
    return Receipts(
        folder=str(private_folder()),
        engines={kind: _installed(receipt) for kind in KINDS if (receipt := read_receipt(kind))},
        models={kind: _installed(receipt) for kind in KINDS if (receipt := read_receipt(model_slot(kind)))},
    )


def _installed(receipt: Receipt) -> Installed:
    return Installed(
        title=receipt.title,
        path=str(receipt.path),
        folder=str(receipt.path.parent),
        image=receipt.image,
        source=receipt.source,
        size_bytes=receipt.size_bytes,
        installed_at=receipt.installed_at,
    )
