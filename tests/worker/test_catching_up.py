"""Clients that read slowly or come back, of a worker in the test's own process."""

import asyncio
import threading
from pathlib import Path

import pytest

from edge_tuner.app.runs.live import LiveRun
from edge_tuner.app.runs.orders import run_order
from edge_tuner.app.runs.progress import RunDescription
from edge_tuner.cli.options import LoadOptions, PlanOptions
from edge_tuner.cli.typed_setup import build_setup
from edge_tuner.results.stored import open_run
from edge_tuner.schema.run.jobs import JobPosition, new_id
from edge_tuner.schema.worker_messages import Attach, JobEnded, StartJob, StartSeries, StopRun
from edge_tuner.worker.events import feed as feed_module
from edge_tuner.worker.events.feed import Feed
from edge_tuner.worker.worker import Worker


class Reader:
    """Shows a run as the window would, for as long as `reading` is set."""

    def __init__(self, worker, client, order):
        self.live = LiveRun(RunDescription.of(order.project, order.services))
        self.job_has_ended = False
        self.reading = threading.Event()
        self.reading.set()
        self.feed = Feed(self._take, client)
        worker.connect(self.feed)

    @property
    def requests(self):
        return sum(len(service.closed) for service in self.live.services.values())

    def _take(self, event):
        self.reading.wait()
        self.live.take(event)
        self.job_has_ended |= isinstance(event, JobEnded)


async def until(condition):
    while not condition():
        await asyncio.sleep(0.01)


def with_worker(scenario):
    async def main():
        worker = Worker()
        serving = asyncio.create_task(worker.serve())
        try:
            await asyncio.wait_for(scenario(worker), 60)
        finally:
            worker.shut_down()
            await serving
            await asyncio.to_thread(worker.finish_feeds)

    asyncio.run(main())


def assert_shows_all_once(live, stored):
    assert sorted(record.id for record in live.closed) == sorted(record.id for record in stored.records)
    assert (live.tally.samples, live.open) == (stored.tally.samples, {})
    for name, service in stored.services.items():
        assert_shows_all_once(live.services[name], service)


@pytest.fixture
def order():
    options = PlanOptions(service=["a=smollm2-135m-instruct", "b=smollm2-135m-instruct"], engine="simulated")
    load = LoadOptions(requests="5000", concurrency="4", input_tokens="8", output_tokens="2")
    return run_order(build_setup(options, load))


def test_a_frozen_client_holds_up_nothing_and_then_misses_nothing_of_any_service(order, monkeypatch):
    monkeypatch.setattr(feed_module, "_MOST_WAITING", 3)

    async def scenario(worker):
        frozen = Reader(worker, "frozen", order)
        job = StartJob(new_id(), StartSeries((order,)))
        worker.take(frozen.feed, job)
        await until(lambda: frozen.requests)
        late = Reader(worker, "", order)
        worker.take(late.feed, Attach("late", 1, JobPosition(job.id)))
        for is_last in (False, True):
            frozen.reading.clear()
            await until(lambda: frozen.feed.is_behind)
            waiting = frozen.feed._waiting.qsize()
            seen = late.requests
            await until(lambda seen=seen: late.requests > seen + 4)
            assert frozen.feed._waiting.qsize() == waiting
            if is_last:
                worker.take(late.feed, StopRun())
                await until(lambda: late.job_has_ended)
            frozen.reading.set()
            await until(lambda seen=seen: frozen.requests > seen + 4)
        await until(lambda: frozen.job_has_ended)
        for reader in (frozen, late):
            assert_shows_all_once(reader.live, open_run(Path(reader.live.ended.folder)))

    with_worker(scenario)


def test_a_clients_half_open_link_gives_way_to_its_new_one(order):
    async def scenario(worker):
        old = Reader(worker, "laptop", order)
        job = StartJob(new_id(), StartSeries((order,)))
        worker.take(old.feed, job)
        new = Reader(worker, "", order)
        worker.take(new.feed, Attach("laptop", 2, JobPosition(job.id)))
        worker.take(old.feed, StopRun())  # It was stuck in the old link.
        await until(lambda: new.requests)
        worker.take(new.feed, StopRun())
        await until(lambda: new.job_has_ended)
        assert not old.live.replay

    with_worker(scenario)
