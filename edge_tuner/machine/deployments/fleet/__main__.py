"""The program that the playbook runs as root, with `stage` or `prune`, and a request as JSON on its input.

A playbook installs the build that exported it, so this is no interface between releases.
"""

import os
import sys
from pathlib import Path

import msgspec

from edge_tuner.machine.deployments.fleet.versions import Order, prune
from edge_tuner.schema.errors import EdgeTunerError


class _StageRequest(msgspec.Struct):
    order: Order
    environment: dict[str, str | int]


class _PruneRequest(msgspec.Struct):
    root: str
    good_version: str


def _stage(request: _StageRequest) -> None:
    from edge_tuner.machine.deployments.fleet.staging import stage  # which pruning need not wait for

    os.umask(0o022)  # The user that serves must be able to read it all.
    os.environ.update({name: str(value) for name, value in request.environment.items()})
    stage(request.order, print)


def _prune(request: _PruneRequest) -> None:
    for path in prune(Path(request.root), request.good_version):
        print(f"Removed {path}.")


def main() -> None:
    request = sys.stdin.buffer.read()
    try:
        if sys.argv[1] == "stage":
            _stage(msgspec.json.decode(request, type=_StageRequest))
        else:
            _prune(msgspec.json.decode(request, type=_PruneRequest))
    except (EdgeTunerError, OSError, msgspec.ValidationError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
