"""Writes settings.md from the tunables' declarations. Run it after changing one."""

from collections import defaultdict
from pathlib import Path

from edge_tuner.app.project.edits import default_value
from edge_tuner.kinds.settings import own_tunables
from edge_tuner.kinds.table import KINDS
from edge_tuner.schema.project.class_table import HARDWARE_CLASSES
from edge_tuner.schema.project.project import CONSTANTS, SECTIONS
from edge_tuner.schema.project.tunables import tunables_of

PAGE = Path(__file__).with_name("settings.md")

INTRODUCTION = """# Settings

<!-- Written by make_settings.py. -->

Each key works in a [project file](files.md#projects) and after `--set`. The window shows it in its
control's tooltip. Type a size as `3GiB`, `3 GB` or `512M`, or as a bare number of bytes. Only kB, MB, GB
and TB are powers of ten. Type a share as `0.7`, `70%` or `2/3`.

TTFB is the time to first byte. The [glossary](glossary.md) explains the other terms.
"""

# A tooltip must stand alone, so many begin alike. Here their section says that once.
SHARED_OPENINGS = ("In the playground, ", "Only in simulation: ")
SECTION_NOTES = {
    "playground": "These apply only in the Playground.",
    "simulation": "These apply only to [simulated engines and predictions](simulation.md#what-ifs).",
}


def table(*rows):
    header, *body = rows
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, ["---"] * len(header), *body))


def described(key, tunable):
    meaning = tunable.help
    for opening in SHARED_OPENINGS:
        meaning = meaning.removeprefix(opening)
    return f"`{key}`", tunable.label, meaning[0].upper() + meaning[1:], values_taken(tunable)


def values_taken(tunable):
    if tunable.choices:
        return ", ".join(f"`{choice}`" for choice in tunable.choices)
    if tunable.lowest_means and tunable.value_type in (int, float):
        return f'{tunable.accepts()}; {tunable.low:g} is "{tunable.lowest_means}"'
    return tunable.accepts()


def shown(hardware_class, key, tunable):
    """A choice is shown as it is typed, and not by the label that the window gives it."""
    value = default_value(hardware_class, key)
    return f"`{value}`" if tunable.choices else tunable.show(value)


def engine_rows():
    """Gives one row for each setting, with all the kinds that have it."""
    kinds_by_row = defaultdict(list)
    for kind in KINDS.values():
        for key, tunable in own_tunables(kind).items():
            kinds_by_row[(*described(key, tunable), shown("jetson", key, tunable))].append(kind.label)
    return ((*row, ", ".join(labels)) for row, labels in kinds_by_row.items())


def page():
    header = "Key", "In the window", "Meaning", "Takes"
    values = (
        [f"`{key}`", *(shown(name, key, each) for name in HARDWARE_CLASSES)]
        for key, each in CONSTANTS.items()
    )
    parts = [
        INTRODUCTION,
        "## class_table\n\n`--set` changes a constant for the class of the device that is planned for.\n",
        table(header, *(described(key, each) for key, each in CONSTANTS.items())),
        table(("Key", *HARDWARE_CLASSES), *values),
    ]
    for name, section in SECTIONS.items():
        rows = (
            (*described(key, each), shown("jetson", key, each)) for key, each in tunables_of(section).items()
        )
        note = f"\n{SECTION_NOTES[name]}\n" if name in SECTION_NOTES else ""
        parts += [f"## {name}\n{note}", table((*header, "Default"), *rows)]
    parts += [
        "## engine_settings\n\nOnly the named kinds of engine use these, and the others ignore them.\n",
        table((*header, "Default", "Kind"), *engine_rows()),
    ]
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(page())
