// flash_attention_causal.mlir on packed sequences of different lengths. Q, K, V and O are
// [tokens, heads, D], and LSE is [heads, tokens]. Sequence b has the queries from %q_starts[b] up to
// %q_starts[b + 1], and likewise its keys.

!half = tensor<?x?x?xf16>
!tile = tensor<?x?x?xf32>
!row = tensor<?x?xf32>
!starts = tensor<?xi32>
#query = affine_map<(h, i, j, d) -> (i, h, d)>
#key = affine_map<(h, i, j, d) -> (j, h, d)>
#score = affine_map<(h, i, j, d) -> (h, i, j)>
#all = affine_map<(h, i, j) -> (h, i, j)>

// One sequence, whose keys are the %s2 from %start on.
func.func private @attend(%q: !half, %k: !half, %v: !half, %start: index, %s2: index, %d: index,
                          %scale: f32) -> (!half, !row) {
  %c0 = arith.constant 0 : index      %c1 = arith.constant 1 : index
  %s1 = tensor.dim %q, %c0 : !half    %h = tensor.dim %q, %c1 : !half
  %width = arith.constant 128 : index
  %zero = arith.constant 0.0 : f32           %zeros = tensor.splat %zero[%h, %s1] : !row
  %one = arith.constant 1.0 : f32            %ones = tensor.splat %one[%h, %s1] : !row
  %inf = arith.constant 0x7F800000 : f32     %infs = tensor.splat %inf[%h, %s1] : !row
  %least = arith.constant 0xFF800000 : f32   %leasts = tensor.splat %least[%h, %s1] : !row
  %floor = arith.constant 0xF1800000 : f32   %floors = tensor.splat %floor[%h, %s1] : !row
  %row_scale = tensor.splat %scale[%h, %s1] : !row
  %blank = tensor.splat %zero[%s1, %h, %d] : !tile

  %m, %z, %total = scf.for %done = %c0 to %s2 step %width
      iter_args(%max = %leasts, %sum = %zeros, %acc = %blank) -> (!row, !row, !tile) {
    %first = arith.addi %start, %done : index
    %left = arith.subi %s2, %done : index
    %n = arith.minsi %left, %width : index
    %keys = tensor.extract_slice %k[%first, 0, 0] [%n, %h, %d] [1, 1, 1] : !half to !half
    %vals = tensor.extract_slice %v[%first, 0, 0] [%n, %h, %d] [1, 1, 1] : !half to !half
    %none = tensor.splat %zero[%h, %s1, %n] : !tile
    %raw = linalg.contract indexing_maps = [#query, #key, #score]
        ins(%q, %keys : !half, !half) outs(%none : !tile) -> !tile
    %line = arith.subi %left, %s1 : index
    %s = linalg.generic {indexing_maps = [#all], iterator_types = ["parallel", "parallel", "parallel"]}
        outs(%raw : !tile) {
    ^bb0(%score: f32):
      %i = linalg.index 1 : index
      %j = linalg.index 2 : index
      %last_seen = arith.addi %i, %line : index
      %is_seen = arith.cmpi sle, %j, %last_seen : index
      %masked = arith.select %is_seen, %score, %least : f32
      linalg.yield %masked : f32
    } -> !tile

    %top = linalg.reduce { arith.maximumf } ins(%s : !tile) outs(%leasts : !row) dimensions = [2]
    %scaled_top = arith.mulf %top, %row_scale : !row
    %joint = arith.maximumf %max, %scaled_top : !row
    %new_max = arith.maximumf %joint, %floors : !row
    %drop = arith.subf %max, %new_max : !row
    %alpha = math.exp %drop : !row
    %scales = tensor.splat %scale[%h, %s1, %n] : !tile
    %maxes = linalg.broadcast ins(%new_max : !row) outs(%none : !tile) dimensions = [2]
    %logits = arith.mulf %s, %scales : !tile
    %shifted = arith.subf %logits, %maxes : !tile
    %weights = math.exp %shifted : !tile
    %kept = arith.mulf %alpha, %sum : !row
    %new_sum = linalg.reduce { arith.addf } ins(%weights : !tile) outs(%kept : !row) dimensions = [2]
    %p = arith.truncf %weights : !tile to !half

    %rescaled = linalg.elementwise kind=#linalg.elementwise_kind<mul>
        indexing_maps = [affine_map<(i, h, d) -> (h, i)>, #all, #all]
        ins(%alpha, %acc : !row, !tile) outs(%blank : !tile) -> !tile
    %new_acc = linalg.contract indexing_maps = [#score, #key, #query]
        ins(%p, %vals : !half, !half) outs(%rescaled : !tile) -> !tile
    scf.yield %new_max, %new_sum, %new_acc : !row, !row, !tile
  }

  %is_blind = arith.cmpf oeq, %z, %zeros : !row
  %divisor = arith.select %is_blind, %infs, %z : tensor<?x?xi1>, !row
  %inverse = arith.divf %ones, %divisor : !row
  %wide = linalg.elementwise kind=#linalg.elementwise_kind<mul>
      indexing_maps = [affine_map<(i, h, d) -> (h, i)>, #all, #all]
      ins(%inverse, %total : !row, !tile) outs(%blank : !tile) -> !tile
  %o = arith.truncf %wide : !tile to !half
  %log = math.log %z : !row
  %sum = arith.addf %m, %log : !row
  %lse = arith.select %is_blind, %infs, %sum : tensor<?x?xi1>, !row
  return %o, %lse : !half, !row
}

func.func @flash_attention_tnd(%q: !half, %k: !half, %v: !half, %q_starts: !starts,
                               %k_starts: !starts, %scale: f32) -> (!half, !row) {
  asc.assume %scale in [1.0e-37, inf]
  %c0 = arith.constant 0 : index   %c1 = arith.constant 1 : index   %c2 = arith.constant 2 : index
  %tokens = tensor.dim %q, %c0 : !half           %h = tensor.dim %q, %c1 : !half
  %size = tensor.dim %q, %c2 : !half             %d = asc.bound %size in [1, 128]
  %ends = tensor.dim %q_starts, %c0 : !starts    %sequences = arith.subi %ends, %c1 : index
  %no_o = tensor.empty(%tokens, %h, %d) : !half
  %no_lse = tensor.empty(%h, %tokens) : !row

  %o, %lse = scf.for %b = %c0 to %sequences step %c1
      iter_args(%all_o = %no_o, %all_lse = %no_lse) -> (!half, !row) {
    %next = arith.addi %b, %c1 : index
    %q0 = tensor.extract %q_starts[%b] : !starts     %q_start = arith.index_cast %q0 : i32 to index
    %q1 = tensor.extract %q_starts[%next] : !starts  %q_stop = arith.index_cast %q1 : i32 to index
    %k0 = tensor.extract %k_starts[%b] : !starts     %k_start = arith.index_cast %k0 : i32 to index
    %k1 = tensor.extract %k_starts[%next] : !starts  %k_stop = arith.index_cast %k1 : i32 to index
    %s1 = arith.subi %q_stop, %q_start : index
    %s2 = arith.subi %k_stop, %k_start : index
    %own = tensor.extract_slice %q[%q_start, 0, 0] [%s1, %h, %d] [1, 1, 1] : !half to !half
    %own_o, %own_lse = func.call @attend(%own, %k, %v, %k_start, %s2, %d, %scale)
        : (!half, !half, !half, index, index, index, f32) -> (!half, !row)
    %new_o = tensor.insert_slice %own_o into %all_o[%q_start, 0, 0] [%s1, %h, %d] [1, 1, 1]
        : !half into !half
    %new_lse = tensor.insert_slice %own_lse into %all_lse[0, %q_start] [%h, %s1] [1, 1]
        : !row into !row
    scf.yield %new_o, %new_lse : !half, !row
  } {asc.independent}
  return %o, %lse : !half, !row
}
