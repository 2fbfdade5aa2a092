// RUN: xasc-opt %examples/softmax_tail.mlir -p 'asc-compile{prune=false pack=strips}' 2>&1 | filecheck %s --check-prefixes ALL,STRIPS
// RUN: xasc-opt %examples/softmax_tail.mlir -p asc-compile{pack=groups} 2>&1 | filecheck %s --check-prefixes ALL,GROUPS
// RUN: xasc-opt %examples/softmax_tail.mlir -p asc-compile 2>&1 | filecheck %s --check-prefixes ALL,SPLIT
// RUN: xdsl-opt %examples/softmax_tail.mlir -p asc-compile 2>&1 | filecheck %s --check-prefixes ALL,SPLIT
// RUN: xasc-opt -p asc-compile --print-pipeline | filecheck %s --check-prefix PIPELINE

// ALL-NOT:        remark
// ALL:            builtin.module attributes {asc.chip = "ascend950"}
// STRIPS:         %p_ub = asc.alloc at {{[0-9]+}} : memref<33024xi8, #asc.ub>
// GROUPS:         %p_ub = asc.alloc at {{[0-9]+}} : memref<34816xi8, #asc.ub>
// SPLIT:          %p_ub = asc.alloc at {{[0-9]+}} : memref<33024xi8, #asc.ub>
// ALL:            asc.vf {
// ALL-NOT:          {{scf\.|arith\.(min|max|select|div|rem)}}
// ALL:              asc.barrier store -> load
// ALL-NOT:          {{scf\.|arith\.(min|max|select|div|rem)|asc.barrier}}
// STRIPS-COUNT-2:   ascv.store_blocks {{.*}} stride %c129
// GROUPS-COUNT-4:   ascv.store_blocks {{.*}} stride %c17
// SPLIT-COUNT-2:    ascv.store_blocks {{.*}} stride %c129
// ALL-NOT:          {{scf\.|arith\.(min|max|select|div|rem)|asc.barrier}}
// ALL:              ascv.store_align %new_sum
// ALL:            asc.set_flag v -> mte3 %c0
// ALL-NEXT:       asc.wait_flag v -> mte3 %c0
// STRIPS-COUNT-2: asc.data_copy {{.*}} bursts %c4
// GROUPS:         %[[ROUNDED:\w+]] = arith.addi %n, %c15
// GROUPS-NEXT:    %bursts = arith.divui %[[ROUNDED]], %c16
// GROUPS-COUNT-4: asc.data_copy {{.*}} bursts %bursts length %c16 src_gap %c52 dst_gap %c0
// SPLIT-COUNT-2:  asc.data_copy {{.*}} bursts %c4
// ALL-NEXT:       func.return

// PIPELINE: asc-set-chip{chip=""},asc-generalize,asc-fold-repeats,asc-online-softmax{keys=128 tiler="asc-tile-mixed"},asc-expand-math,asc-fuse,asc-recompute{budget=0 extent=8192 tiler="asc-tile-mixed" lowering="" threads=false},asc-bufferize{carried=false},asc-grow-tiles{slots=1},asc-batch-blocks{blocks_m=0 blocks_n=0 base_m=0 base_n=0},asc-choose-layouts{extent=8192},asc-tile-mixed{cores=0 depth=2 base_m=0 base_n=0 base_k=0 l1_k=0 band=12 deal="auto"},asc-skip-masked,asc-share-blocks{cores=0},asc-bufferize{carried=true},asc-split-reductions,asc-tile-matmul{cores=0 depth=2 base_m=0 base_n=0 base_k=0 l1_k=0 band=12 deal="auto"},asc-align-workspaces{bytes=0},asc-tile{cores=0 tile=0 depth=2 ways=4},asc-sink-loops{cores=0},asc-pad-tail,asc-vectorize{depth=2},asc-forward-stores,asc-nest-loops,asc-prune-tail{granule=4},asc-pack-stores{pack="split" ways=4},asc-unroll-jam{ways=4},asc-batch-copies{ratio=0 space="l1" depth=2},asc-multi-buffer{depth=2},asc-pad-layout,asc-pipeline-cube-vector{depth=3},asc-pool-buffers,asc-plan-memory{banks=true},asc-unit-flags,asc-insert-sync,asc-insert-barriers,asc-lower-workspaces{offset=0},asc-lower-copies,asc-lower-layouts,asc-nest-loops,asc-lower-loops,asc-rematerialize
