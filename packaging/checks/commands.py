"""The main job on the command line."""

from dataclasses import replace

from bundle.places import VERSION
from checks.expecting import expect
from checks.user import REQUESTS, User


def check_commands(user: User) -> None:
    expect(user.run(user.program, "--version").strip() == f"Edge Tuner {VERSION}", "it starts")
    plan = ("--device", "jetson-orin-nano-8gb", "--model", "qwen3-0.6b", "--engine", "vllm")
    expect(user.ask("plan", *plan)["fits"], "it plans a bundled model for a bundled device")
    user.ask("export", *plan, "-o", "engine.yaml")
    expect("max-num-seqs" in (user.home / "engine.yaml").read_text().replace("_", "-"), "it exports")
    run = user.ask("run", user.write_project("simulated"))
    expect(run["simulated"] and run["requests"]["completed"] == REQUESTS, "a simulated run completes", run)
    user.ask("report", run["folder"], "-o", "chart.png")
    expect((user.home / "chart.png").read_bytes().startswith(b"\x89PNG"), "it draws a run's chart")


def check_isolation(user: User) -> None:
    """Robots often have ROS's libraries on PYTHONPATH, and many users have their own in ~/.local."""
    folders = [user.home / f".local/lib/python3.{minor}/site-packages" for minor in range(10, 14)]
    for folder in folders:
        folder.mkdir(parents=True)
        (folder / "msgspec.py").write_text("raise ImportError('This is not the bundled msgspec.')\n")
    user = replace(user, variables=(*user.variables, f"PYTHONPATH={folders[0]}"))
    run = user.ask("run", user.write_project("simulated"))
    expect(run["requests"]["completed"] == REQUESTS, "the user's own Python libraries do not disturb it", run)
