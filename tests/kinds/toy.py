"""A whole engine kind in one file: no KV cache, no HTTP, and a setting of its own.

`test_toy_kind.py` adds it to a copy of the package. Run as a program, this file is also its engine, which
reads a number of words from a connection, and writes that many lines.
"""

import argparse
import asyncio
from collections import deque
from typing import Annotated
from urllib.parse import urlsplit

from msgspec import Struct

from edge_tuner.kinds.images import Images
from edge_tuner.kinds.kind import Kind
from edge_tuner.protocols.protocol import EngineClient, EngineProtocol, ServedModel
from edge_tuner.scheduling.job import Stride
from edge_tuner.scheduling.scheduler import Scheduler, delivered
from edge_tuner.schema.errors import EdgeTunerError
from edge_tuner.schema.plan.engine_report import EngineReport
from edge_tuner.schema.plan.model import GGUF
from edge_tuner.schema.plan.plan import HOST, PORT, LaunchSpec, StagePlan
from edge_tuner.schema.project.tunables import Tunable
from edge_tuner.schema.run.records import EngineReading
from edge_tuner.schema.units import MIB
from edge_tuner.sizing.sizing import Fitted, Runtime, Sizing
from edge_tuner.tasks.reply import Reply


class ToySettings(Struct, frozen=True):
    toy_word: Annotated[str, Tunable("Word", "The one word that the toy engine knows.")] = "beep"


class ToySizing(Sizing):
    label = "Toy"

    def fit(self, base):
        stage = StagePlan(
            dtype=self.model.quantization,
            max_num_seqs=1,
            max_model_len=self.inputs.constants.max_model_len_stage0,
            enforce_eager=True,
            kv_cache_memory_bytes=None,
            cpus=(),
            engine_settings=dict(self.inputs.engine_settings),
        )
        return Fitted((stage,), self.shortfall_bytes(self.footprint([stage])))

    @classmethod
    def runtime(cls, device, model, stage):
        return Runtime(host_bytes=40 * MIB, gpu_bytes=0, gpu_context_bytes=0, basis="assumed")


class ToyClient(EngineClient):
    def __init__(self, url):
        self._address = urlsplit(url).hostname, urlsplit(url).port

    async def list_models(self):
        if not await self.answers(1):
            raise EdgeTunerError("The toy engine is not listening.")
        return [ServedModel("toy-model")]

    async def answers(self, within_s):
        try:
            _, writer = await asyncio.open_connection(*self._address)
        except OSError:
            return False
        writer.close()
        return True

    async def send(self, request, watch):
        reply = Reply()
        reader, writer = await asyncio.open_connection(*self._address)
        try:
            writer.write(b"%d\n" % request.output_tokens)
            async for line in reader:
                reply.output_times_s.append(watch.clock())
                if not reply.output_tokens:
                    watch.on_first_output(reply.output_times_s[0])
                reply.output_tokens += 1
                reply.text += line.decode()
        finally:
            writer.close()
        return reply


class ToyProtocol(EngineProtocol):
    def connect(self, endpoint):
        return ToyClient(endpoint.url)


class OneAtATime(Scheduler):
    def __init__(self, engine, *, jump):
        super().__init__(engine, jump=jump)
        self._jobs = deque()

    def add(self, job, now):
        self._jobs.append(job)

    def abort(self, job):
        if job in self._jobs:
            self._jobs.remove(job)

    def begin(self, lane, now):
        return Stride.of({self._jobs[0]: self._jobs[0].pending}, self._engine.cost) if self._jobs else None

    def end(self, lane, stride, now):
        ((job, tokens),) = stride.step.items()
        job.compute(tokens)
        if job.finished:
            self.abort(job)
        return delivered([job])

    def reading(self):
        return EngineReading()


class ToyImages(Images):
    def default(self, device, version):
        return "example.org/toy:1.0"


class Toy(Kind):
    name = "toy"
    label = "Toy"
    formats = (GGUF,)
    protocol = ToyProtocol()
    sizing = ToySizing
    settings = ToySettings
    images = ToyImages()
    program = "toy-engine"
    program_variable = "EDGE_TUNER_TOY"
    plain_words = ("--word", "--host", "--port")

    def render(self, plan, engine):
        word = engine.stages[0].engine_settings["toy_word"]
        arguments = ("--word", word, "--host", HOST, "--port", PORT)
        return LaunchSpec(program=self.program, arguments=arguments, environment={}, cpus=engine.cpus)

    def scheduler(self, engine, *, jump):
        return OneAtATime(engine, jump=jump)

    def inspect(self, run, program):
        (version,) = run([("--version",)])
        return EngineReport(version=version.text.strip())

    def install_command(self, device):
        return "There is nothing to install."


async def _serve(word, host, port):
    async def answer(reader, writer):
        count = int(await reader.readline() or 0)
        if count:
            print(f"Saying {word} {count} times", flush=True)
        writer.write(f"{word}\n".encode() * count)
        writer.close()

    await (await asyncio.start_server(answer, host, port)).serve_forever()


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--version", action="version", version="1.0")
    parser.add_argument("--word")
    parser.add_argument("--host")
    parser.add_argument("--port", type=int)
    asyncio.run(_serve(**vars(parser.parse_args())))
