"""The systemd unit that keeps a deployment serving."""

import re
import sys
from collections.abc import Mapping, Sequence

from edge_tuner.schema.errors import BadInputError, EdgeTunerError

INSTALLED_UNDER = "/opt/edge-tuner"
FLEET_UNIT = "edge-tuner.service"  # whatever the deployment, so that a new one replaces the old

_GPU_GROUPS = ("video", "render")  # JetPack 6 divides the GPU's device files between the two
_DYNAMIC_USER = (
    "DynamicUser=yes",
    "StateDirectory=edge-tuner",
    "Environment=HOME=%S/edge-tuner",
    "# Engines compile kernels into HOME and load them, which systemd 257 and later would forbid.",
    "ExecPaths=%S/private/edge-tuner",
)

_UNIT = """\
# {remark}
[Unit]
Description=Edge Tuner gateway for {name}
After={started_after}

[Service]
# It counts as started once its engines serve, and is restarted if the gateway stops responding.
Type=notify
NotifyAccess=all
WatchdogSec=60
ExecStart={command}
{identity}
# Only the gateway gets SIGTERM: it lets open requests end, and then stops its engines.
KillMode=mixed
TimeoutStopSec=60
Restart=on-failure
RestartSec=5

[Install]
WantedBy=multi-user.target
"""


def unit_name(name: str) -> str:
    return f"edge-tuner-{name}.service"


def portable_unit(name: str, options: Sequence[str], *, gpu: bool, docker: bool) -> str:
    """Returns a unit for any machine that has `edge-tuner` and its engine on systemd's own PATH."""
    return _UNIT.format(
        remark=f"For this folder at {INSTALLED_UNDER}/{name}. `serve --prepare` writes one for any place.",
        name=name,
        started_after=_started_after(docker),
        command=_command(["/usr/bin/env", "edge-tuner", "serve", f"{INSTALLED_UNDER}/{name}", *options]),
        identity="\n".join([*_DYNAMIC_USER, *_group_lines(_groups(gpu=gpu, docker=docker))]),
    )


def local_unit(
    name: str, command: Sequence[str], user: str, environment: Mapping[str, str], *, gpu: bool, docker: bool
) -> str:
    """Returns a unit for this machine, which runs the command as `user`. It raises unless on Linux."""
    if sys.platform != "linux":
        raise EdgeTunerError(
            "It is ready to serve, but starting it at boot is not available here: that needs Linux's systemd."
        )
    return _UNIT.format(
        remark="Written by `edge-tuner serve --prepare`, for this machine.",
        name=name,
        started_after=_started_after(docker),
        command=_command(command),
        identity="\n".join(_user_lines(user, _GPU_GROUPS if gpu else (), environment)),
    )


def fleet_unit(
    name: str,
    command: Sequence[str],
    user: str,
    environment: Mapping[str, str],
    *,
    version: str,
    endpoint: str,
    link: tuple[str, str] | None,
    gpu: bool,
    docker: bool,
) -> str:
    """Returns the unit of one version of an Ansible roll-out on this machine.

    `link` is a folder and the path of a link, which is pointed at that folder before each start.
    """
    lines = _user_lines(user, _groups(gpu=gpu, docker=docker), environment)
    if link:
        lines.append(f"ExecStartPre=+{_command(['/usr/bin/env', 'ln', '-sfnT', *link])}")
    _require_one_line(endpoint)
    # The playbooks of later releases read these two lines, to return to this version.
    return f"# Version: {version}\n# Endpoint: {endpoint}\n" + _UNIT.format(
        remark="Written by Edge Tuner's playbook. Put your own settings in a drop-in, with `systemctl edit`.",
        name=name,
        started_after=_started_after(docker),
        command=_command(command),
        identity="\n".join(lines),
    )


def _groups(*, gpu: bool, docker: bool) -> list[str]:
    groups = list(_GPU_GROUPS) if gpu else []
    if docker:
        groups.append("docker")
    return groups


def _user_lines(user: str, groups: Sequence[str], environment: Mapping[str, str]) -> list[str]:
    """Leaves out the groups that this machine lacks, since systemd would not start the unit."""
    import grp  # Windows has none

    groups_here = {group.gr_name for group in grp.getgrall()}
    variables = (f"Environment={_quoted(f'{variable}={value}')}" for variable, value in environment.items())
    return [f"User={user}", *_group_lines([group for group in groups if group in groups_here]), *variables]


def _group_lines(groups: Sequence[str]) -> list[str]:
    return [f"SupplementaryGroups={' '.join(groups)}"] if groups else []


def _started_after(docker: bool) -> str:
    return "network.target docker.service" if docker else "network.target"


def _command(words: Sequence[str]) -> str:
    return " ".join(_quoted(word.replace("$", "$$")) for word in words)


def _require_one_line(word: str) -> None:
    if not word.isprintable():
        raise BadInputError(f"{word!r} has a control character, so it cannot go in a unit. Rename it.")


def _quoted(word: str) -> str:
    """Returns a word as systemd must be given it, so that it neither splits nor expands it."""
    _require_one_line(word)
    escaped = re.sub(r'(["\\])', r"\\\1", word).replace("%", "%%")
    return word if re.fullmatch(r"[\w/.=:-]+", word) else f'"{escaped}"'
