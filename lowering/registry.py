"""Our dialects and passes, as the plug-in that xDSL's tools find. Each is imported on demand."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

from xdsl.universe import Universe


def _lazy(module: str, name: str) -> Callable[[], Any]:
    return lambda: getattr(import_module(f"..{module}", __package__), name)


UNIVERSE = Universe(
    all_dialects={"asc": _lazy("dialects.asc", "ASC"), "ascv": _lazy("dialects.ascv", "ASCV")},
    all_passes={
        "asc-compile": _lazy("lowering.asc_compile", "CompilePass"),
        "asc-insert-barriers": _lazy("passes.insert_barriers", "InsertBarriersPass"),
        "asc-lower-copies": _lazy("lowering.lower_copies", "LowerCopiesPass"),
        "asc-lower-layouts": _lazy("lowering.lower_layouts", "LowerLayoutsPass"),
        "asc-lower-loops": _lazy("lowering.lower_loops", "LowerLoopsPass"),
        "asc-nest-loops": _lazy("passes.nest_loops", "NestLoopsPass"),
        "asc-pack-stores": _lazy("passes.pack_stores", "PackStoresPass"),
        "asc-pad-layout": _lazy("passes.pad_layout", "PadLayoutPass"),
        "asc-prune-tail": _lazy("passes.prune_tail", "PruneTailPass"),
        "asc-set-chip": _lazy("passes.set_chip", "SetChipPass"),
        "asc-unroll-jam": _lazy("passes.unroll_jam", "UnrollJamPass"),
    },
)
