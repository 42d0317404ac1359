"""Commands of Edge Tuner's own, as the user would type them."""

import os
import shlex
import subprocess
import sys


def own_command(*arguments: str) -> str:
    join = subprocess.list2cmdline if sys.platform == "win32" else shlex.join
    return f"{os.environ.get('EDGE_TUNER_COMMAND', 'edge-tuner')} {join(arguments)}"
