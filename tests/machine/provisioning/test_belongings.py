"""Removal goes by a list of names, which must keep up with what the code stores."""

import re

from edge_tuner.machine.provisioning.removing import (
    RESULT_FOLDERS,
    SETTINGS_FILES,
    WORKING_FILES,
)
from edge_tuner.storage.places import PACKAGE

# The group is the first name below the folder. It is empty where the code works the name out.
USE_OF_A_FOLDER = r"""\b{folder}\([^()]*\)+(?: / |\.glob\()(?:f?"([^"/]+))?"""
ONLY_OF_A_LAPTOP = {"machines", "mirrored", "devices", "window.json"}


def names_in(*folders):
    """Returns the module in which each name is used."""
    pattern = re.compile(USE_OF_A_FOLDER.format(folder=f"(?:{'|'.join(folders)})"))
    return {name: path.name for path in PACKAGE.rglob("*.py") for name in pattern.findall(path.read_text())}


def test_all_that_a_device_stores_in_its_data_folder_is_listed_for_removal():
    stored = names_in("data_folder", "results_folder")
    assert stored.pop("") == "leftovers.py"  # the window's unsaved projects
    listed = {"engines", "sent", *RESULT_FOLDERS, *(name for name in WORKING_FILES if "/" not in name)}
    assert set(stored) - ONLY_OF_A_LAPTOP == listed


def test_so_is_all_in_its_config_folder():
    assert set(names_in("config_folder")) - ONLY_OF_A_LAPTOP == set(SETTINGS_FILES)


def test_so_is_all_that_lies_among_its_calibrations():
    stored = {f"calibrations/{name}" for name in names_in("calibrations_folder") if ".yaml" not in name}
    assert {name.removesuffix(".lock").replace("/.", "/") for name in stored} - {"calibrations/"} == {
        name for name in WORKING_FILES if "/" in name
    }
