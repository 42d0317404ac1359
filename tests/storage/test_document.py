from concurrent.futures import ThreadPoolExecutor

import pytest
from msgspec.structs import replace

from edge_tuner.kinds.table import KINDS
from edge_tuner.schema.errors import BadInputError
from edge_tuner.storage.devices import read_device, read_device_with_warnings, write_device
from edge_tuner.storage.files.document import read_bundled_document, read_document
from edge_tuner.storage.places import bundled
from edge_tuner.storage.settings import change_settings, read_settings, settings_path

PROFILE = """\
arch: aarch64  # from uname
n_logical: 4
acelerator: cuda_unified
clusters:
  - label: big
    cpus: [0, 1]
    max_kh: 5
"""


def nested(first, level):
    """Returns ten levels of aliases, each of which names the one before it nine times."""
    repeats = (", ".join([f"*a{number}"] * 9) for number in range(10))
    later = (f"k{number}: &a{number} {level % repeat}\n" for number, repeat in enumerate(repeats, 1))
    return f"k0: &a0 {first}\n{''.join(later)}"


@pytest.mark.parametrize(
    "text",
    [
        nested("[x]", "[%s]"),
        nested("[]", "[%s]"),
        nested("{x: 1}", "{<<: [%s]}"),
        f"a: &a {'x' * 10_000}\nb: [{'*a, ' * 200}]",
        "a: &a [*a]",
    ],
    ids=["lists", "empty lists", "merge keys", "long text", "itself"],
)
def test_aliases_that_repeat_too_much_are_refused(tmp_path, text):
    (tmp_path / "d.yaml").write_text(text)
    with pytest.raises(BadInputError, match=r"line \d+: its aliases repeat more than"):
        read_document(tmp_path / "d.yaml")
    with pytest.raises(BadInputError, match="aliases"):
        KINDS["vllm"].unusual_in_config(text)


def test_ordinary_anchors_and_merge_keys_are_read(tmp_path):
    (tmp_path / "d.yaml").write_text("a: &a {x: 1, y: 2}\nb: *a\nc: {<<: *a, y: 3}")
    assert read_document(tmp_path / "d.yaml").data == {
        "a": {"x": 1, "y": 2},
        "b": {"x": 1, "y": 2},
        "c": {"x": 1, "y": 3},
    }


def test_a_profiles_unknown_keys_are_named_at_any_depth(tmp_path):
    (tmp_path / "d.yaml").write_text(PROFILE)
    assert read_device_with_warnings(tmp_path / "d.yaml")[1] == (
        "d.yaml, line 3: the key 'acelerator' is unknown, and is ignored. Did you mean accelerator?",
        "d.yaml, line 7: the key 'clusters[0].max_kh' is unknown, and is ignored. Did you mean max_khz?",
    )


def test_a_misspelt_key_is_named_beside_the_error_that_it_causes(tmp_path):
    (tmp_path / "d.yaml").write_text("arc: aarch64\n")
    with pytest.raises(BadInputError, match=r"not a device profile.*\n.*Did you mean arch\?"):
        read_device(tmp_path / "d.yaml")


def test_an_edited_profile_keeps_all_that_did_not_change(tmp_path):
    (tmp_path / "d.yaml").write_text(PROFILE)
    write_device(replace(read_device(tmp_path / "d.yaml"), n_logical=6), tmp_path / "d.yaml")
    assert (tmp_path / "d.yaml").read_text() == PROFILE.replace("4\n", "6\n")


def test_settings_keep_their_comments_and_every_change_that_is_made_at_once():
    settings_path().parent.mkdir(parents=True, exist_ok=True)
    settings_path().write_text("# Mine\ntheme: light  # by day\n")
    changes = {
        "theme": "dark",
        "gateway_port": 9,
        "api_keys": {"http://a:1": "010"},
        "trusted_flags": ("-a",),
    }
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda key: change_settings(**{key: changes[key]}), changes))
    assert {key: getattr(read_settings(), key) for key in changes} == changes
    assert settings_path().read_text().startswith("# Mine\ntheme: dark   # by day\n")


def test_the_bundled_profiles_pass_the_checks_that_their_quick_reader_leaves_out():
    folders = ("devices", "models", "workloads", "")
    paths = [path for folder in folders for path in bundled(f"profiles/{folder}").glob("*.yaml")]
    assert len(paths) > len(folders)
    for path in paths:
        assert read_bundled_document(path) == read_document(path)
