"""`--jobs` and `--scheduler`: the same reports as from one process, or else none."""

import multiprocessing
import os
import signal
import socket
import sys
from functools import cache, partial
from pathlib import Path

import pytest
from signalling import signalled

from support import lanewise
from xasc import api
from xasc.api.replies import Replies
from xasc.api.workers import Workers
from xasc.cli import main

PLUGIN = Path(__file__).with_name("planted_options.py")
ORACLE = """
import os, signal, time
import numpy as np
from beside_k import WRONG_AT

def shapes(n):
    return {"x0": [n]}

def inputs(rng, n):
    if n == 101:
        os.kill(os.getpid(), signal.SIGKILL)
    if n == 102:
        open("waiting.pid", "w").close()
        time.sleep(600)
    return {"x0": rng.standard_normal(n), "spare": 1 // (n - 103)}

def reference(x0, spare):
    return {"result0": np.exp(abs(x0)) + (len(x0) in WRONG_AT)}
"""
COMMANDS = [
    (1, "check k.mlir --sweep n=1..33"),
    (1, "check k.mlir --sweep n=4,5 -p cse --each-pass --json"),
    (2, "check k.mlir --sweep n=1,103,2"),
    (1, "compare k.mlir --sweep n=6,7 -p drop{count=1} -p drop{cheat=true} --plugin p.py --json"),
    (0, "tune k.mlir --set n=400 -p drop{cheat=false} --plugin p.py --budget 2 --json"),
]


@cache
def kernel():
    body = "%u = math.absf %a : f32\n%v = math.absf %u : f32\n%r = math.exp %v : f32"
    return str(api.compile(lanewise(body, ["f32"], "f32"), "asc-compile{cores=1}"))


@pytest.fixture
def call(capsys, tmp_path, monkeypatch):
    """The paths are relative, so a cluster's workers, which are elsewhere, can't open them."""
    monkeypatch.chdir(tmp_path)
    files = {"k.mlir": kernel(), "k.py": ORACLE, "beside_k.py": "WRONG_AT = (5, 33)"}
    for name, text in (files | {"p.py": PLUGIN.read_text()}).items():
        Path(name).write_text(text)
    yield lambda command: (main.main(command.split()), *capsys.readouterr())
    sys.modules.pop("beside_k", None)


_alone = {}


def alone(call, command):
    if command not in _alone:
        _alone[command] = call(f"{command} --jobs 1")
    return _alone[command]


@pytest.mark.parametrize(("status", "command"), COMMANDS[:-1])
def test_jobs_change_no_output(call, status, command):
    children = multiprocessing.active_children()
    assert alone(call, command)[0] == status
    assert call(f"{command} --jobs 2") == alone(call, command)
    assert multiprocessing.active_children() == children


def test_results_from_workers_refer_to_the_callers_ops():
    run = partial(api.compare, api.parse_module(kernel()), [""], {"n": [3, 40]})
    one, two = (run(shapes={"x0": ["n"]}, jobs=jobs).contenders[0] for jobs in (1, 2))

    def details(contender):
        runs, timing = contender.check.cases[1].statistics.executions, contender.timings[1]
        assert {cost.op.get_toplevel_object() for cost in timing.costs} == {
            op.get_toplevel_object() for op in runs
        }
        calls = [(call.cycles, count) for _, call, count in timing.vector_calls]
        return [(op.name, count) for op, count in runs.items()], calls

    assert details(one) == details(two)
    assert all(details(two))


@pytest.mark.parametrize(
    "command",
    [
        "check k.mlir --sweep n=1,101,2",
        "compare k.mlir -p cse --sweep n=1,101,2",
        "tune k.mlir --set n=9 -p trouble{crash=false} --plugin deadly.py",
    ],
)
def test_a_killed_worker_gives_no_verdict(call, command):
    Path("deadly.py").write_text(
        PLUGIN.read_text().replace("time.sleep(600)", "os.kill(os.getpid(), 9)")
    )
    children = multiprocessing.active_children()
    status, out, err = call(f"{command} --jobs 2")
    assert (status, out, err.count("\n")) == (3, "", 1)
    assert "no result, since a worker process died (Killed" in err
    assert multiprocessing.active_children() == children


@pytest.mark.parametrize(
    ("send", "number", "ending"),
    [(os.killpg, signal.SIGINT, (130, "xasc: interrupted\n")), (os.kill, signal.SIGKILL, (-9, ""))],
)
def test_workers_end_with_the_command(call, send, number, ending):
    command = "check k.mlir --sweep n=1,102 --jobs 2"
    process, out, err = signalled(command.split(), Path(), send, number)
    assert (process.returncode, err, out) == (*ending, "")


def test_without_dask_the_message_names_the_extra(call, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    monkeypatch.delitem(sys.modules, "xasc.api.cluster", raising=False)
    monkeypatch.delattr(api, "cluster", raising=False)
    status, _, err = call("check k.mlir --scheduler unused")
    assert (status, err.count("\n")) == (2, 1)
    assert "pip install 'xasc[dask]'" in err


@pytest.fixture
def distributed():
    return pytest.importorskip("distributed", reason="Dask is not installed")


def test_an_unreachable_scheduler_gets_one_message(distributed, call, monkeypatch):
    monkeypatch.setattr("xasc.api.cluster.CONNECT_SECONDS", 0.2)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        status, out, err = call(f"check k.mlir --scheduler {address}")
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert f"can't reach a Dask scheduler at {address}" in err


def local_cluster(distributed, workers):
    return distributed.LocalCluster(
        n_workers=workers,
        threads_per_worker=2,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        silence_logs=100,
    )


@pytest.mark.parametrize("is_closed", [False, True])
def test_nobody_waits_for_a_cluster_that_can_not_work(distributed, monkeypatch, is_closed):
    monkeypatch.setattr("xasc.api.cluster._POLL_SECONDS", 0.05)
    monkeypatch.setattr("xasc.api.cluster.NO_WORKER_SECONDS", 60 if is_closed else 0.1)
    with (
        local_cluster(distributed, 0) as cluster,
        Workers(1, cluster.scheduler_address).pool(abs, Replies()) as pool,
    ):
        pool.start("key", [-1])
        if is_closed:
            cluster.close()
        with pytest.raises(api.WorkerError, match="scheduler" if is_closed else "no worker"):
            any(pool.finished(1) for _ in range(1000))


@pytest.fixture
def address(distributed):
    import dask

    settings = {"scheduler.allowed-failures": 0, "worker.profile.enabled": False}
    with (
        dask.config.set({f"distributed.{key}": value for key, value in settings.items()}),
        local_cluster(distributed, 1) as cluster,
    ):
        yield cluster.scheduler_address


def test_a_cluster_gives_the_same_output_or_none(address, call):
    for status, command in COMMANDS[2:]:
        assert alone(call, command)[0] == status
        assert call(f"{command} --scheduler {address}") == alone(call, command)
    # The worker must not keep the module that it was sent before.
    Path("beside_k.py").write_text("WRONG_AT = ()")
    del sys.modules["beside_k"]
    assert call(f"check k.mlir --set n=5 --scheduler {address}")[0] == 0
    status, out, err = call(f"check k.mlir --sweep n=1,101 --scheduler {address}")
    assert (status, out) == (3, "")
    assert f"no result, since workers of {address} died" in err
