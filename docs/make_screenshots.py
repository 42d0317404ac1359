"""Retakes the manual's pictures of the window. Every run in them is on real engines, so use a quiet machine.

xvfb-run -a -s "-screen 0 1600x1000x24" python -m docs.make_screenshots "$(scripts/setup-engines)"
"""

import argparse
import getpass
import os
import re
import socket
import tempfile
import threading
import time
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import psutil
from PySide6.QtCore import QEvent, QEventLoop, QTimer
from PySide6.QtWidgets import (
    QAbstractButton,
    QAbstractItemView,
    QApplication,
    QLabel,
    QLineEdit,
    QPlainTextEdit,
)

from edge_tuner.app.deploying.exports import EXPORTS
from edge_tuner.gui.main import open_window
from edge_tuner.gui.shell.window import MainWindow
from edge_tuner.machine.ssh.command import PROGRAM_VARIABLE
from edge_tuner.results.labels import change_label
from edge_tuner.storage.files.document import to_yaml
from tests.support.gateway import serving
from tests.support.ssh import Sshd

IMAGES = Path(__file__).with_name("images")
PATIENCE_S = 240
TUNING_MIN = 6
PROGRAMS = {
    "LLAMACPP": "llama.cpp/bin/llama-server",
    "PIPER": "piper/bin/wyoming-piper",
    "FASTER_WHISPER": "faster-whisper/bin/wyoming-faster-whisper",
}
CHAT = {"requests": 60, "rate": 1.5, "input_tokens": 32, "output_tokens": 24, "warmup": 2}


def pause(seconds):
    loop = QEventLoop()
    QTimer.singleShot(round(seconds * 1000), loop.quit)
    loop.exec()


def wait_until(condition, patience_s=PATIENCE_S):
    deadline = time.monotonic() + patience_s
    while not condition():
        for area in (
            window.notice_area for window in QApplication.topLevelWidgets() if isinstance(window, MainWindow)
        ):
            if any(notice.tone == "bad" for notice in area.notices):
                raise RuntimeError(f"The window says: {area.notices[0].text}")
        if time.monotonic() > deadline:
            raise TimeoutError("The window did not get there.")
        pause(0.1)


def visible_texts(window):
    for kind, text_of in (
        (QLabel, QLabel.text),
        (QAbstractButton, QAbstractButton.text),
        (QLineEdit, QLineEdit.text),
        (QPlainTextEdit, QPlainTextEdit.toPlainText),
    ):
        yield from (text_of(widget) for widget in window.findChildren(kind) if widget.isVisible())
    for view in window.findChildren(QAbstractItemView):
        if view.isVisible() and (model := view.model()):
            for row in range(model.rowCount()):
                column = 0
                while (cell := model.index(row, column)).isValid():
                    yield str(cell.data())
                    column += 1
    yield from (picker.value for picker in (window.top_bar.device, window.top_bar.model))


class Studio:
    """Opens windows in a home of their own, and saves their pictures."""

    def __init__(self, engines, scratch, output):
        self.engines = engines
        self.scratch = scratch
        self.output = output
        self.model = str(engines / "smollm2-q8_0.gguf")

    @contextmanager
    def window(self, page, project=None, *, theme="light", has_engines=True):
        home = Path(tempfile.mkdtemp(dir=self.scratch))
        missing = str(home / "missing")
        os.environ |= {"EDGE_TUNER_HOME": str(home), "EDGE_TUNER_SEARCH": missing, "OLLAMA_MODELS": missing}
        for name, program in PROGRAMS.items():
            os.environ[f"EDGE_TUNER_{name}"] = str(self.engines / program) if has_engines else ""
        window = open_window(None)
        try:
            window.document.host_state.change_settings(theme=theme)
            if project:
                path = home / ("assistant.edgetuner" if "services" in project else "chat.edgetuner")
                path.write_text(to_yaml(project))
                window.document.open(path)
                wait_until(lambda: window.document.path)
            window.go_to(page)
            yield window
        finally:
            window.release()
            window.deleteLater()
            QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)

    def chat(self, engines=2, **load):
        return {
            "model": self.model,
            "engine": "llamacpp",
            "tuning": {"engines": engines},
            "workload": CHAT | load,
            "targets": {"ttfb_ms": 1000},
        }

    def save(self, window, name, dialog=None):
        """Refuses a picture that shows a banner, or anything that is private to this machine."""
        pause(1)  # for the page's timers
        if window.notice_area.notices:
            raise RuntimeError(f"{name}: the window says: {window.notice_area.notices[0].text}")
        folders = (self.engines, self.scratch, Path.home(), IMAGES.parents[1])
        private = "|".join(
            re.escape(str(word)) for word in (*folders, getpass.getuser(), socket.gethostname())
        )
        for text in visible_texts(window):
            if re.search(rf"(?<!\w)({private})(?!\w)", text):
                raise RuntimeError(f"{name} would show a path or a name of this machine: {text}")
        (dialog or window).grab().save(str(self.output / f"{name}.png"))
        print(f"Took {name}.png", flush=True)


