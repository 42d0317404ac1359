"""A chat server with known timing: the role at once, the first token after 50 ms, the rest 10 ms apart.

`/truth` gives, and then forgets, how long each first token really took by the server's own clock.
"""

import asyncio
import json
import socket
import time

import uvloop
from aiohttp import web

FIRST_S, GAP_S = 0.05, 0.01


def chunk(delta):
    return f"data: {json.dumps({'choices': [{'index': 0, 'delta': delta}]})}\n\n".encode()


ROLE, WORD = chunk({"role": "assistant", "content": ""}), chunk({"content": " word"})
truth_ms = []


async def chat(request):
    arrived = time.perf_counter()
    body = await request.json()
    tokens = body.get("max_tokens") or body["max_completion_tokens"]
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    await response.prepare(request)
    await response.write(ROLE)
    await asyncio.sleep(FIRST_S)
    truth_ms.append((time.perf_counter() - arrived) * 1000)
    await response.write(WORD)
    for _ in range(tokens - 1):
        await asyncio.sleep(GAP_S)
        await response.write(WORD)
    usage = json.dumps({"choices": [], "usage": {"completion_tokens": tokens}})
    await response.write_eof(f"data: {usage}\n\ndata: [DONE]\n\n".encode())
    return response


async def models(_):
    return web.json_response({"data": [{"id": "timed"}]})


async def truth(_):
    response = web.json_response(truth_ms)
    truth_ms.clear()
    return response


if __name__ == "__main__":
    application = web.Application()
    application.add_routes(
        [web.post("/v1/chat/completions", chat), web.get("/v1/models", models), web.get("/truth", truth)]
    )
    listener = socket.create_server(("127.0.0.1", 0))
    print(listener.getsockname()[1], flush=True)
    web.run_app(application, sock=listener, print=None, access_log=None, loop=uvloop.new_event_loop())
