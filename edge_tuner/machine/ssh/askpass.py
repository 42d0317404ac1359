"""The program that ssh starts for each question. It hands the question to the app, and prints the answer."""

import json
import os
import socket
import sys

from edge_tuner.machine.ssh import ASKPASS_VARIABLE


def main() -> None:
    port, _, token = os.environ[ASKPASS_VARIABLE].partition(":")
    question = {"token": token, "text": " ".join(sys.argv[1:]), "hint": os.getenv("SSH_ASKPASS_PROMPT", "")}
    try:
        with socket.create_connection(("127.0.0.1", int(port))) as app:
            app.sendall(json.dumps(question).encode() + b"\n")
            answer = app.makefile("rb").readline()
    except OSError:
        answer = b""
    if not answer:
        sys.exit(1)
    os.write(1, answer)


if __name__ == "__main__":
    main()
