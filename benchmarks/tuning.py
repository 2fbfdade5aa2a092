"""Tables what `xasc tune` finds with no hints, beside the published configurations.

All times are modelled. Arguments, if any, choose the rows whose names contain them.
"""

import json
import resource
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from experiments.matmuls import SCHEDULES, matmul
from experiments.schedule import Schedule
from processes import XASC

from xasc import api

EXAMPLES = Path(__file__).parent.parent / "examples"


class Task(NamedTuple):
    name: str
    example: str
    params: Mapping[str, int]
    published: str
    """Our pipeline with the published options."""
    vendor: Schedule | None = None
    start: str = "asc-compile"


def _product(name: str, example: str, s: Schedule) -> Task:
    options = f"base_m={s.base_m} base_n={s.base_n} base_k={s.base_k} l1_k={s.l1_k}"
    # No band gives the order of a schedule that deals out whole blocks of tiles.
    options += f" band={s.band}" if s.block == (1, 1) else ""
    options += f" ratio={s.scale_k // s.l1_k}" if s.is_scaled else ""
    return Task(name, example, {"m": s.m, "n": s.n, "k": s.k}, f"asc-compile{{{options}}}", s)


_SCALE_CACHE = replace(
    SCHEDULES["mx_scale.s8192"], m=1024, k=2048, n=4096, base_k=256, scale_k=2048
)
"""As the sample is run. Its loads of scales are 8,192 deep, and so take the whole of K."""

TASKS = [
    _product("mm1k.swat", "matmul_bf16", SCHEDULES["mm1k.swat"]),
    _product("mx8k.basic_s2048", "mx_matmul", SCHEDULES["mx8k.basic_s2048"]),
    _product("mx_scale.s8192", "mx_matmul", SCHEDULES["mx_scale.s8192"]),
    _product("scale_cache", "mx_matmul", _SCALE_CACHE),
    Task(
        "attention_backward",
        "flash_attention_backward_causal",
        {"b": 1, "n": 12, "s1": 6144, "s2": 6144, "d": 128},
        "asc-compile{chip=ascend910b base_m=256 base_n=128}",
        start="asc-compile{chip=ascend910b}",
    ),
]


def _children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def row(task: Task) -> list[str]:
    path, before = EXAMPLES / f"{task.example}.mlir", _children_cpu_seconds()
    sizes = [f"--set={name}={value}" for name, value in task.params.items()]
    command = [XASC, "tune", path, "-p", task.start, *sizes, "--jobs=2", "--json"]
    tuned = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    cpu_seconds = _children_cpu_seconds() - before
    published = api.profile(path, task.published, task.params).timing.time_us
    vendor = task.vendor and api.profile(api.parse_module(matmul(task.vendor))).timing.time_us
    times = vendor, published, tuned["default"]["time_us"], tuned["time_us"]
    return [
        f"`{task.name}`",
        " x ".join(map(str, task.params.values())),
        *("none" if each is None else f"{each:,.2f}" for each in times),
        f"`{tuned['pipeline'].removeprefix('asc-compile').strip('{}') or 'the defaults'}`",
        f"{cpu_seconds:.0f}",
    ]


def main() -> None:
    headings = "Published", "Sizes", "Vendor's kernel", "Its options", "Default", "Tuned"
    print(f"| {' | '.join(headings)} | Winner | CPU s |\n{'|---' * 8}|")
    for task in TASKS:
        if any(word in task.name for word in sys.argv[1:] or [""]):
            print(f"| {' | '.join(row(task))} |", flush=True)


if __name__ == "__main__":
    main()
