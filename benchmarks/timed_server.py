"""A completions server with known timing: the first token after 50 ms, and the rest 10 ms apart.

`/truth` gives, and then forgets, when each request came and how long its first token really took.
"""

import asyncio
import json
import socket
import subprocess
import sys
import time
from contextlib import contextmanager

import uvloop
from aiohttp import web

FIRST_S, GAP_S = 0.05, 0.01


def chunk(**content):
    """With the fields that vLLM sends."""
    about = {"id": "cmpl-0123456789abcdef", "object": "text_completion", "created": 0, "model": "timed"}
    return f"data: {json.dumps(about | content)}\n\n".encode()


WORD = chunk(choices=[{"index": 0, "text": " word", "logprobs": None, "finish_reason": None}], usage=None)
served = []


async def complete(request):
    arrived = time.monotonic()
    tokens = (await request.json())["max_tokens"]
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    await response.prepare(request)
    await asyncio.sleep(FIRST_S)
    served.append((arrived, (time.monotonic() - arrived) * 1000))
    await response.write(WORD)
    for _ in range(tokens - 1):
        await asyncio.sleep(GAP_S)
        await response.write(WORD)
    await response.write_eof(chunk(choices=[], usage={"completion_tokens": tokens}) + b"data: [DONE]\n\n")
    return response


async def models(_):
    return web.json_response({"data": [{"id": "timed"}]})


async def truth(_):
    response = web.json_response(served)
    served.clear()
    return response


@contextmanager
def timed_server():
    """Yields its URL."""
    with subprocess.Popen([sys.executable, "-m", __name__], stdout=subprocess.PIPE) as server:
        try:
            yield f"http://127.0.0.1:{int(server.stdout.readline())}"
        finally:
            server.terminate()


if __name__ == "__main__":
    application = web.Application()
    application.add_routes(
        [
            web.post("/v1/completions", complete),
            web.get("/v1/models", models),
            web.get("/health", models),
            web.get("/truth", truth),
        ]
    )
    listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
    print(listener.getsockname()[1], flush=True)
    web.run_app(application, sock=listener, print=None, access_log=None, loop=uvloop.new_event_loop())