def run_to_the_end(window):
    window.launcher.run_or_stop()
    wait_until(lambda: not window.runner.running)
    live = window.runner.live
    if not (live and live.done) or live.about.simulated or live.ended.error:
        raise RuntimeError(
            f"No real run took place. {live.ended.error if live else window.notice_area.notices}"
        )


def run_until(window, requests):
    window.launcher.run_or_stop()
    runner = window.runner
    wait_until(lambda: not runner.running or (runner.live and len(runner.live.closed) >= requests))
    if not runner.running:
        raise RuntimeError("The run ended too early.")


def take_device(studio):
    with studio.window("Device", has_engines=False) as window:
        wait_until(lambda: dict(window.device_page.sensors.facts)["CPU load"].endswith("%"))
        studio.save(window, "device")


def take_models(studio):
    with studio.window("Plan", has_engines=False) as window:
        window.document.choose("the board", device="orin-nano")
        wait_until(lambda: window.document.setup.resolved.other_device)
        window.go_to("Models")
        wait_until(lambda: window.models_page.is_settled)
        studio.save(window, "models")


def take_plan(studio):
    project = {"device": "orin-nano", "model": "qwen2.5-1.5b-instruct-q4_k_m", "engine": "simulated"}
    with studio.window("Plan", project | {"workload": {"requests": 30, "rate": 0.1}}) as window:
        wait_until(lambda: window.plan_page.prediction.forecast)
        studio.save(window, "plan")


def take_services(studio):
    with studio.window("Plan", {"device": "orin-nano"}, has_engines=False) as window:
        window.document.new_assistant()
        wait_until(lambda: window.document.services)
        window.document.select("llm")
        wait_until(lambda: window.plan_page.prediction.forecast)
        studio.save(window, "services")


def take_preview(studio):
    with studio.window("Run", studio.chat()) as window:
        window.run_page.workload.choose_source("chat")
        wait_until(lambda: "conversations" in window.run_page.preview.facts.text())
        studio.save(window, "preview")


def take_run(studio):
    with studio.window("Run", studio.chat(), theme="dark") as window:
        window.resize(1440, 900)
        run_until(window, CHAT["requests"] - 8)
        studio.save(window, "run")


def take_pipeline(studio):
    services = {
        "stt": {"model": str(studio.engines / "whisper-tiny-ct2")},
        "llm": {"model": studio.model},
        "tts": {"model": str(studio.engines / "voices/en_US-ljspeech-medium.onnx")},
    }
    project = {
        "format": 2,
        "services": services,
        "pipeline": list(services),
        "workload": {"source": "voice-commands"},
        "targets": {"voice_to_voice_ms": 1500},
    }
    with studio.window("Run", project) as window:
        window.document.select("llm")
        run_to_the_end(window)
        pause(1)
        window.run_page.details.turns.table.selectRow(1)
        studio.save(window, "pipeline")


def take_compare(studio):
    with studio.window("Run", studio.chat(engines=1, requests=30)) as window:
        folders = []
        for engines, name in ((1, "One engine"), (2, "Two engines")):
            window.document.edit(engines=engines)
            run_to_the_end(window)
            folders += window.runner.folders
            change_label(folders[-1], name=name)
        window.go_to("Compare")
        window.compare_page.runs.tick(folders)
        pause(2)
        studio.save(window, "compare")


def take_tune(studio):
    with studio.window(
        "Tune", studio.chat(engines=1, rate=2.0) | {"search": {"budget_min": TUNING_MIN}}
    ) as window:
        page = window.page("Tune")
        page.tune.click()
        wait_until(lambda: not page.searches.activity, 2 * 60 * TUNING_MIN)
        if not (page.record and page.record.finding):
            raise RuntimeError("The tuning did not finish.")
        studio.save(window, "tune")


