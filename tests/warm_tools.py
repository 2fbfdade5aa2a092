"""Stand-ins for `xasc`, `xasc-opt` and `filecheck` that do not import anything.

Imports take most of a short command's time, and the tests run hundreds. So one server imports it
all, and forks for each command, which gets its caller's streams, folder and environment.
"""

import atexit
import gc
import marshal
import os
import shlex
import shutil
import socket
import socketserver
import subprocess
import sys
import tempfile
from functools import cache
from importlib import import_module
from importlib.metadata import entry_points
from pathlib import Path

TOOLS = ("xasc", "xasc-opt", "filecheck")
_LAZILY_IMPORTED = (
    *("xasc.cli.kernels", "xasc.cli.timed", "xasc.api.checking", "xasc.api.running"),
    *("xasc.lowering.asc_compile", "xasc.lowering.ascendc", "xdsl.dialects.linalg", "tqdm"),
)
_CLIENT = """
import marshal, os, socket, sys
with socket.socket(socket.AF_UNIX) as server:
    server.connect(sys.argv[1])
    socket.send_fds(server, [b"."], [0, 1, 2])
    server.sendall(marshal.dumps((sys.argv[2:], os.getcwd(), dict(os.environ))))
    status = server.recv(1)
sys.exit(status[0] if status else "the command crashed")
"""


@cache
def folder():
    """A folder of the stand-ins, for PATH. They work until this process ends."""
    made = Path(tempfile.mkdtemp(prefix="xasc-"))
    atexit.register(shutil.rmtree, made)
    address = str(made / "socket")
    for tool in TOOLS:
        command = shlex.join([sys.executable, "-ISc", _CLIENT, address, tool])
        (made / tool).write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        (made / tool).chmod(0o700)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(address)
        listener.listen()
        server = subprocess.Popen(
            [sys.executable, "-P", __file__],
            stdin=listener,
            stdout=subprocess.DEVNULL,
            env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},  # Threads don't survive a fork.
        )
    atexit.register(server.wait)
    atexit.register(server.terminate)
    return str(made)


class _Command(socketserver.StreamRequestHandler):
    def handle(self):
        _, streams, _, _ = socket.recv_fds(self.request, 1, 3)
        sys.argv, cwd, environment = marshal.load(self.rfile)
        for number, stream in enumerate(streams):
            os.dup2(stream, number)
        sys.stdin, sys.stdout = os.fdopen(0), os.fdopen(1, "w")
        sys.stderr = os.fdopen(2, "w", buffering=1, errors="backslashreplace")
        os.chdir(cwd)
        os.environ.clear()
        os.environ.update(environment)
        try:
            status = self.server.mains[sys.argv[0]]()
        except SystemExit as request:
            status = request.code
        sys.stdout.flush()
        sys.stderr.flush()
        self.wfile.write(bytes([status or 0]))


class _Server(socketserver.ForkingMixIn, socketserver.UnixStreamServer):
    timeout = 1

    def __init__(self, listener):
        super().__init__("", _Command, bind_and_activate=False)
        self.socket = listener
        scripts = entry_points(group="console_scripts")
        self.mains = {tool: scripts[tool].load() for tool in TOOLS}
        for name in _LAZILY_IMPORTED:
            import_module(name)
        gc.freeze()


if __name__ == "__main__":
    parent, server = os.getppid(), _Server(socket.socket(fileno=os.dup(0)))
    while os.getppid() == parent:
        server.handle_request()
        server.collect_children()
