"""Installs the wheel, the sdist and a git URL, each in a clean environment outside the checkout."""

from pathlib import Path

from bundle.places import ROOT, scratch
from bundle.programs import call_environment, need_programs, run, say, uv
from bundle.wheels import PINS, SDIST
from checks.commands import check_commands
from checks.expecting import expect
from checks.user import User
from checks.window import need_screen, opened
from linux.machines import SYSTEM_PYTHONS

_BUNDLED = ("profiles/**/*.*", "resources/**/*.*", "docs/*.md", "docs/images/*.*")


def check(wheel: Path) -> None:
    need_screen()
    python = call_environment("need_python", *reversed(SYSTEM_PYTHONS)).strip()
    with scratch() as folder:
        sources = {"wheel": str(wheel), "sdist": str(SDIST), "git": _repository(folder / "repository")}
        for name, source in sources.items():
            say(f"From {source}")
            environment, home = folder / name / "venv", folder / name / "home"
            uv("venv", "--python", python, environment)
            # The pins only spare downloads: what is installed is what the package itself asks for.
            uv("pip", "install", "--python", environment, "--constraints", PINS, source)
            check_bundled_files(next(environment.glob("lib/*/site-packages")))
            home.mkdir()
            user = User(home, environment / "bin/edge-tuner")
            check_commands(user)
            with opened(user, "", user.program):
                pass


def check_bundled_files(site: Path) -> None:
    wanted = {path.relative_to(ROOT) for pattern in _BUNDLED for path in ROOT.glob(pattern)}
    missing = sorted(str(name) for name in wanted if not (site / "edge_tuner/bundled" / name).is_file())
    expect(
        wanted and not missing, f"its {len(wanted)} profiles, resources and manual files are there", missing
    )


def _repository(folder: Path) -> str:
    """Of the sources as they are now, committed or not."""
    need_programs({"git": "git"})
    folder.mkdir()
    run("tar", "-xf", SDIST, "-C", folder, "--no-same-owner", "--strip-components=1", "--exclude=PKG-INFO")
    settings = ("-c", "user.name=check", "-c", "user.email=check@localhost", "-c", "commit.gpgsign=false")
    for step in (("init",), ("add", "."), ("commit", "--message", "Add the sources")):
        run("git", *settings, *step, cwd=folder)
    return f"git+{folder.as_uri()}"
