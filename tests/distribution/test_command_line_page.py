import re
from pathlib import Path

import typer

from edge_tuner.cli import main

PAGE = Path(__file__).resolve().parents[2] / "docs/command-line.md"


def test_the_page_names_every_command_and_each_of_its_options():
    page = PAGE.read_text(encoding="utf-8")
    # The groups PLAN and LOAD are described once for all commands, in the rows of their tables.
    shared = "\n".join(re.findall(r"^\| `--.*", page, re.MULTILINE)) + " --json"
    missing = []
    for name, command in typer.main.get_command(main._build_command_line("--help")).commands.items():
        synopsis = "".join(re.findall(rf"^edge-tuner {name} .*\n(?: +.*\n)*", page, re.MULTILINE))
        assert synopsis, f"the page lacks the command {name}"
        named = set(re.findall(r"(?<![\w-])--?[a-z][\w-]*", synopsis + shared))
        options = (option for option in command.params if option.param_type_name == "option")
        missing += (f"{name} {option.opts[0]}" for option in options if named.isdisjoint(option.opts))
    assert missing == []
