"""Our dialects and passes, as the plug-in that xDSL's tools find. Each is imported on demand."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

from xdsl.universe import Universe


def _lazy(module: str, name: str) -> Callable[[], Any]:
    return lambda: getattr(import_module(f"..{module}", __package__), name)


_PASSES = {
    "lowering": (
        "align_workspaces", "choose_layouts",
        "batch_blocks", "grow_tiles", "lower_copies", "lower_layouts", "lower_loops",
        "lower_workspaces", "tile", "tile_matmul", "tile_mixed", "unit_flags", "vectorize",
    ),
    "lowering.sve": (
        "compile", "expand_math", "hint_cache", "lower_matmul", "note_extents", "set_chip", "tile",
        "tile_mixed", "vectorize",
    ),
    "passes": (
        "batch_copies", "bufferize", "expand_math", "fold_repeats", "forward_stores", "fuse",
        "generalize", "insert_barriers", "insert_sync", "multi_buffer", "nest_loops",
        "online_softmax", "pack_stores", "pad_layout", "pad_tail", "pipeline_cube_vector",
        "plan_memory", "pool_buffers", "prune_tail", "recompute", "rematerialize", "set_chip",
        "share_blocks", "share_memory", "sink_loops", "skip_masked", "split_reductions",
        "unroll_jam",
    ),
}  # fmt: skip
"""By folder. The file `pad_layout.py` holds `PadLayoutPass`, which is `asc-pad-layout`.

Those of the folder `sve` start with `sve-`.
"""

UNIVERSE = Universe(
    all_dialects={
        "asc": _lazy("dialects.asc", "ASC"),
        "ascm": _lazy("dialects.ascm", "ASCM"),
        "ascv": _lazy("dialects.ascv", "ASCV"),
        "sve": _lazy("dialects.sve", "SVE"),
    },
    all_targets={
        "ascendc": _lazy("lowering.ascendc", "AscendCTarget"),
        "sve-c": _lazy("lowering.sve.c_target", "SveCTarget"),
    },
    all_passes={
        "asc-compile": _lazy("lowering.asc_compile", "CompilePass"),
        **{
            f"{'sve' if folder.endswith('sve') else 'asc'}-{file.replace('_', '-')}": _lazy(
                f"{folder}.{file}", f"{file.title().replace('_', '')}Pass"
            )
            for folder, files in _PASSES.items()
            for file in files
        },
    },
)
