"""Stands in for `llama-server`. It runs one request at a time, and the prompt says how that goes."""

import json
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import pairwise
from pathlib import Path

SLOT = threading.Lock()


def compute(seconds):
    end_s = time.monotonic() + seconds
    while time.monotonic() < end_s:
        pass


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.reply("application/json", json.dumps({"data": [{"id": "stand-in"}]}))

    def do_POST(self):
        prompt = json.loads(self.rfile.read(int(self.headers["Content-Length"]))).get("prompt", "")
        with SLOT:
            if prompt == "deadlock":
                Path(__file__).with_name("deadlocked").touch()
                SLOT.acquire()
            elif prompt.startswith("compute "):
                compute(float(prompt.split()[1]))
        self.reply("text/event-stream", 'data: {"choices": [{"text": "word"}]}\n\ndata: [DONE]\n\n')

    def reply(self, content_type, text):
        self.send_response(200)
        self.send_header("Content-Type", content_type)
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


if __name__ == "__main__" and (port := int(dict(pairwise(sys.argv)).get("--port", 0))):
    ThreadingHTTPServer(("127.0.0.1", port), Handler).serve_forever()
