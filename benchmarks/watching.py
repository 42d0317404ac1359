"""What the window costs while it draws the observer benchmark's run. It needs a display.

An argument gives the number of requests.
"""

import json
import sys
import time
from itertools import pairwise
from urllib.request import urlopen

from benchmarks.bench import cost_of, judge, scratch_home
from benchmarks.observer import LOAD
from benchmarks.peers import edge_tuner
from benchmarks.timed_server import timed_server

PULSE_MS = 5


def watch(url, requests):
    """In a process of its own. A stall is a gap between a quick timer's ticks, which add to the load."""
    from msgspec.structs import replace
    from PySide6.QtCore import Qt, QTimer
    from PySide6.QtWidgets import QApplication

    from edge_tuner.app.project.consent import Consent
    from edge_tuner.gui.main import open_window

    application, window = QApplication([]), open_window(None)
    window.document.host_state.allow([Consent("endpoints", url)])
    window.document.change(replace(window.document.project, engine="attached", endpoints=(url,)))
    window.document.edit(
        requests=requests, rate=float(LOAD.rate), output_tokens=LOAD.output_tokens, api="completions"
    )
    window.show_page(window.run_page)
    ticks, began = [], []
    pulse = QTimer(timerType=Qt.TimerType.PreciseTimer, interval=PULSE_MS)
    pulse.timeout.connect(lambda: ticks.append(time.perf_counter()))

    def start():
        began.extend((time.perf_counter(), time.process_time()))
        ticks.append(time.perf_counter())
        pulse.start()
        window.top_bar.run.click()

    window.runner.ended.connect(lambda: QTimer.singleShot(1000, lambda: application.exit(0)))
    QTimer.singleShot(1000, start)
    application.exec()
    load = (time.process_time() - began[1]) / (time.perf_counter() - began[0])
    assert window.runner.live.summary().requests.completed == requests
    assert len(window.run_page.charts.ttfb.curves[0].x) == requests
    print(
        json.dumps(
            {
                "load": load,
                "stall_ms": 1000 * max(later - earlier for earlier, later in pairwise(ticks)),
                "p99": window.runner.live.summary().ttfb_ms.p99,
            }
        )
    )
    window.release()


def main(requests=LOAD.requests):
    with scratch_home(), timed_server() as url:
        alone = edge_tuner(url, LOAD)
        urlopen(f"{url}/truth").close()
        cost = cost_of(
            [sys.executable, "-c", f"from benchmarks.watching import watch; watch({url!r}, {requests})"]
        )
    seen = json.loads(cost.output)
    print(f"Memory is {cost.peak_mib / alone.cost.peak_mib:.1f} × that of the command line.")
    print(f"TTFB p99 is {seen['p99']:.1f} ms with the window, and {alone.ttfb_p99:.1f} ms without.")
    return all(
        [
            judge("Longest stall", seen["stall_ms"], 50, "ms"),
            judge("Window and worker", cost.peak_mib, 300, "MiB"),
            judge("The window's share of a core", 100 * seen["load"], 15, "%"),
        ]
    )


if __name__ == "__main__":
    sys.exit(not main(*sys.argv[1:]))
