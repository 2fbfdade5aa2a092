"""Runs `xasc` as a terminal would, and signals it once a worker is at work."""

import signal
import subprocess
import sys
import time
from pathlib import Path


def signalled(arguments, folder, send, number):
    """A worker says that it is at work with a `.pid` file in `folder`."""
    with subprocess.Popen(
        [Path(sys.executable).with_name("xasc"), *arguments],
        cwd=folder,
        text=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while not list(folder.glob("*.pid")) and process.poll() is None:
            time.sleep(0.05)
        send(process.pid, number)
        out, err = process.communicate(timeout=60)  # A stray worker would hold the pipes open.
    return process, out, err
