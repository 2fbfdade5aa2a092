// flash_attention.mlir with Q, K, V, P and O in bf16.

!half = tensor<?x?x?x?xbf16>
!tile = tensor<?x?x?x?xf32>
!row = tensor<?x?x?xf32>
#query = affine_map<(b, h, i, j, d) -> (b, h, i, d)>
#key = affine_map<(b, h, i, j, d) -> (b, h, j, d)>
#score = affine_map<(b, h, i, j, d) -> (b, h, i, j)>

func.func @flash_attention_bf16(%q: !half, %k: !half, %v: !half, %scale: f32) -> (!half, !row) {
  asc.assume %scale in [1.0e-37, inf]
  %c0 = arith.constant 0 : index      %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index      %c3 = arith.constant 3 : index
  %b = tensor.dim %q, %c0 : !half     %h = tensor.dim %q, %c1 : !half
  %s1 = tensor.dim %q, %c2 : !half    %s2 = tensor.dim %k, %c2 : !half
  %size = tensor.dim %q, %c3 : !half  %d = asc.bound %size in [1, 128]
  %width = arith.constant 128 : index
  %zero = arith.constant 0.0 : f32           %zeros = tensor.splat %zero[%b, %h, %s1] : !row
  %one = arith.constant 1.0 : f32            %ones = tensor.splat %one[%b, %h, %s1] : !row
  %inf = arith.constant 0x7F800000 : f32     %infs = tensor.splat %inf[%b, %h, %s1] : !row
  %least = arith.constant 0xFF800000 : f32   %leasts = tensor.splat %least[%b, %h, %s1] : !row
  %floor = arith.constant 0xF1800000 : f32   %floors = tensor.splat %floor[%b, %h, %s1] : !row
  %row_scale = tensor.splat %scale[%b, %h, %s1] : !row
  %blank = tensor.splat %zero[%b, %h, %s1, %d] : !tile

  %m, %z, %total = scf.for %first = %c0 to %s2 step %width
      iter_args(%max = %leasts, %sum = %zeros, %acc = %blank) -> (!row, !row, !tile) {
    %left = arith.subi %s2, %first : index
    %n = arith.minsi %left, %width : index
    %keys = tensor.extract_slice %k[0, 0, %first, 0] [%b, %h, %n, %d] [1, 1, 1, 1] : !half to !half
    %vals = tensor.extract_slice %v[0, 0, %first, 0] [%b, %h, %n, %d] [1, 1, 1, 1] : !half to !half
    %none = tensor.splat %zero[%b, %h, %s1, %n] : !tile
    %s = linalg.contract indexing_maps = [#query, #key, #score]
        ins(%q, %keys : !half, !half) outs(%none : !tile) -> !tile

    %top = linalg.reduce { arith.maximumf } ins(%s : !tile) outs(%leasts : !row) dimensions = [3]
    %scaled_top = arith.mulf %top, %row_scale : !row
    %joint = arith.maximumf %max, %scaled_top : !row
    %new_max = arith.maximumf %joint, %floors : !row
    %drop = arith.subf %max, %new_max : !row
    %alpha = math.exp %drop : !row
    %scales = tensor.splat %scale[%b, %h, %s1, %n] : !tile
    %maxes = linalg.broadcast ins(%new_max : !row) outs(%none : !tile) dimensions = [3]
    %logits = arith.mulf %s, %scales : !tile
    %shifted = arith.subf %logits, %maxes : !tile
    %weights = math.exp %shifted : !tile
    %kept = arith.mulf %alpha, %sum : !row
    %new_sum = linalg.reduce { arith.addf } ins(%weights : !tile) outs(%kept : !row) dimensions = [3]
    %p = arith.truncf %weights : !tile to !half

    %alphas = linalg.broadcast ins(%alpha : !row) outs(%blank : !tile) dimensions = [3]
    %rescaled = arith.mulf %alphas, %acc : !tile
    %new_acc = linalg.contract indexing_maps = [#score, #key, #query]
        ins(%p, %vals : !half, !half) outs(%rescaled : !tile) -> !tile
    scf.yield %new_max, %new_sum, %new_acc : !row, !row, !tile
  }

  // A row that has seen no key has Z = 0, and gives zeros and an LSE of +inf.
  %is_blind = arith.cmpf oeq, %z, %zeros : !row
  %divisor = arith.select %is_blind, %infs, %z : tensor<?x?x?xi1>, !row
  %inverse = arith.divf %ones, %divisor : !row
  %inverses = linalg.broadcast ins(%inverse : !row) outs(%blank : !tile) dimensions = [3]
  %wide = arith.mulf %total, %inverses : !tile
  %o = arith.truncf %wide : !tile to !half
  %log = math.log %z : !row
  %sum = arith.addf %m, %log : !row
  %lse = arith.select %is_blind, %infs, %sum : tensor<?x?x?xi1>, !row
  return %o, %lse : !half, !row
}
