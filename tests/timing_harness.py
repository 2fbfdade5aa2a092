"""Small kernels at the instruction level, timed with round rates."""

import re
from dataclasses import replace

from xasc import api
from xasc.api.profiling import Profiler
from xasc.frontend.mlir import entry_function
from xasc.targets.rates import RATES, Route

KIB, MIB = 2**10, 2**20
ROUND = replace(
    RATES["ascend950"],
    launch_cycles=0,
    routes={path: Route(64) for path in RATES["ascend950"].routes},
    hbm_bytes_per_cycle=1e9,
    l2_bytes_per_cycle=1e9,
    miss_cycles=0,
    write_back_cost=1,
    hbm_row_bytes=0,
    missed_row_cycles=0,
    contention_cycles=0,
    merge_cycles=0,
    mmad_call_cycles=0,
    mmad_latency_cycles=0,
    unit_flag_cycles=0,
    flag_cycles=0,
    cross_flag_cycles=0,
    scalar_op_cycles=0,
    issue_cycles=0,
)
"""Every copy moves 64 B in a cycle, and all else is free."""


def program(body, arguments="%x: memref<?xf16>, %y: memref<?xf16>", chip=None):
    """`%c12` is the index 12. The body starts on line 2."""
    numbers = sorted(set(re.findall(r"%c(\d+)\b", body)))
    constants = " ".join(f"%c{each} = arith.constant {each} : index" for each in numbers)
    text = f"func.func @kernel({arguments}) {{ {constants}\n{body}\nfunc.return }}"
    if chip:
        text = f'builtin.module attributes {{asc.chip = "{chip}"}} {{ {text} }}'
    return api.parse_module(text)


def workload(module, **arguments):
    return Profiler(entry_function(module), None, arguments).workload({})


def timed(body, **rates):
    return workload(program(body)).time(replace(ROUND, **rates), timeline=True)


def alloc(name, space="ub", size_bytes=64 * KIB, at=0, element="f16"):
    count = size_bytes // (4 if element == "f32" else 2)
    return f"%{name} = asc.alloc at {at} : memref<{count}x{element}, #asc.{space}>"


def copy(source, destination, length_bytes, rows=1, gap_bytes=0):
    """Each side is a buffer, or a buffer and an offset. The gap is in GM."""
    sides = [side if "+" in side else f"{side} + %c0" for side in (source, destination)]
    gaps = (gap_bytes, 0) if source[:2] in ("%x", "%y") else (0, gap_bytes)
    return (
        f"asc.data_copy_pad {sides[0]} to {sides[1]} bursts %c{rows} length %c{length_bytes} "
        f"src_gap %c{gaps[0]} dst_gap %c{gaps[1]}"
    )


def loop(trips, body, counter="i"):
    return f"scf.for %{counter} = %c0 to %c{trips} step %c1 {{\n{body}\n}}"


def launch(cores, body, kind=""):
    return f"asc.launch {kind} %core to %c{cores} {{\n{body}\n}}"


def lines(*parts):
    return "\n".join(parts)
