"""`sve-compile`: a list of small passes. Its options only choose them and pass options on."""

from dataclasses import dataclass, fields
from typing import Any, TypeVar

from xdsl.passes import ModulePass

from ...passes.base import tunable
from ...passes.bufferize import BufferizePass
from ...passes.expand_math import ExpandMathPass as ExpandFormulasPass
from ...passes.fold_repeats import FoldRepeatsPass
from ...passes.fuse import FusePass
from ...passes.generalize import GeneralizePass
from ...passes.online_softmax import OnlineSoftmaxPass
from ...passes.recompute import RecomputePass
from ...passes.share_memory import ShareMemoryPass
from ...passes.skip_masked import SkipMaskedPass
from ...passes.trials import spelt_out
from ..pipeline import Pipeline
from .expand_math import ExpandMathPass
from .gemm_loops import Packing
from .hint_cache import HintCachePass
from .lower_matmul import LowerMatmulPass
from .math_recipes import Accuracy
from .note_extents import NoteExtentsPass
from .set_chip import SetChipPass
from .tile import TilePass
from .tile_mixed import TileMixedPass
from .vector_forms import Divide
from .vectorize import VectorizePass

PassT = TypeVar("PassT", bound=ModulePass)


@dataclass(frozen=True)
class CompilePass(Pipeline):
    """From `linalg` to the `sve` dialect."""

    name = "sve-compile"

    threads: bool = TilePass.threads
    online: bool = tunable(True)
    keys: int = OnlineSoftmaxPass.keys
    recompute: bool = tunable(True)
    budget: int = RecomputePass.budget
    extent: int = RecomputePass.extent
    mix: bool = tunable(True)
    tile_rows: int = TileMixedPass.tile_rows
    tile_columns: int = TileMixedPass.tile_columns
    skip: bool = tunable(True)
    kernel_rows: int = LowerMatmulPass.kernel_rows
    kernel_vectors: int = LowerMatmulPass.kernel_vectors
    block_k: int = LowerMatmulPass.block_k
    block_n: int = LowerMatmulPass.block_n
    packing: Packing = LowerMatmulPass.packing
    flush: int = LowerMatmulPass.flush
    tile: int = TilePass.tile
    interleave: int = VectorizePass.interleave
    divide: Divide = VectorizePass.divide
    contract: bool | None = None
    """It and `divide=auto` follow `accuracy`: at `exact`, each op of the source rounds once."""
    accuracy: Accuracy = ExpandMathPass.accuracy
    divide_by_reciprocal: bool = ExpandMathPass.divide_by_reciprocal
    tags: bool = HintCachePass.tags
    prefetch: int = HintCachePass.prefetch

    def _with_options(self, kind: type[PassT], **others: Any) -> PassT:
        """The pass, with those of our options that it has too."""
        ours = {each.name for each in fields(self)} & {each.name for each in fields(kind)}
        return kind(**{name: getattr(self, name) for name in ours} | others)

    def _vectorizer(self) -> VectorizePass:
        is_exact = self.accuracy == "exact"
        return self._with_options(
            VectorizePass,
            divide="exact" if is_exact and self.divide == "auto" else self.divide,
            contract=not is_exact if self.contract is None else self.contract,
        )

    def passes(self) -> list[ModulePass]:
        made, tiler = self._with_options, TileMixedPass.name if self.mix else ""
        tiling = [
            *([made(TileMixedPass)] if self.mix else []),
            *([SkipMaskedPass()] if self.skip else []),
            BufferizePass(),
            made(LowerMatmulPass),
            made(TilePass),
        ]
        lowering = spelt_out(tiling) if self.budget else ""
        return [
            SetChipPass(),
            GeneralizePass(),
            NoteExtentsPass(),
            FoldRepeatsPass(),
            *([made(OnlineSoftmaxPass, tiler=tiler)] if self.online and self.mix else []),
            ExpandFormulasPass(),
            FusePass(),
            *([made(RecomputePass, tiler=tiler, lowering=lowering)] if self.recompute else []),
            *tiling,
            *([made(ShareMemoryPass)] if self.budget else []),
            self._vectorizer(),
            made(ExpandMathPass),
            *([made(HintCachePass)] if self.tags or self.prefetch else []),
        ]
