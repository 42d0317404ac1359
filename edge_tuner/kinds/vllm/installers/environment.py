"""An environment for vLLM's wheels, which are installed with uv, as its makers advise."""

from collections.abc import Sequence
from pathlib import Path

from edge_tuner.installers import conda
from edge_tuner.installers.python_environment import PYTHON_AND_UV, make_python_environment, write_launcher
from edge_tuner.schema.child_messages import OnProgress
from edge_tuner.schema.installs.orders import Download

EXTRAS = "[audio]"  # what it needs to read a recording


def python_packages(scratch: Path) -> tuple[Download, ...]:
    """Returns Python, uv and the compilers. Triton compiles C at its first use, and torch compiles C++.

    The compilers come first on the engine's PATH, where CUDA 13's nvcc would refuse a GCC after 15.
    """
    return conda.packages_for([*PYTHON_AND_UV, "gcc <16", "gxx <16"], scratch)


def install_vllm(
    python: Sequence[Download],
    requirement: str,
    uv_options: Sequence[str],
    folder: Path,
    on_progress: OnProgress,
) -> Path:
    """Makes the environment in `folder`, and returns the script that starts vLLM in it."""
    prefix = make_python_environment(python, [requirement], uv_options, folder, "vLLM", on_progress)
    return write_launcher(prefix, folder / "vllm")