def take_playground(studio):
    with studio.window("Playground", studio.chat()) as window:
        for prompt in ("What is the capital of France?", "Name one thing to see there."):
            composer = window.playground_page.view.composer
            composer.text.setPlainText(prompt)
            composer.send.click()
            wait_until(lambda: not window.runner.asking)
        studio.save(window, "playground")


def take_ssh(studio):
    """The device is an sshd on this computer, behind a link that can be cut."""
    with closing(Sshd(studio.scratch / "far")) as device:
        os.environ[PROGRAM_VARIABLE] = str(device.program)
        device.environment["EDGE_TUNER_LLAMACPP"] = studio.engines / PROGRAMS["LLAMACPP"]
        with studio.window("Run", studio.chat(requests=40)) as window:
            window.document.choose("the board", device="ssh://board")
            wait_until(lambda: not window.document.whole.host.machine.is_local)
            run_until(window, 20)
            device.cut()
            wait_until(lambda: window.runner.link_down)
            studio.save(window, "ssh")


def serve_as(folder, device):
    """Each device has a home of its own, as it would on a computer of its own."""
    return serving(folder, env=os.environ | {"EDGE_TUNER_HOME": str(folder.with_name(device))})


@contextmanager
def held_back(gateway):
    """Lets a gateway's engine work for only a quarter of the time."""
    descendants = psutil.Process(gateway.process.pid).children(recursive=True)
    engine = next(process for process in descendants if process.name() == "llama-server")
    is_over = threading.Event()

    def hold_back():
        while not is_over.wait(0.01):
            engine.suspend()
            time.sleep(0.03)
            engine.resume()

    thread = threading.Thread(target=hold_back)
    thread.start()
    try:
        yield
    finally:
        is_over.set()
        thread.join()


def take_verify(studio):
    """The devices are on this computer: one as it was measured, one held back, and one that is off."""
    project = studio.chat(engines=1, requests=24, rate=0.4, output_tokens=12)
    project["tuning"]["max_cpus"] = 1
    with studio.window("Run", project) as window, socket.socket() as switched_off:
        switched_off.bind(("127.0.0.1", 0))
        run_to_the_end(window)
        window.runner.stop_engines()
        wait_until(lambda: not window.runner.has_engines)
        folder = studio.scratch / "kiosk"
        EXPORTS["folder"].write(window.document.whole, folder)
        os.chdir(studio.scratch)  # so that the picture shows no path of this machine
        with serve_as(folder, "good") as good, serve_as(folder, "slow") as slow, held_back(slow):
            window.exports.check_devices()
            dialog = window.exports.check_dialog
            dialog.form.folder.setText(folder.name)
            addresses = [urlsplit(gateway.url).netloc for gateway in (good, slow)]
            addresses.append(f"127.0.0.1:{switched_off.getsockname()[1]}")
            dialog.form.devices.setPlainText("\n".join(addresses))
            wait_until(dialog.check.isEnabled)
            dialog.check.click()
            wait_until(lambda: not dialog.is_checking)
        if [device.passed for device in dialog.verification.devices] != [True, False, False]:
            raise RuntimeError(f"The check did not end as it should: {dialog.status.whole_text}")
        studio.save(window, "verify", dialog)


PICTURES = {
    take.__name__.removeprefix("take_"): take
    for take in (
        take_device,
        take_models,
        take_plan,
        take_services,
        take_preview,
        take_run,
        take_pipeline,
        take_compare,
        take_tune,
        take_playground,
        take_ssh,
        take_verify,
    )
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("engines", type=Path, help="the folder that scripts/setup-engines prints")
    parser.add_argument("pictures", nargs="*", help=f"of {', '.join(PICTURES)}; all by default")
    parser.add_argument("--output", type=Path, default=IMAGES, help="another folder than docs/images")
    options = parser.parse_args()
    if unknown := set(options.pictures) - PICTURES.keys():
        parser.error(f"there is no picture {', '.join(unknown)}")
    application = QApplication([])
    application.setQuitOnLastWindowClosed(False)
    with tempfile.TemporaryDirectory() as scratch:
        os.environ |= {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": scratch}
        studio = Studio(options.engines.resolve(), Path(scratch), options.output.resolve())
        for name in options.pictures or PICTURES:
            PICTURES[name](studio)


if __name__ == "__main__":
    main()
