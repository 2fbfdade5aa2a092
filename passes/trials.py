"""Asking a later pass what it would do, by running it on a copy."""

from collections.abc import Sequence

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass, PassPipeline
from xdsl.utils.exceptions import ArgSpecParseError

from ..analysis.structure import all_ops
from ..dialects.diagnostics import Diagnostic, collect_remarks
from .installed import installed_plugins


def passes_named(pipeline: str) -> Sequence[ModulePass]:
    """Raises `ValueError`."""
    try:
        return PassPipeline.parse_spec(installed_plugins().all_passes, pipeline).passes
    except (ArgSpecParseError, ValueError):
        raise ValueError(f"{pipeline!r} is no list of passes") from None


def spelt_out(passes: Sequence[ModulePass]) -> str:
    """As the value of an option, which can hold no quotes."""
    return ",".join(map(str, passes)).replace('"', "")


class Copy:
    """Of a function, in a module for the same chip."""

    def __init__(self, original: func.FuncOp):
        self.function = original.clone()
        outer = original.get_toplevel_object()
        attributes = dict(outer.attributes) if isinstance(outer, Operation) else {}
        self._module = ModuleOp([self.function], attributes)
        self.twins = dict(zip(all_ops(original), all_ops(self.function), strict=True))

    def run(self, passes: Sequence[ModulePass]) -> list[Diagnostic]:
        """Returns the remarks. Raises `InputError`."""
        with collect_remarks() as remarks:
            for each in passes:
                each.apply(Context(), self._module)
        return remarks
