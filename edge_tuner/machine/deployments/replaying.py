"""The job that replays a deployment's workload on devices.

It has a process of its own, so that neither a window nor the judging of one device can delay a request.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from edge_tuner.engines.children.jobs import run_job, serve_job
from edge_tuner.schema.run.verification import AllReplayed, DeviceReplay, Replayed, ReplayOnDevices

_NAME = "replayer"

OnNews = Callable[[DeviceReplay | Replayed], object]


def run_replayer(order: ReplayOnDevices, on_news: OnNews, cancelled: Callable[[], bool]) -> None:
    """Blocks until every device is over, and raises CancelledError if it is cancelled before."""
    news_type = DeviceReplay | Replayed
    run_job(
        __name__, _NAME, order, AllReplayed, cancelled=cancelled, on_progress=on_news, news_type=news_type
    )


def _serve(order: ReplayOnDevices, send: OnNews) -> AllReplayed:
    from edge_tuner.session.loop import run_loop  # The parent needs neither.
    from edge_tuner.session.verifying.fleet import replay_on_devices

    with ThreadPoolExecutor(1) as sender:  # A parent that is slow to read must not hold up the loop.
        run_loop(replay_on_devices(order, lambda news: sender.submit(send, news)))
    return AllReplayed()


if __name__ == "__main__":
    serve_job(_NAME, ReplayOnDevices, _serve)
