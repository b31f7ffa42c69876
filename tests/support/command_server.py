"""A fork server for the `ticketsearch` command, so that shell scripts do not pay its import time per call.

    python command_server.py SOCKET_PATH               serves
    python command_server.py SOCKET_PATH ARGUMENT...   runs one command on the server

The forked process gets the client's standard streams, environment and working directory.
"""

import importlib
import json
import os
import socket
import socketserver
import sys
import threading

PRELOADED_MODULES = (
    "fastapi", "numpy", "openai.resources.embeddings", "psycopg", "rich.table", "sqlalchemy.orm",
    "sqlalchemy.dialects.postgresql", "ticketsearch.cli", "uvicorn",
)  # fmt: skip
MAX_REQUEST_BYTES = 2**20


class CommandHandler(socketserver.BaseRequestHandler):
    def handle(self):
        request, descriptors, *_ = socket.recv_fds(self.request, MAX_REQUEST_BYTES, 3)
        arguments, environment, directory = json.loads(request)
        for target, descriptor in enumerate(descriptors):
            os.dup2(descriptor, target)
        sys.stdin, sys.stdout = os.fdopen(0, closefd=False), os.fdopen(1, "w", closefd=False)
        os.environ.clear()
        os.environ.update(environment)
        os.chdir(directory)
        threading.Thread(target=self.exit_on_disconnect, daemon=True).start()
        exit_code = sys.modules["ticketsearch.cli"].main(arguments)
        sys.stdout.flush()
        self.request.send(bytes([exit_code]))

    def exit_on_disconnect(self):
        self.request.recv(1)
        os._exit(1)


def serve_commands(socket_path):
    for name in PRELOADED_MODULES:
        importlib.import_module(name)
    socketserver.ForkingUnixStreamServer(socket_path, CommandHandler).serve_forever()


def run_command(socket_path, arguments):
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(socket_path)
        request = json.dumps([arguments, dict(os.environ), os.path.realpath(".")])
        socket.send_fds(connection, [request.encode()], [0, 1, 2])
        return ord(connection.recv(1) or b"\1")


if __name__ == "__main__":
    socket_path, *arguments = sys.argv[1:]
    sys.exit(run_command(socket_path, arguments) if arguments else serve_commands(socket_path))
