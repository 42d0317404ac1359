import pytest

from edge_tuner.app.project.services.composition import with_added_service, without_service
from edge_tuner.storage.devices import find_device, own_devices
from tests.support.builders import SPEECH, TEXT
from tests.support.window import command, export, said

KIOSK = f"# For the lobby\ndevice: agx-orin\nengine: simulated\nmodel: {TEXT}  # approved\n"


def opened(qtbot, open_app, path, text):
    path.write_text(text)
    window = open_app(path)
    qtbot.waitUntil(lambda: window.document.path == path)
    return window


def choose_model(qtbot, window, model):
    window.document.choose_model(model, model)
    qtbot.waitUntil(lambda: window.document.project.model == model)
    return window.document.project.workload.input_tokens


@pytest.mark.parametrize(("own", "for_speech", "for_chat"), [("", 16, 128), ("16", 16, 16), ("50", 50, 50)])
def test_a_look_at_a_speech_model_leaves_the_project_as_it_was(
    qtbot, open_app, tmp_path, own, for_speech, for_chat
):
    text = KIOSK + (f"workload:\n  input_tokens: {own}\n" if own else "")
    window = opened(qtbot, open_app, tmp_path / "p.yaml", text)
    assert choose_model(qtbot, window, SPEECH) == for_speech
    assert window.document.save(tmp_path / "p.yaml")
    assert (tmp_path / "p.yaml").read_text().split() == text.replace(TEXT, SPEECH).split()
    assert choose_model(qtbot, window, TEXT) == for_chat
    assert window.document.save(tmp_path / "p.yaml")
    assert (tmp_path / "p.yaml").read_text().split() == text.split()


def test_save_as_takes_the_comments_along_and_an_export_spares_both(qtbot, open_app, answers, tmp_path):
    window = opened(qtbot, open_app, tmp_path / "p.yaml", KIOSK.replace(TEXT, SPEECH))
    assert window.document.project.workload.input_tokens == 16
    answers += [tmp_path / "copy.yaml", tmp_path / "p.yaml"]
    command(window, "Save as")
    export(qtbot, window, lambda: window.exports.export("class-table"))
    assert "is a project" in said(window.notice_area)
    assert (tmp_path / "copy.yaml").read_text() == KIOSK.replace(TEXT, SPEECH)
    assert (tmp_path / "p.yaml").read_text() == KIOSK.replace(TEXT, SPEECH)


def test_an_imported_profile_keeps_its_text_and_shows_its_misspelt_key(qtbot, window, tmp_path):
    text = f"# Mine\n{find_device('agx-orin').read_text()}gpu_nmae: Orin\n"
    (tmp_path / "d.yaml").write_text(text)
    window.opener.open(tmp_path / "d.yaml")
    qtbot.waitUntil(lambda: "Did you mean gpu_name?" in said(window.plan_page.notice_area))
    assert [path.read_text() for path in own_devices().values()] == [text]


@pytest.mark.parametrize("own", ["", "workload:\n  source: voice-commands\n"])
def test_a_look_at_a_transcriber_or_a_pipeline_leaves_the_workload_as_it_was(qtbot, open_app, tmp_path, own):
    window = opened(qtbot, open_app, tmp_path / "p.yaml", KIOSK + own)
    document = window.document
    before = document.project.workload
    choose_model(qtbot, window, "whisper-tiny")
    choose_model(qtbot, window, TEXT)
    document.recompose(lambda whole: with_added_service(whole, "transcribe"))
    qtbot.waitUntil(lambda: document.services is not None)
    assert document.project.workload.texts == "voice-commands"
    document.recompose(lambda whole: (without_service(whole.project, "stt"), ""))
    qtbot.waitUntil(lambda: document.services is None)
    assert document.project.workload == before


def test_a_project_in_a_code_page_opens_with_a_warning(qtbot, window, tmp_path):
    (tmp_path / "p.yaml").write_bytes(KIOSK.replace("lobby", "café").encode("cp1252"))
    window.opener.open(tmp_path / "p.yaml")
    qtbot.waitUntil(lambda: window.document.path == tmp_path / "p.yaml")
    assert "p.yaml is read as cp1252" in said(window.notice_area)
