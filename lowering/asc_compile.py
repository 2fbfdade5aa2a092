"""`asc-compile`: a list of small passes. Its options only choose them and pass options on."""

from dataclasses import dataclass, fields
from typing import Any

from xdsl.passes import ModulePass

from ..passes.base import check_range, tunable
from ..passes.batch_copies import BatchCopiesPass
from ..passes.bufferize import BufferizePass
from ..passes.expand_math import ExpandMathPass
from ..passes.fold_repeats import FoldRepeatsPass
from ..passes.forward_stores import ForwardStoresPass
from ..passes.fuse import FusePass
from ..passes.generalize import GeneralizePass
from ..passes.insert_barriers import InsertBarriersPass
from ..passes.insert_sync import InsertSyncPass
from ..passes.jam import MAX_WAYS
from ..passes.multi_buffer import MultiBufferPass
from ..passes.nest_loops import NestLoopsPass
from ..passes.online_softmax import OnlineSoftmaxPass
from ..passes.pack_stores import Packing, PackStoresPass
from ..passes.pad_layout import PadLayoutPass
from ..passes.pad_tail import PadTailPass
from ..passes.pipeline_cube_vector import MOST_AHEAD, PipelineCubeVectorPass
from ..passes.plan_memory import PlanMemoryPass
from ..passes.pool_buffers import PoolBuffersPass
from ..passes.prune_tail import PruneTailPass
from ..passes.recompute import RecomputePass
from ..passes.rematerialize import RematerializePass
from ..passes.set_chip import SetChipPass
from ..passes.share_blocks import ShareBlocksPass
from ..passes.share_memory import ShareMemoryPass
from ..passes.sink_loops import SinkLoopsPass
from ..passes.skip_masked import SkipMaskedPass
from ..passes.split_reductions import SplitReductionsPass
from ..passes.trials import spelt_out
from ..passes.unroll_jam import UnrollJamPass
from .align_workspaces import AlignWorkspacesPass
from .batch_blocks import BatchBlocksPass
from .choose_layouts import ChooseLayoutsPass
from .grids import Deal
from .grow_tiles import GrowTilesPass
from .lower_copies import LowerCopiesPass
from .lower_layouts import LowerLayoutsPass
from .lower_loops import LowerLoopsPass
from .lower_workspaces import LowerWorkspacesPass
from .pipeline import Pipeline
from .tile import TilePass
from .tile_matmul import CubeTilingPass, TileMatmulPass
from .tile_mixed import TileMixedPass
from .unit_flags import UnitFlagsPass
from .vectorize import VectorizePass


@dataclass(frozen=True)
class CompilePass(Pipeline):
    """From any level to the instruction level."""

    name = "asc-compile"

    chip: str = SetChipPass.chip
    prune: bool = tunable(True)
    pack: Packing = PackStoresPass.pack
    ways: int = UnrollJamPass.ways
    cores: int = CubeTilingPass.cores
    tile: int = TilePass.tile
    depth: int = CubeTilingPass.depth
    base_m: int = CubeTilingPass.base_m
    base_n: int = CubeTilingPass.base_n
    base_k: int = CubeTilingPass.base_k
    l1_k: int = CubeTilingPass.l1_k
    band: int = CubeTilingPass.band
    deal: Deal = CubeTilingPass.deal
    ratio: int = BatchCopiesPass.ratio
    banks: bool = PlanMemoryPass.banks
    mix: bool = tunable(True)
    ahead: int = PipelineCubeVectorPass.depth
    unit_flags: bool = tunable(True)
    grow: bool = tunable(True)
    slots: int = GrowTilesPass.slots
    overlap: bool = tunable(True)
    blocks_m: int = BatchBlocksPass.blocks_m
    blocks_n: int = BatchBlocksPass.blocks_n
    align: bool = tunable(True)
    offset: int = LowerWorkspacesPass.offset
    relayout: bool = tunable(True)
    extent: int = ChooseLayoutsPass.extent
    skip: bool = tunable(True)
    share: bool = tunable(True)
    online: bool = tunable(True)
    keys: int = OnlineSoftmaxPass.keys
    recompute: bool = tunable(True)
    budget: int = RecomputePass.budget

    def __post_init__(self) -> None:
        check_range("ways", self.ways, 1, MAX_WAYS)
        check_range("ahead", self.ahead, 0, MOST_AHEAD)

    def _mixing(self, on_cube: dict[str, Any]) -> list[ModulePass]:
        grows = self.grow and not (self.base_m or self.base_n)
        batching = BatchBlocksPass(self.blocks_m, self.blocks_n, self.base_m, self.base_n)
        return [
            BufferizePass(carried=False),
            *([GrowTilesPass(slots=self.slots)] if grows else []),
            *([batching] if self.overlap else []),
            *([ChooseLayoutsPass(extent=self.extent)] if self.relayout else []),
            TileMixedPass(**on_cube),
        ]

    def passes(self) -> list[ModulePass]:
        # A split is made at the pruned width. The other packings are pruned once they are made.
        prune_first = self.prune and self.pack == "split"
        prune_last = self.prune and not prune_first
        on_cube = {each.name: getattr(self, each.name) for each in fields(CubeTilingPass)}
        tiler = TileMixedPass.name if self.mix else ""
        tiling = [
            *(self._mixing(on_cube) if self.mix else []),
            *([SkipMaskedPass()] if self.skip else []),
            *([ShareBlocksPass(cores=self.cores)] if self.share else []),
            BufferizePass(),
            *([SplitReductionsPass()] if self.cores != 1 else []),
            TileMatmulPass(**on_cube),
            *([AlignWorkspacesPass()] if self.align else []),
            TilePass(cores=self.cores, tile=self.tile, depth=self.depth, ways=self.ways),
            SinkLoopsPass(cores=self.cores),
        ]
        lowering = spelt_out(tiling) if self.budget else ""
        recomputing = RecomputePass(self.budget, self.extent, tiler, lowering)
        return [
            SetChipPass(chip=self.chip),
            GeneralizePass(),
            FoldRepeatsPass(),
            *([OnlineSoftmaxPass(self.keys, tiler)] if self.online and self.mix else []),
            ExpandMathPass(),
            FusePass(),
            *([recomputing] if self.recompute else []),
            *tiling,
            *([ShareMemoryPass(self.budget, self.extent)] if self.budget else []),
            PadTailPass(),
            VectorizePass(depth=self.depth),
            ForwardStoresPass(),
            NestLoopsPass(),
            *([PruneTailPass(granule=self.ways)] if prune_first else []),
            *(
                [PackStoresPass(pack=self.pack, ways=self.ways), UnrollJamPass(ways=self.ways)]
                if self.ways > 1
                else []
            ),
            BatchCopiesPass(ratio=self.ratio, space="l1", depth=self.depth),
            MultiBufferPass(depth=self.depth),
            PadLayoutPass(),
            *([NestLoopsPass(), PruneTailPass()] if prune_last else []),
            PipelineCubeVectorPass(depth=self.ahead if self.overlap else 0),
            PoolBuffersPass(),
            PlanMemoryPass(banks=self.banks),
            *([UnitFlagsPass()] if self.unit_flags else []),
            InsertSyncPass(),
            InsertBarriersPass(),
            LowerWorkspacesPass(offset=self.offset),
            LowerCopiesPass(),
            LowerLayoutsPass(),
            NestLoopsPass(),
            LowerLoopsPass(),
            RematerializePass(),
        ]
